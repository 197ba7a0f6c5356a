//! Findings about content of the wrong format. Content that is unknown fits everything.

use super::Verifier;
use crate::check::facts::Facts;
use crate::flow::{Code, Diagnostic, Severity, Span};
use crate::model::ContentType;
use crate::processor::{Gives, Relationship};

impl Verifier<'_> {
    pub(super) fn content_taken(&mut self, index: usize) {
        let step = &self.graph.steps[index];
        let Some(takes) = step.spec().and_then(|spec| spec.takes).filter(|_| step.sure) else {
            return;
        };
        if let Some(found) = self.solution.inputs[index].contents.misfit(takes) {
            let message =
                format!("`{}` takes `{takes}` content, but is given `{found}`", step.name);
            self.mismatch(message, step.written.kind.span(), &step.incoming, (takes, found));
        }
    }

    pub(super) fn content_stated(&mut self, index: usize) {
        let wire = &self.graph.wires[index];
        let (Some(stated), Some(contract)) = (wire.content(), &wire.written.contract) else {
            return;
        };
        if let Some(found) = self.solution.offered(self.graph, index).contents.misfit(stated) {
            let message =
                format!("{} is for `{stated}` content, but is given `{found}`", wire.title());
            self.mismatch(message, contract.span(), &[index], (stated, found));
        }
    }

    fn mismatch(
        &mut self,
        message: String,
        at: Span,
        wires: &[usize],
        (wanted, found): (ContentType, ContentType),
    ) {
        if !self.has_room(Severity::Error) {
            return;
        }
        let mut finding = Diagnostic::error(Code::ContentMismatch, message)
            .at(at)
            .label(format!("expected `{wanted}`, found `{found}`"));
        let faulty = |facts: &Facts| facts.content().any(|content| content == Some(found));
        let causes = |relationship: &Relationship| !matches!(relationship.gives, Gives::Same);
        // Content that does not fit is unknown from there on, so this finding is never a repeat.
        let path = self.tracer.trace(&None, wires, &faulty, &causes).unwrap_or_default();
        if let Some(first) = path.first().map(|wire| &self.graph.wires[*wire]) {
            let (origin, verb) = match &first.written.contract {
                Some(contract) if first.content() == Some(found) => (contract.span(), "states"),
                _ => (self.graph.steps[first.from].written.kind.span(), "gives"),
            };
            finding = finding.related(origin, format!("this {verb} `{found}`"));
            finding =
                finding.note(format!("it is `{found}` on the path {}", self.tracer.show(&path)));
        }
        self.report(match (found, wanted) {
            (ContentType::Gzip | ContentType::Zstd, _) if wanted.fits(ContentType::Text) => {
                finding.help("decompress it first")
            }
            (ContentType::Jsonl, ContentType::Json) => finding.help("split it into lines first"),
            _ => finding,
        });
    }
}
