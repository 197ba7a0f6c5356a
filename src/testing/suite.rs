//! One test file, read and checked against its flow.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashSet;
use indexmap::{IndexMap, IndexSet};

use super::case::Case;
use super::definition::{Test, Tests};
use crate::check::{self, CheckedFlow, Report};
use crate::flow::read::{Context, Here};
use crate::flow::words::{closest, listed, quoted};
use crate::flow::{Code, Diagnostic, Mode, Name, Options, Source, Spanned, yaml};
use crate::processor::Registry;

pub(crate) struct Suite {
    pub path: PathBuf,
    /// The flow's file, if the file of tests could be read that far.
    pub flow: Option<PathBuf>,
    /// The mistakes in the tests and in their flow. With any, there are no `cases`.
    pub mistakes: Vec<Report>,
    pub cases: Vec<Case>,
}

impl Suite {
    pub fn load(path: &Path, registry: &Registry) -> Self {
        let source = Arc::new(Source::read(path));
        let mut suite = Self { path: path.into(), flow: None, mistakes: vec![], cases: vec![] };
        let mut findings = Vec::new();
        let node = yaml::parse(source.main(), &mut findings);
        let cx = Rc::new(Context::new(Arc::clone(&source), findings));
        // A test has no parameters of its own, so `#{` in it is text.
        let root = node.map(|node| Here::root(node, Rc::clone(&cx)).literal());
        if let Some(tests) =
            root.and_then(|root| root.called("a file of tests", root.heading()).read())
        {
            suite.resolve(&tests, &cx, registry);
        }
        let own = Report::new(source, cx.take_findings());
        if own.has_errors() {
            suite.mistakes.insert(0, own);
        }
        if !suite.mistakes.is_empty() {
            suite.cases.clear();
        }
        suite
    }

    fn resolve(&mut self, file: &Tests, cx: &Context, registry: &Registry) {
        let errors = cx.error_spans();
        if file.tests.is_empty() && errors.is_empty() {
            cx.report(bad_value("`tests` is empty", &file.tests));
        }
        let Some(name) = file.flow.sure().filter(|name| !name.is_empty() || errors.is_empty())
        else {
            return;
        };
        let path = self.flow.insert(beside(cx, name)).clone();
        if !path.is_file() {
            let message = format!("there is no file {}", quoted(&path.to_string_lossy()));
            let help = "write the path of the flow file, relative to this test file";
            let finding = Diagnostic::error(Code::Unreadable, message).at(file.flow.span());
            return cx.report(finding.help(help));
        }
        let mut names = HashSet::default();
        let mut seen = IndexSet::new();
        // A test with an unreadable value is skipped, since the placeholder would cause more findings.
        let is_whole = |test: &&Spanned<Test>| {
            test.sure().is_some() && !errors.iter().any(|at| test.span().holds(*at))
        };
        for test in file.tests.iter().filter(is_whole) {
            if !names.insert(&test.name) {
                let message = format!("two tests are named {}", quoted(&test.name));
                cx.report(Diagnostic::error(Code::DuplicateKey, message).at(test.name.span()));
            }
            let values = file.parameters.iter().chain(&test.parameters).collect();
            match checked(&path, &values, cx, registry) {
                Ok(flow) => self.cases.push(Case::resolve(test, flow, cx)),
                Err(report) if seen.insert(report.render(false)) => self.mistakes.push(*report),
                Err(_) => {}
            }
        }
    }
}

fn checked(
    path: &Path,
    values: &IndexMap<&Name, &String>,
    cx: &Context,
    registry: &Registry,
) -> Result<CheckedFlow, Box<Report>> {
    let parameters = values.iter().map(|(name, text)| (name.to_string(), text.to_string()));
    let options = Options { test_values: parameters.collect(), ..Options::new(Mode::Test) };
    let report = check::check(Source::read(path), &options, registry);
    if let Some(declared) = &report.parameters {
        for name in values.keys().filter(|name| !declared.contains(name)) {
            let message = format!("the flow has no parameter {}", quoted(name));
            let finding = Diagnostic::error(Code::UnknownParameter, message).at(name.span());
            let finding = finding.help(format!("the flow has {}", listed(declared, "and")));
            cx.report(finding.suggest(closest(name, declared.iter().map(String::as_str))));
        }
    }
    match report.draft().filter(|_| !report.has_errors()) {
        Some(flow) => Ok(flow.clone()),
        None => Err(report.into()),
    }
}

/// A path that is written in the file of tests.
pub(super) fn beside(cx: &Context, relative: &str) -> PathBuf {
    cx.source.path().parent().unwrap_or(Path::new("")).join(relative)
}

pub(super) fn bad_value<T>(message: impl Into<String>, at: &Spanned<T>) -> Diagnostic {
    Diagnostic::error(Code::BadValue, message).at(at.span())
}
