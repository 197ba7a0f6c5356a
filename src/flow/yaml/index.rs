//! The place and shape of every node of a YAML file, in the order in which they are written.
//!
//! This pass streams, so it refuses deep nesting and alias bombs before anything is built.

use foldhash::{HashMap, HashMapExt};
use libyaml_safer::{Encoding, EventData, Parser, ScalarStyle};

use super::syntax;
use crate::flow::{Code, Diagnostic, SourceFile, Span};

/// How deep lists and maps may nest, aliases included.
pub(in crate::flow) const MAX_DEPTH: usize = 64;
/// How many keys and values a file may hold, with each alias counted as what it stands for.
pub(in crate::flow) const MAX_NODES: usize = 1_000_000;
/// How many bytes of text those may hold.
const MAX_EXPANDED_BYTES: usize = 32 << 20;

#[derive(Clone, Copy)]
pub(super) struct IndexedNode {
    pub span: Span,
    pub shape: Shape,
    pub anchored: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Scalar {
        plain: bool,
    },
    /// A scalar of which YAML took a part as a comment.
    Cut,
    List,
    Map,
    /// Stands for the entry with this number.
    Alias(usize),
}

/// What a node comes to once its aliases are expanded.
#[derive(Clone, Copy, Default)]
struct Weight {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

/// A list or map whose end has not been seen.
struct Open {
    entry: usize,
    before: Weight,
    deepest_child: usize,
}

struct Indexer<'a> {
    source: &'a SourceFile,
    findings: &'a mut Vec<Diagnostic>,
    entries: Vec<IndexedNode>,
    open: Vec<Open>,
    anchors: HashMap<String, usize>,
    /// The weight of each anchored entry that is complete.
    weights: HashMap<usize, Weight>,
    total: Weight,
    /// The last scalar, and where it ends. From there to the next, a `#` starts a comment.
    last_scalar: (Option<usize>, usize),
}

pub(super) fn build(
    source: &SourceFile,
    findings: &mut Vec<Diagnostic>,
) -> Option<Vec<IndexedNode>> {
    let mut indexer = Indexer {
        source,
        findings,
        entries: Vec::new(),
        open: Vec::new(),
        anchors: HashMap::new(),
        weights: HashMap::new(),
        total: Weight::default(),
        last_scalar: (None, 0),
    };
    match indexer.run() {
        Ok(()) => Some(indexer.entries),
        Err(finding) => {
            // A comment that swallowed a closing bracket is the cause of the syntax error.
            let is_explained = indexer.findings.iter().any(|it| it.code == Code::UnquotedParameter);
            if finding.code != Code::YamlSyntax || !is_explained {
                indexer.findings.push(*finding);
            }
            None
        }
    }
}

