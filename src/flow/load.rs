//! From a flow's file to its definition, with the definitions of the sub-flows that it uses.

use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;

use super::definition::{Checking, Entry, EntryKind, Flow, Processor, VERSION};
use super::parameters::{self, Givens};
use super::read::{Context, Here};
use super::sub_flow::Loader;
use super::words::closest;
use super::yaml::{self, Kind};
use super::{Code, Diagnostic, Name, Options, Source, Spanned, indentation};

/// A flow's file, read as far as it can be without knowing the types of processor.
pub(crate) struct Definition {
    pub flow: Flow,
    /// Whether nothing in `flow` had to be guessed.
    pub sure: bool,
    pub root: Here,
    /// The sub-flows that could be read, by the name of their instance.
    pub instances: IndexMap<String, Definition>,
    /// For each entry of `processors`, its name after those of the instances around it.
    pub full_names: Vec<Name>,
    /// The settings of what can stand as a step and is no processor: each port and each instance.
    pub implied: IndexMap<String, Spanned<Processor>>,
}

impl Definition {
    /// Reads `source`. Findings gather in the definition's context, unless they leave no definition.
    pub fn read(source: &Arc<Source>, options: &Options) -> Result<Self, Vec<Diagnostic>> {
        let mut findings = Vec::new();
        let Some(node) = yaml::parse(source.main(), &mut findings) else { return Err(findings) };
        let cx = Rc::new(Context::new(Arc::clone(source), findings));
        let root = Here::root(node, Rc::clone(&cx));
        cx.flow.is_sub_flow.set(root.get("inputs").or_else(|| root.get("outputs")).is_some());
        cx.flow.mode.set(options.mode);
        cx.flow.is_stored.set(options.is_stored);
        let givens = Givens::outside(options, &cx);
        Self::of(root, &givens, &mut Loader::new(source, options)).ok_or_else(|| cx.take_findings())
    }

    /// Reads the flow or sub-flow at `root`. `None` comes after a finding.
    pub(super) fn of(root: Here, givens: &Givens, loader: &mut Loader) -> Option<Self> {
        let cx = &*root.cx;
        let file = root.node.span.file;
        // After one of these, any other finding about the file would mislead.
        let mut mistakes = Vec::from_iter(another_kind_of_file(&root.literal()));
        if mistakes.is_empty() {
            mistakes = indentation::mistakes(&root.literal());
        }
        mistakes.extend(another_version(&root));
        if !mistakes.is_empty() {
            cx.explain_file(file, mistakes);
            return None;
        }
        parameters::resolve(block(&root.literal(), "parameters"), &root.cx, givens);
        let (flow, sure) = root.watching(Here::read::<Flow>);
        let flow = flow?;
        if let Some(finding) = flow.version.sure().and_then(|it| wrong_version(*it)) {
            cx.explain_file(file, vec![finding.at(flow.version.span())]);
            return None;
        }
        settle_checking(&flow, cx);
        let mut instances = IndexMap::new();
        let mut implied = IndexMap::new();
        for (name, entry) in flow.processors.iter() {
            if let EntryKind::Use(used) = &entry.kind {
                instances.extend(loader.load(name, used).map(|it| (name.to_string(), it)));
                implied.insert(name.to_string(), Processor::implied(name.span()));
            }
        }
        for name in flow.inputs.keys().chain(flow.outputs.keys()) {
            implied.insert(name.to_string(), Processor::implied(name.span()));
        }
        let full_name = |name: &Name| name.with_value(format!("{}{name}", cx.prefix));
        let full_names = flow.processors.keys().map(full_name).collect();
        Some(Self { flow, sure, root, instances, full_names, implied })
    }

    /// This definition, and then those of its instances at any depth.
    pub fn all(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.instances.values().flat_map(Self::all)).collect()
    }

    /// The entries of `processors`, each with its name and its full name.
    pub fn entries(&self) -> impl Iterator<Item = (&Name, &Name, &Entry)> {
        let all = self.flow.processors.iter().zip(&self.full_names);
        all.map(|((name, entry), full_name)| (name, full_name, entry))
    }

    /// The `properties` of a processor, ready to be read as its type's config.
    pub fn properties(&self, name: &Name, processor: &Processor) -> Here {
        self.root.cx.templates.set(0);
        self.settings(name, &processor.kind, processor.properties.as_ref())
    }

    /// The same for anything that has a `type` and `properties`.
    pub fn settings(&self, name: &Name, kind: &str, properties: Option<&Here>) -> Here {
        match properties {
            Some(here) if matches!(here.node.kind, Kind::Map(_)) || here.node.is_blank() => {
                here.called(kind, here.heading())
            }
            Some(here) => here.clone(),
            None => self.root.holding(Kind::Map(Vec::new())).called(kind, name.span()),
        }
    }
}

/// The other findings would only be about what the two versions do not share.
fn another_version(root: &Here) -> Option<Diagnostic> {
    let version = root.literal().get("version")?;
    Some(wrong_version(version.node.text()?.parse().ok()?)?.at(version.node.span))
}

fn wrong_version(version: u32) -> Option<Diagnostic> {
    let message = format!("this build reads version {VERSION} of the language, not {version}");
    (version != VERSION).then(|| Diagnostic::error(Code::BadValue, message))
}

/// All steps of a flow follow one set of rules, since each relies on what was proven before it.
fn settle_checking(flow: &Flow, cx: &Context) {
    let Some(check) = flow.check.as_ref().filter(|it| it.sure().is_some()) else { return };
    let is_lenient = **check == Checking::Lenient;
    if cx.prefix.is_empty() {
        cx.lenient.set(is_lenient);
    } else if is_lenient != cx.lenient.get() {
        let (ours, theirs) = if is_lenient { ("lenient", "strict") } else { ("strict", "lenient") };
        let message = format!("this sub-flow is `{ours}`, but the flow that uses it is `{theirs}`");
        let help = "give both the same `check`, or leave `check` out of the sub-flow";
        cx.report(Diagnostic::error(Code::BadUse, message).at(check.span()).help(help));
    }
}

/// The block under `key`, or under a near miss that will be read as it.
fn block(root: &Here, key: &str) -> Option<Here> {
    let near = |(name, _): &(Name, Here)| closest(name, [key]).is_some();
    root.get(key).or_else(|| root.entries().into_iter().find(near).map(|(_, here)| here))
}

/// One finding for a YAML file that is no flow at all, in place of one for each of its keys.
fn another_kind_of_file(root: &Here) -> Option<Diagnostic> {
    if block(root, "processors").is_some() {
        return None;
    }
    if block(root, "connections").is_some() {
        let finding = Diagnostic::error(Code::MissingKey, "a flow needs `processors`");
        return Some(finding.at(root.heading()).help("write `processors:` at the start of a line"));
    }
    let finding = Diagnostic::error(Code::MissingKey, "this is not a flow: it has no `processors`");
    Some(finding.at(root.heading()).help(match root.get("tests") {
        Some(_) => "it looks like a file of tests, whose name must end in `.test.yaml`",
        None => "a flow is a map with `version`, `name`, `processors` and `connections`",
    }))
}
