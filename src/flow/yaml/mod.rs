//! From text to a tree of values, each of which knows where it was written.
//!
//! serde_yaml reads the values but keeps no positions, so a first pass ([`index`]) notes the place
//! and shape of every node and enforces the limits. Knowing each shape, the second pass asks
//! serde_yaml for every scalar as text, which is what keeps `1.10` and `no` as they were typed.

mod index;
mod syntax;

use std::fmt;
use std::rc::Rc;

use foldhash::{HashMap, HashMapExt};
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use self::index::{IndexedNode, Shape};
pub(super) use self::index::{MAX_DEPTH, MAX_NODES};
use super::{Code, Diagnostic, SourceFile, Span};

/// A YAML value. An alias shares the node of its anchor, so findings point at the text itself.
#[derive(Debug)]
pub(crate) struct Node {
    pub span: Span,
    pub kind: Kind,
}

#[derive(Debug)]
pub(crate) enum Kind {
    /// `plain` is a scalar without quotes.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Rc<Node>>),
    /// Keys are scalars and differ from each other. `<<` has been merged.
    Map(Vec<(Rc<Node>, Rc<Node>)>),
    /// A value whose error has been reported already.
    Broken,
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// A copy in which each value stands where `place` says.
    pub fn moved(&self, place: &dyn Fn(Span) -> Span) -> Rc<Self> {
        let kind = match &self.kind {
            Kind::Scalar { text, plain } => Kind::Scalar { text: text.clone(), plain: *plain },
            Kind::List(items) => Kind::List(items.iter().map(|it| it.moved(place)).collect()),
            Kind::Map(entries) => Kind::Map(
                entries.iter().map(|(key, value)| (key.moved(place), value.moved(place))).collect(),
            ),
            Kind::Broken => Kind::Broken,
        };
        Rc::new(Self { span: place(self.span), kind })
    }

    /// The keys, values and items directly below it.
    pub fn children(&self) -> Vec<&Self> {
        match &self.kind {
            Kind::List(items) => items.iter().map(|item| &**item).collect(),
            Kind::Map(entries) => entries.iter().flat_map(|(key, value)| [&**key, value]).collect(),
            Kind::Scalar { .. } | Kind::Broken => Vec::new(),
        }
    }

    /// Whether nothing at all was written.
    pub fn is_blank(&self) -> bool {
        matches!(&self.kind, Kind::Scalar { text, plain: true } if text.is_empty())
    }
}

/// Parses `source`. Gives no tree if a finding leaves the rest of the file in doubt.
pub(crate) fn parse(source: &SourceFile, findings: &mut Vec<Diagnostic>) -> Option<Rc<Node>> {
    if let Some(finding) = &source.unreadable {
        findings.push(finding.clone());
        return None;
    }
    let entries = index::build(source, findings)?;
    let mut reader = TreeBuilder { entries: &entries, next: 0, anchored: HashMap::new(), findings };
    match reader.deserialize(serde_yaml::Deserializer::from_str(source.text())) {
        Ok(root) => Some(root),
        Err(error) => {
            let at = error.location().map_or(0, |location| location.index());
            let finding = Diagnostic::error(Code::YamlSyntax, error.to_string());
            findings.push(finding.at(Span::new(at, at)));
            None
        }
    }
}

/// Walks the index in step with serde_yaml.
struct TreeBuilder<'a> {
    entries: &'a [IndexedNode],
    next: usize,
    anchored: HashMap<usize, Rc<Node>>,
    findings: &'a mut Vec<Diagnostic>,
}

impl<'de> DeserializeSeed<'de> for &mut TreeBuilder<'_> {
    type Value = Rc<Node>;

    fn deserialize<D: de::Deserializer<'de>>(self, yaml: D) -> Result<Rc<Node>, D::Error> {
        let lost = || de::Error::custom("the structure of this file is ambiguous");
        let number = self.next;
        let entry = *self.entries.get(number).ok_or_else(lost)?;
        self.next += 1;
        let kind = match entry.shape {
            Shape::Scalar { plain } => Kind::Scalar { text: String::deserialize(yaml)?, plain },
            Shape::List => yaml.deserialize_seq(&mut *self)?,
            Shape::Map => yaml.deserialize_map(&mut *self)?,
            Shape::Cut => IgnoredAny::deserialize(yaml).map(|_| Kind::Broken)?,
            Shape::Alias(anchor) => {
                IgnoredAny::deserialize(yaml)?;
                return self.anchored.get(&anchor).cloned().ok_or_else(lost);
            }
        };
        let node = Rc::new(Node { span: entry.span, kind });
        if entry.anchored {
            self.anchored.insert(number, Rc::clone(&node));
        }
        Ok(node)
    }
}

impl<'de> Visitor<'de> for &mut TreeBuilder<'_> {
    type Value = Kind;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a map")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Kind, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(&mut *self)? {
            items.push(item);
        }
        Ok(Kind::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Kind, A::Error> {
        let mut written = Vec::new();
        while let Some(key) = map.next_key_seed(&mut *self)? {
            written.push((key, map.next_value_seed(&mut *self)?));
        }
        Ok(self.settle(&written))
    }
}

impl TreeBuilder<'_> {
    /// Refuses repeated keys, and merges `<<`: a map's own keys win, then the earlier merge.
    fn settle(&mut self, written: &[(Rc<Node>, Rc<Node>)]) -> Kind {
        let mut seen = HashMap::with_capacity(written.len());
        let mut entries = Vec::with_capacity(written.len());
        let mut merge = None;
        for (key, value) in written {
            let Kind::Scalar { text, plain } = &key.kind else {
                if !matches!(key.kind, Kind::Broken) {
                    let finding = Diagnostic::error(Code::BadValue, "a key must be plain text");
                    self.findings.push(finding.at(key.span).help("quote text that has brackets"));
                }
                return Kind::Broken;
            };
            if let Some(&first) = seen.get(text.as_str()) {
                let line =
                    Diagnostic::error(Code::DuplicateKey, format!("`{text}` is there twice"))
                        .at(key.span)
                        .label("repeated here")
                        .related(first, "first written here");
                self.findings.push(line.help("rename or remove one of them"));
                continue;
            }
            seen.insert(text.as_str(), key.span);
            if *plain && text == "<<" {
                merge = Some((entries.len(), value));
            } else {
                entries.push((Rc::clone(key), Rc::clone(value)));
            }
        }
        let Some((place, value)) = merge else { return Kind::Map(entries) };
        let maps = match &value.kind {
            Kind::List(maps) => maps.as_slice(),
            _ => std::slice::from_ref(value),
        };
        let mut merged = Vec::new();
        for map in maps {
            let Kind::Map(theirs) = &map.kind else {
                let finding = Diagnostic::error(Code::BadValue, "`<<` can only merge maps");
                self.findings
                    .push(finding.at(map.span).help("write `<<: *name` or `<<: [*a, *b]`"));
                return Kind::Broken;
            };
            for (key, value) in theirs {
                if seen.insert(key.text().unwrap_or_default(), key.span).is_none() {
                    merged.push((Rc::clone(key), Rc::clone(value)));
                }
            }
        }
        entries.splice(place..place, merged);
        Kind::Map(entries)
    }
}
