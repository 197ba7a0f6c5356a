//! `use`: how a flow names a sub-flow, and how that file is read for each instance.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::parameters::Givens;
use super::read::{Here, Text};
use super::yaml::{self, Kind, MAX_NODES, Node};
use super::{
    Code, Definition, Diagnostic, Instance, MAX_FILE_BYTES, Mode, Name, Options, Source,
    SourceFile, Spanned, real_path,
};

/// How deep sub-flows may nest.
const MAX_NESTING: usize = 16;
/// How many instances one flow may have, at all depths together.
const MAX_INSTANCES: usize = 10_000;

/// The keys of a [`Use`] that a processor does not have.
pub(super) const USE_KEYS: [&str; 2] = ["use", "with"];

/// An instance of a sub-flow. Its steps run as part of this flow, named `INSTANCE/STEP`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Instance")]
pub(crate) struct Use {
    /// The sub-flow's file, relative to this file.
    #[serde(rename = "use")]
    #[schemars(with = "String")]
    file: Here,
    /// Values for the sub-flow's parameters.
    #[schemars(with = "Option<Map<String, Value>>")]
    with: Option<Here>,
    /// What this instance is for.
    pub description: Option<String>,
    /// Set it after a rename, to keep the state and queues.
    pub was: Option<Was>,
    /// Outputs whose FlowFiles are dropped.
    #[serde(default)]
    pub drop: Vec<Name>,
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub(crate) enum Was {
    /// The instance's earlier name.
    Instance(Name),
    /// For steps that have moved into the sub-flow, the names that they had in this flow.
    Steps(IndexMap<Name, Name>),
}

impl<'de> Deserialize<'de> for Was {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        match here.node.kind {
            Kind::Map(_) => here.nested().map(Self::Steps),
            _ => here.nested().map(Self::Instance),
        }
    }
}

/// Reads the sub-flows of one flow.
pub(super) struct Loader<'a> {
    options: &'a Options,
    /// A file is read once, so that all its instances agree even while it is being saved.
    parsed: HashMap<PathBuf, Rc<Parsed>>,
    /// The real and the given path of each file that is being read, from the flow's own inwards.
    chain: Vec<(PathBuf, PathBuf)>,
    instances: usize,
    /// The values and bytes of all instances so far.
    total: (usize, usize),
    is_past_a_limit: bool,
}

struct Parsed {
    file: Arc<SourceFile>,
    root: Option<Rc<Node>>,
    findings: Vec<Diagnostic>,
    values: usize,
}

impl<'a> Loader<'a> {
    pub fn new(source: &Source, options: &'a Options) -> Self {
        Self {
            options,
            parsed: HashMap::default(),
            chain: vec![(real_path(source.path()), source.path().into())],
            instances: 0,
            total: (0, 0),
            is_past_a_limit: false,
        }
    }

    /// The sub-flow of the instance `name`. `None` comes after a finding.
    pub fn load(&mut self, name: &Name, used: &Spanned<Use>) -> Option<Definition> {
        let at = &used.file;
        let cx = &at.cx;
        let path = self.path(at)?;
        let real = real_path(&path);
        let full_name = format!("{}{name}", cx.prefix);
        if let Some(finding) = self.endless(&real, &path) {
            at.report(finding);
            return None;
        }
        let is_new = !self.parsed.contains_key(&path);
        let parsed = self.parse(&path, &full_name);
        if !self.has_room(&parsed, at) {
            return None;
        }
        let instance = Instance { name: full_name.clone(), used_at: at.node.span };
        let number = cx.source.include(Arc::clone(&parsed.file), Some(instance));
        for finding in parsed.findings.iter().filter(|_| is_new).cloned() {
            match finding.code {
                Code::Unreadable => {
                    at.report(finding.help(
                        "a relative path starts at the folder of the file that has the `use`",
                    ))
                }
                _ => cx.report(finding.in_file(number)),
            }
        }
        let node = parsed.root.as_ref()?.moved(&|span| span.in_file(number));
        let root = Here::root(node, cx.of_file(&path, full_name + "/"));
        let is_alone = cx.flow.is_sub_flow.get() && self.options.mode == Mode::Run;
        let mode = if is_alone { Mode::Validate } else { self.options.mode };
        let givens = Givens::with(used.with.as_ref(), name, used.sure().is_some(), mode);
        self.chain.push((real, path));
        let definition = Definition::of(root, &givens, self);
        self.chain.pop();
        definition
    }

