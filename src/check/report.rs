//! The outcome of checking one file.

use std::sync::Arc;

use super::{CheckedFlow, repeats};
use crate::flow::read::MAX_FINDINGS;
use crate::flow::words::without_controls;
use crate::flow::{Code, Diagnostic, Name, Severity, Source};

/// All that was found in one file, and the flow if it passed.
pub struct Report {
    source: Arc<Source>,
    diagnostics: Vec<Diagnostic>,
    unchecked: Vec<Diagnostic>,
    pub(super) name: Option<Name>,
    /// The parameters that it declares, if the file could be read that far.
    pub(crate) parameters: Option<Vec<String>>,
    /// Those among them that are lists or maps.
    pub(crate) tree_parameters: Vec<String>,
    /// The names in the file of `--params`.
    pub(crate) given: Vec<Name>,
    pub(super) is_sub_flow: bool,
    pub(super) flow: Option<CheckedFlow>,
}

impl Report {
    pub(crate) fn new(source: Arc<Source>, findings: Vec<Diagnostic>) -> Self {
        let (notes, rest) = findings.into_iter().partition(|it| it.severity == Severity::Note);
        let diagnostics = tidy(repeats::fold_instances(&source, repeats::fold(&source, rest)));
        let unchecked = tidy(repeats::fold_instances(&source, notes));
        Self {
            source,
            diagnostics,
            unchecked,
            name: None,
            parameters: None,
            tree_parameters: Vec::new(),
            given: Vec::new(),
            is_sub_flow: false,
            flow: None,
        }
    }

    /// Adds an error that only shows when several flows are seen together.
    pub(super) fn refuse(&mut self, error: Diagnostic) {
        self.diagnostics.push(error);
        self.diagnostics = tidy(std::mem::take(&mut self.diagnostics));
        self.flow = None;
    }

    /// Leaves only the finding that a sub-flow does not run by itself.
    pub(crate) fn refuse_to_run(&mut self) {
        let message =
            "this is a sub-flow, since it has `inputs` or `outputs`, so it cannot run by itself";
        let help = "run a flow that names it with `use`, or try it with `flowfile test`";
        let finding = Diagnostic::error(Code::BadUse, message).help(help);
        self.diagnostics.clear();
        self.refuse(Diagnostic { span: self.name.as_ref().map(Name::span), ..finding });
    }

    /// The text that was checked.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The errors and warnings, in the order of the file.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// What could not be checked, for want of a parameter's value or of a script's interpreter.
    pub fn unchecked(&self) -> &[Diagnostic] {
        &self.unchecked
    }

    /// Whether any finding is an error.
    pub fn has_errors(&self) -> bool {
        self.count(Severity::Error) > 0
    }

    /// How many errors, or warnings, there are.
    pub fn count(&self, severity: Severity) -> usize {
        self.diagnostics.iter().filter(|finding| finding.severity == severity).count()
    }

    /// The errors and warnings as a person reads them, each followed by an empty line.
    pub fn render(&self, color: bool) -> String {
        self.diagnostics.iter().map(|it| it.render(&self.source, color) + "\n\n").collect()
    }

    /// Whether the file has `inputs` or `outputs`, and so is used by flows and not run by itself.
    pub fn is_sub_flow(&self) -> bool {
        self.is_sub_flow
    }

    /// The flow, if it has no errors, every parameter has a value, and it is no sub-flow.
    pub fn into_flow(self) -> Option<CheckedFlow> {
        let has_stand_ins = self.unchecked.iter().any(|note| note.code == Code::Unchecked);
        let can_run = !self.has_errors() && !has_stand_ins && !self.is_sub_flow;
        self.flow.filter(|_| can_run)
    }

    /// Whether all was read and wired, so that what is known of each connection is worth showing.
    pub(super) fn is_whole(&self) -> bool {
        use Code::*;
        let mut errors = self.diagnostics.iter().filter(|it| it.severity == Severity::Error);
        errors.all(|error| {
            matches!(
                error.code,
                MissingAttribute
                    | MaybeMissingAttribute
                    | TypeMismatch
                    | ContentMismatch
                    | UnconnectedRelationship
            )
        })
    }

    /// The flow even if it holds stand-ins for parameters, or leaves a need unmet: to look at, and
    /// never to run.
    pub(crate) fn draft(&self) -> Option<&CheckedFlow> {
        self.flow.as_ref()
    }
}

/// Sorts findings by place and bounds their number. Text under an anchor is read once for each
/// alias, so repeats are dropped.
fn tidy(mut findings: Vec<Diagnostic>) -> Vec<Diagnostic> {
    findings.sort_by(|a, b| {
        (a.severity, a.span, a.code, &a.message).cmp(&(b.severity, b.span, b.code, &b.message))
    });
    findings.dedup_by(|a, b| (a.span, a.code, &a.message) == (b.span, b.code, &b.message));
    let is_cut = findings.len() >= MAX_FINDINGS;
    findings.truncate(MAX_FINDINGS);
    findings.sort_by_key(|finding| finding.span.map(|span| (span.file, span.start)));
    if let Some(last) = findings.last_mut().filter(|_| is_cut) {
        last.notes.push(format!("only {MAX_FINDINGS} findings are shown for a file"));
    }
    for finding in &mut findings {
        let related = finding.related.iter_mut().map(|(_, label)| label);
        let others = finding.notes.iter_mut().chain(&mut finding.help).chain(&mut finding.label);
        for text in others.chain(related).chain([&mut finding.message]) {
            *text = without_controls(text);
        }
    }
    findings
}
