//! One test file, read and checked against its flow.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashSet;
use indexmap::IndexSet;

use super::case::Case;
use super::definition::{Test, Tests};
use super::parameters;
use crate::check::Report;
use crate::flow::read::{Context, Here};
use crate::flow::words::quoted;
use crate::flow::{Code, Diagnostic, Options, Source, Spanned, yaml};
use crate::processor::Registry;

pub(crate) struct Suite {
    pub path: PathBuf,
    /// The flow's file, if the file of tests could be read that far.
    pub flow: Option<PathBuf>,
    /// The mistakes in the tests and in their flow. With any, there are no `cases`.
    pub mistakes: Vec<Report>,
    pub cases: Vec<Case>,
    /// The report of one check of the flow that passed.
    passed: Option<Report>,
}

impl Suite {
    /// `options` holds the values of `-p` and `--params`.
    pub fn load(path: &Path, options: &Options, registry: &Registry) -> Self {
        let source = Arc::new(Source::read(path));
        let mut suite =
            Self { path: path.into(), flow: None, mistakes: vec![], cases: vec![], passed: None };
        let mut findings = Vec::new();
        let node = yaml::parse(source.main(), &mut findings);
        let cx = Rc::new(Context::new(Arc::clone(&source), findings));
        // A test has no parameters of its own, so `#{` in it is text.
        let root = node.map(|node| Here::root(node, Rc::clone(&cx)).literal());
        if let Some(tests) =
            root.and_then(|root| root.called("a file of tests", root.heading()).read())
        {
            suite.resolve(&tests, options, &cx, registry);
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

    pub fn is_of_sub_flow(&self) -> bool {
        self.reports().any(Report::is_sub_flow)
    }

    /// The parameters of its flow, if the files could be read that far.
    pub fn parameters(&self) -> Option<&[String]> {
        self.reports().find_map(|report| report.parameters.as_deref())
    }

    /// Counts the likely typos in the file of `--params` among the mistakes.
    pub fn refuse_near_misses(&mut self, declared_by_any: &[String]) {
        // A typo can also be the reason why a parameter has no value.
        let failed = self.mistakes.iter_mut().find(|report| !report.given.is_empty());
        if let Some(report) = failed.or(self.passed.as_mut()) {
            parameters::refuse_near_misses(report, declared_by_any);
        }
        if let Some(report) = self.passed.take_if(|report| report.has_errors()) {
            self.mistakes.push(report);
            self.cases.clear();
        }
    }

    fn reports(&self) -> impl Iterator<Item = &Report> {
        self.passed.iter().chain(&self.mistakes)
    }

    fn resolve(&mut self, file: &Tests, options: &Options, cx: &Context, registry: &Registry) {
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
            let report = parameters::check_with(&path, &values, options, cx, registry);
            if let Some(flow) = report.draft().filter(|_| !report.has_errors()) {
                self.cases.push(Case::resolve(test, flow.clone(), cx));
                self.passed = Some(report);
            } else if seen.insert(report.render(false)) {
                self.mistakes.push(report);
            }
        }
    }
}

/// A path that is written in the file of tests.
pub(super) fn beside(cx: &Context, relative: &str) -> PathBuf {
    cx.source.path().parent().unwrap_or(Path::new("")).join(relative)
}

pub(super) fn bad_value<T>(message: impl Into<String>, at: &Spanned<T>) -> Diagnostic {
    Diagnostic::error(Code::BadValue, message).at(at.span())
}