    /// The path that `at` names, as short as the path of the file around it.
    fn path(&self, at: &Here) -> Option<PathBuf> {
        let text = at.text("the path of a file", Text::Open)?;
        let (_, around) = self.chain.last()?;
        let folder = at.folder();
        let is_beside = std::path::absolute(around).ok()?.parent() == Some(&folder);
        let folder = if is_beside { around.parent()? } else { &folder };
        Some(folder.join(&*text).components().collect())
    }

    /// The finding for a cycle, or for too deep a nesting.
    fn endless(&self, real: &Path, path: &Path) -> Option<Diagnostic> {
        let cycle = self.chain.iter().position(|(outer, _)| outer == real);
        let files =
            self.chain[cycle.unwrap_or(0)..].iter().map(|(_, given)| &**given).chain([path]);
        let shown = || files.map(Path::to_string_lossy).collect::<Vec<_>>().join(" -> ");
        if cycle.is_some() {
            let message = format!("`{}` uses itself", path.display());
            return Some(
                Diagnostic::error(Code::BadUse, message).note(format!("the cycle is {}", shown())),
            );
        }
        let message = format!("sub-flows are nested more than {MAX_NESTING} deep");
        (self.chain.len() > MAX_NESTING).then(|| Diagnostic::error(Code::TooLarge, message))
    }

    fn parse(&mut self, path: &Path, instance: &str) -> Rc<Parsed> {
        if let Some(text) = self.options.sub_flows.get(instance) {
            return Parsed::of(SourceFile::new(path, text));
        }
        let read = || match path.metadata() {
            // A pipe or a device could keep the check waiting for ever.
            Ok(found) if !found.is_file() => SourceFile::unreadable(path, "is not a file".into()),
            _ => SourceFile::read(path),
        };
        Rc::clone(self.parsed.entry(path.into()).or_insert_with(|| Parsed::of(read())))
    }

    /// Counts an instance. The first that passes a limit gets a finding.
    fn has_room(&mut self, parsed: &Parsed, at: &Here) -> bool {
        self.instances += 1;
        self.total = (self.total.0 + parsed.values, self.total.1 + parsed.file.text().len());
        let limit = if self.instances > MAX_INSTANCES {
            format!("{MAX_INSTANCES} instances of sub-flows")
        } else if self.total.0 > MAX_NODES {
            format!("{MAX_NODES} values in its instances of sub-flows")
        } else if self.total.1 as u64 > MAX_FILE_BYTES {
            format!("{} MiB in its instances of sub-flows", MAX_FILE_BYTES >> 20)
        } else {
            return true;
        };
        if !std::mem::replace(&mut self.is_past_a_limit, true) {
            let finding =
                Diagnostic::error(Code::TooLarge, format!("this flow has more than {limit}"));
            at.report(finding.help("split it into several flows"));
        }
        false
    }
}

impl Parsed {
    fn of(file: SourceFile) -> Rc<Self> {
        let mut findings = Vec::new();
        let root = yaml::parse(&file, &mut findings);
        let values = root.as_deref().map_or(0, count_values);
        Rc::new(Self { file: file.into(), root, findings, values })
    }
}

/// The loader has bounded the depth of the tree.
fn count_values(node: &Node) -> usize {
    1 + node.children().into_iter().map(count_values).sum::<usize>()
}
