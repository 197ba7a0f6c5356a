//! The values that a flow is given from outside, or a sub-flow by its `with`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::unevaluated;
use crate::flow::credentials::is_credential;
use crate::flow::read::{Context, Here};
use crate::flow::words::{listed, quoted};
use crate::flow::yaml::{self, Kind};
use crate::flow::{Code, Diagnostic, Mode, Name, Options, SourceFile, is_stream};

#[derive(Default)]
pub(crate) struct Givens {
    pub(super) mode: Mode,
    /// From a test.
    pub(super) test_values: IndexMap<String, String>,
    /// From `-p`.
    pub(super) texts: IndexMap<String, String>,
    /// See [`Options::folders`].
    pub(super) folders: HashMap<String, PathBuf>,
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
        givens.folders = options.folders.clone();
        if let Some(file) = &options.params_file {
            givens.is_complete = !is_sub_flow && mode != Mode::Test;
            let errors = cx.error_spans().len();
            givens.read(file, cx);
            givens.is_broken = cx.error_spans().len() > errors;
            cx.flow.given.replace(givens.written.keys().cloned().collect());
        }
        givens
    }

    /// Takes the values in the file of `--params`.
    fn read(&mut self, file: &Arc<SourceFile>, cx: &Context) {
        let number = cx.source.include(Arc::clone(file), None);
        let is_stream = is_stream(file.path()) || file.path() == Path::new("/dev/stdin");
        let mut findings = Vec::new();
        let node = yaml::parse(file, &mut findings).map(|it| it.moved(&|it| it.in_file(number)));
        // A file may hold no values. An empty pipe is most likely from a program that failed.
        findings.retain(|it| it.code != Code::MissingKey || is_stream && file.is_blank());
        for mut finding in findings {
            finding.help.take_if(|_| finding.code == Code::MissingKey);
            cx.report(discreet(finding).in_file(number));
        }
        let Some(node) = node.filter(|node| !node.is_blank()) else { return };
        let own = match is_stream {
            true => cx.apart(Some(Path::new("."))),
            false => cx.of_file(file.path(), String::new()),
        };
        let root = Here::root(node, own).literal();
        if !matches!(root.node.kind, Kind::Map(_)) {
            let message = "a file of parameters must be a map of names to values";
            root.report(Diagnostic::error(Code::BadValue, message).help("write `NAME: VALUE`"));
        }
        for (name, value) in root.entries() {
            if value.node.is_blank() {
                // It may be the rest of a secret that has a comma, so it is not quoted.
                let finding = Diagnostic::error(Code::BadValue, "this name has no value");
                cx.report(finding.at(name.span()).help("for empty text, write `\"\"`"));
            } else {
                self.written.insert(name, value);
            }
        }
    }

    /// `is_sure` is whether the `with` of `instance` cannot have been lost to a mistake.
    pub fn with(with: Option<&Here>, instance: &Name, is_sure: bool, mode: Mode) -> Self {
        let used_at = Some(instance.clone());
        let mut givens = Self { mode, used_at, is_broken: !is_sure, ..Self::default() };
        let Some(with) = with.filter(|it| !it.node.is_blank()) else { return givens };
        if !matches!(with.node.kind, Kind::Map(_)) {
            with.wrong_shape("a map");
            givens.is_broken = true;
        }
        givens.written = with.entries().into_iter().collect();
        for value in givens.written.values().filter(|value| !value.is_data()) {
            if value.node.text().is_some_and(|text| text.contains("${")) {
                let help = "set an attribute before the sub-flow, and read that attribute inside";
                value.report(unevaluated().help(help));
            }
        }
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

/// The same finding, without any text of the file.
fn discreet(finding: Diagnostic) -> Diagnostic {
    match finding.code {
        Code::YamlSyntax | Code::UnquotedParameter => {
            let help = "check the indentation and the quotes, and put a value with signs in quotes";
            let discreet = Diagnostic::error(finding.code, "this is not valid YAML").help(help);
            Diagnostic { span: finding.span, ..discreet }
        }
        Code::CurlyQuotes => finding.help("write straight quotes"),
        _ => finding,
    }
}
