//! Findings about content of the wrong format. Content that is unknown fits everything.

use super::{Verifier, View};
use crate::check::facts::Facts;
use crate::check::graph::Stated;
use crate::flow::{Code, Diagnostic, Severity};
use crate::model::ContentType;
use crate::processor::{Gives, Relationship};

impl Verifier<'_> {
    pub(super) fn content_taken(&mut self, view: &View) {
        let step = &self.graph.steps[view.step];
        let Some(takes) = view.spec.as_ref().and_then(|spec| spec.takes).filter(|_| step.sure)
        else {
            return;
        };
        if let Some(found) = self.solution.input(view.step, view.input).contents.misfit(takes) {
            let name = step.label(view.input);
            let message = format!("`{name}` takes `{takes}` content, but is given `{found}`");
            let wires = self.graph.wires_into(view.step, view.input);
            let finding = Diagnostic::error(Code::ContentMismatch, message);
            self.mismatch(finding.at(step.written.kind.span()), &wires, (takes, found));
        }
    }

    pub(super) fn content_stated(&mut self, wire: usize, stated: &Stated, offered: &Facts) {
        let Some(wanted) = stated.content() else { return };
        if let Some(found) = offered.contents.misfit(wanted) {
            let message =
                format!("{} is for `{wanted}` content, but is given `{found}`", stated.title);
            let finding =
                stated.place(Diagnostic::error(Code::ContentMismatch, message), stated.span);
            self.mismatch(finding, &[wire], (wanted, found));
        }
    }

    fn mismatch(
        &mut self,
        finding: Diagnostic,
        wires: &[usize],
        (wanted, found): (ContentType, ContentType),
    ) {
        if !self.has_room(Severity::Error) {
            return;
        }
        let mut finding = finding.label(format!("expected `{wanted}`, found `{found}`"));
        let faulty = |facts: &Facts| facts.content().any(|content| content == Some(found));
        let causes = |relationship: &Relationship| !matches!(relationship.gives, Gives::Same);
        // Content that does not fit is unknown from there on, so this finding is never a repeat.
        let path = self.tracer.trace(&None, wires, &faulty, &causes).unwrap_or_default();
        if let Some(first) = path.first().map(|wire| &self.graph.wires[*wire]) {
            let (origin, verb) = match first.types.iter().find(|it| it.content() == Some(found)) {
                Some(stated) => (stated.span, "states"),
                None => (self.graph.steps[first.from].written.kind.span(), "gives"),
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