impl Indexer<'_> {
    fn run(&mut self) -> Result<(), Box<Diagnostic>> {
        syntax::printable(self.source)?;
        // Flows have no use for tags, and some make this parser panic. `@` is as good as `!`
        // inside text, and an error wherever `!` would start a tag.
        let masked = self.source.text().replace('!', "@");
        let mut parser = Parser::new();
        parser.set_input(masked.as_bytes());
        parser.set_encoding(Encoding::Utf8);
        loop {
            let event = parser.parse().map_err(|error| self.explain(&error))?;
            let span = Span::new(event.start_mark.index as usize, event.end_mark.index as usize);
            match event.data {
                EventData::Scalar { anchor, style, .. } => {
                    let span = if anchor.is_some() { self.without_anchor(span) } else { span };
                    self.scan_comments(span.start);
                    let plain = style == ScalarStyle::Plain;
                    if plain {
                        if let Some(finding) = syntax::false_space(self.source, span.range()) {
                            return Err(finding.into());
                        }
                        self.findings.extend(syntax::curly_quotes(self.source, span));
                    }
                    self.last_scalar = (Some(self.entries.len()), span.end);
                    self.start(span, Shape::Scalar { plain }, anchor)?;
                    self.total.bytes += span.end - span.start;
                    self.end(span);
                }
                EventData::SequenceStart { anchor, .. } => self.start(span, Shape::List, anchor)?,
                EventData::MappingStart { anchor, .. } => self.start(span, Shape::Map, anchor)?,
                EventData::SequenceEnd | EventData::MappingEnd => self.end(span),
                EventData::Alias { anchor } => self.alias(span, &anchor)?,
                EventData::DocumentStart { .. } if !self.entries.is_empty() => {
                    let finding = Diagnostic::error(Code::YamlSyntax, "a file holds one flow");
                    let finding = finding.at(span).label("a second document starts here");
                    return Err(finding.help("give each flow a file of its own").into());
                }
                EventData::StreamEnd if self.entries.is_empty() => {
                    let finding = Diagnostic::error(Code::MissingKey, "this file is empty");
                    let help = "a flow has `version`, `name` and `processors`";
                    return Err(finding.help(help).into());
                }
                EventData::StreamEnd => {
                    self.scan_comments(masked.len());
                    return Ok(());
                }
                _ => {}
            }
        }
    }

    fn start(
        &mut self,
        span: Span,
        shape: Shape,
        anchor: Option<String>,
    ) -> Result<(), Box<Diagnostic>> {
        let entry = self.entries.len();
        self.entries.push(IndexedNode { span, shape, anchored: anchor.is_some() });
        self.anchors.extend(anchor.map(|name| (name, entry)));
        self.open.push(Open { entry, before: self.total, deepest_child: 0 });
        self.total.nodes += 1;
        self.within_limits(span, 0)
    }

    fn end(&mut self, closer: Span) {
        let Some(Open { entry, before, deepest_child }) = self.open.pop() else { return };
        // A block has no closing mark, and its end event lies at whatever comes next.
        let last = self.entries.last().map_or(closer.end, |last| last.span.end);
        self.entries[entry].span.end = if closer.start < closer.end { closer.end } else { last };
        let weight = Weight {
            nodes: self.total.nodes - before.nodes,
            bytes: self.total.bytes - before.bytes,
            depth: deepest_child + 1,
        };
        if self.entries[entry].anchored {
            self.weights.insert(entry, weight);
        }
        self.deepen(weight.depth);
    }

    fn alias(&mut self, span: Span, name: &str) -> Result<(), Box<Diagnostic>> {
        let Some(&anchor) = self.anchors.get(name) else {
            return Err(syntax::unknown_anchor(span, name, self.anchors.keys()).into());
        };
        let Some(&weight) = self.weights.get(&anchor) else {
            let message = format!("the alias `*{name}` is inside its own anchor");
            return Err(Diagnostic::error(Code::YamlSyntax, message).at(span).into());
        };
        self.entries.push(IndexedNode { span, shape: Shape::Alias(anchor), anchored: false });
        self.total.nodes += weight.nodes;
        self.total.bytes += weight.bytes;
        self.deepen(weight.depth);
        self.within_limits(span, weight.depth)
    }

    fn deepen(&mut self, depth: usize) {
        if let Some(parent) = self.open.last_mut() {
            parent.deepest_child = parent.deepest_child.max(depth);
        }
    }

    fn within_limits(&self, span: Span, below: usize) -> Result<(), Box<Diagnostic>> {
        let message = if self.open.len() + below > MAX_DEPTH {
            format!("lists and maps nest more than {MAX_DEPTH} deep")
        } else if self.total.nodes > MAX_NODES {
            format!("with its aliases expanded, this file has more than {MAX_NODES} values")
        } else if self.total.bytes > MAX_EXPANDED_BYTES {
            let limit = MAX_EXPANDED_BYTES >> 20;
            format!("with its aliases expanded, this file is larger than {limit} MiB")
        } else {
            return Ok(());
        };
        Err(Diagnostic::error(Code::TooLarge, message).at(span).label("past the limit").into())
    }

    fn without_anchor(&self, span: Span) -> Span {
        let raw = &self.source.text()[span.range()];
        let value = raw.trim_start_matches(|c: char| !c.is_whitespace()).trim_start();
        Span::new(span.end - value.len(), span.end)
    }

    /// Looks between the last scalar and `until` for parameters that YAML takes as comments.
    fn scan_comments(&mut self, until: usize) {
        let (last, from) = self.last_scalar;
        let blank = last.is_some_and(|last| self.entries[last].span.range().is_empty());
        for (span, adjoins) in syntax::commented_parameters(self.source, from..until, blank) {
            self.findings.push(syntax::unquoted_parameter(self.source, span));
            if adjoins && let Some(last) = last {
                self.entries[last].shape = Shape::Cut;
            }
        }
    }

    fn explain(&mut self, error: &libyaml_safer::Error) -> Box<Diagnostic> {
        let at = error.problem_mark().map_or(0, |mark| mark.index as usize);
        // The parser reads ahead, so quoted text that it never gave out may lie before the error.
        let unread = self.source.text().get(self.last_scalar.1..at).unwrap_or_default();
        let until = self.last_scalar.1 + unread.find(['"', '\'']).unwrap_or(unread.len());
        self.scan_comments(until);
        syntax::explain(self.source, error).into()
    }
}
