//! The values that a flow is given from outside, or a sub-flow by its `with`.

use foldhash::HashSet;
use indexmap::IndexMap;

use crate::flow::credentials::is_credential;
use crate::flow::read::{Context, Here};
use crate::flow::words::{listed, quoted};
use crate::flow::yaml::{self, Kind, Node};
use crate::flow::{Code, Diagnostic, Mode, Name, Options, Severity};

#[derive(Default)]
pub(crate) struct Givens {
    pub(super) mode: Mode,
    /// From a test.
    pub(super) test_values: IndexMap<String, String>,
    /// From `-p`.
    pub(super) texts: IndexMap<String, String>,
    /// From `--params`, or from `with`.
    pub(super) written: IndexMap<Name, Here>,
    /// Whether these are all the values that a run will get, but for secrets, `env` and `file`.
    pub(super) is_complete: bool,
    /// Whether a mistake, which has been reported, may have hidden a value.
    pub(super) is_broken: bool,
    /// The name of the instance whose `with` this is.
    pub(super) used_at: Option<Name>,
}

impl Givens {
    pub fn outside(options: &Options, cx: &Context) -> Self {
        let is_sub_flow = cx.flow.is_sub_flow.get();
        // Alone, a sub-flow never runs.
        let mode =
            if is_sub_flow && options.mode == Mode::Run { Mode::Validate } else { options.mode };
        let mut givens = Self { mode, texts: options.parameters.clone(), ..Self::default() };
        givens.test_values = options.test_values.clone();
        let Some(file) = &options.params_file else { return givens };
        givens.is_complete = !is_sub_flow && mode != Mode::Test;
        let number = cx.source.include(file.clone(), None);
        let mut findings = Vec::new();
        let node = yaml::parse(file, &mut findings).map(|it| it.moved(&|it| it.in_file(number)));
        // A file without values is no mistake.
        findings.retain(|it| it.code != Code::MissingKey);
        givens.is_broken = findings.iter().any(|it| it.severity == Severity::Error);
        for mut finding in findings {
            // That help would repeat the value.
            finding.help.take_if(|_| finding.code == Code::CurlyQuotes);
            cx.report(finding.in_file(number));
        }
        if let Some(node) = node {
            let root = Here::root(node, cx.of_file(file.path(), String::new())).literal();
            if matches!(root.node.kind, Kind::Map(_)) || root.node.is_blank() {
                givens.written = root.entries().into_iter().collect();
            } else {
                let message = "a file of parameters must be a map of names to values";
                root.report(Diagnostic::error(Code::BadValue, message).help("write `NAME: VALUE`"));
                givens.is_broken = true;
            }
        }
        cx.flow.given.replace(givens.written.keys().cloned().collect());
        givens
    }

    /// `is_sure` is whether the `with` of `instance` cannot have been lost to a mistake.
    pub fn with(with: Option<&Here>, instance: &Name, is_sure: bool, mode: Mode) -> Self {
        let used_at = Some(instance.clone());
        let mut givens = Self { mode, used_at, is_broken: !is_sure, ..Self::default() };
        let Some(with) = with.filter(|it| !it.node.is_blank()) else { return givens };
        if !matches!(with.node.kind, Kind::Map(_)) {
            with.wrong_shape("a map");
            givens.is_broken = true;
        } else if !with.is_data() {
            warn_of_expressions(&with.node, &with.cx);
        }
        givens.written = with.entries().into_iter().collect();
        givens
    }

    /// Reports the names in a `with` that are not `declared`, and gives those that were probably meant.
    pub(super) fn misspelt<'a>(
        &self,
        declared: HashSet<&'a str>,
        cx: &Context,
    ) -> HashSet<&'a str> {
        let mut meant = HashSet::default();
        let Some(instance) = &self.used_at else { return meant };
        for name in self.written.keys().filter(|name| !declared.contains(name.as_str())) {
            let mut names: Vec<_> = declared.iter().copied().collect();
            names.sort_unstable();
            let help = match names.is_empty() {
                true => "the sub-flow has no parameters".into(),
                false => format!("the sub-flow has {}", listed(&names, "and")),
            };
            let unset = names.into_iter().filter(|it| !self.written.contains_key(*it));
            let likely = cx.likely(name, unset);
            let message = format!("`{instance}` has no parameter {}", quoted(name));
            let finding = Diagnostic::error(Code::UnknownParameter, message).at(name.span());
            cx.report(finding.help(help).suggest(likely));
            meant.extend(likely);
            if is_credential(name) || likely.is_some_and(is_credential) {
                self.written[name].mark_secret();
            }
        }
        meant
    }
}

/// The loader has bounded the depth of the tree.
fn warn_of_expressions(node: &Node, cx: &Context) {
    if node.text().is_some_and(|text| text.contains("${")) {
        let message = "a parameter's value is plain text, so this `${...}` is not evaluated";
        let help = "set an attribute before the sub-flow, and read that attribute inside";
        cx.report(Diagnostic::warning(Code::BadUse, message).at(node.span).help(help));
    }
    node.children().into_iter().for_each(|child| warn_of_expressions(child, cx));
}
