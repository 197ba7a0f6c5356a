//! Findings about `provides`. The data decides whether a promise is kept, and the engine enforces
//! it, so one that cannot be kept breaks no later step. But it sends every FlowFile to `failure`.

use super::Verifier;
use super::attributes::likely;
use crate::check::facts::Facts;
use crate::flow::types::Typed;
use crate::flow::words::listed;
use crate::flow::{Code, Diagnostic, Name, Severity};

const ALL_FAIL: &str = "every FlowFile will break the promise, and go to `failure`";

impl Verifier<'_> {
    pub(super) fn promises(&mut self, index: usize) {
        let step = &self.graph.steps[index];
        let made = self.solution.made[index].iter().zip(step.relationships());
        let bound: Vec<_> = made.filter(|(_, it)| it.keeps_promises()).map(|(it, _)| it).collect();
        let Some(facts) = bound.first().filter(|facts| !facts.open) else { return };
        for (name, promise) in &step.written.provides {
            let Some(fact) = bound.iter().find_map(|facts| facts.get(name)) else {
                self.never_there(index, name, promise, facts);
                continue;
            };
            if let Some(values) = fact.choices()
                && !values.iter().any(|value| promise.ty.admits(value))
            {
                let values = listed(values, "or");
                let message = format!(
                    "`{}` promises `{name}` as `{}`, but it is {values}",
                    step.name, promise.ty
                );
                let finding = Diagnostic::warning(Code::BrokenPromise, message).at(promise.span());
                self.report(finding.note(ALL_FAIL));
            }
        }
    }

    fn never_there(&mut self, index: usize, name: &Name, promise: &Typed, facts: &Facts) {
        if !self.has_room(Severity::Warning) || !self.has_room(self.severity) {
            return;
        }
        let step = &self.graph.steps[index];
        // The step sets an attribute of nearly this name, so one of the two is misspelt.
        let meant = likely(name, facts).filter(|likely| {
            !step.written.provides.contains_key(*likely)
                && facts.get(likely).is_some_and(|fact| fact.set_by().contains(&index))
        });
        let (severity, code) = match (promise.optional, meant) {
            (true, _) => (Severity::Warning, Code::NeverSet),
            (false, None) => (Severity::Warning, Code::BrokenPromise),
            (false, Some(meant)) => {
                // That it goes unpromised is no further mistake.
                self.tracer.explain(&Some(meant.into()), &step.outgoing);
                (self.severity, Code::MissingAttribute)
            }
        };
        let message = format!("`{}` promises `{name}`, which is never there", step.name);
        let mut finding = Diagnostic::new(severity, code, message)
            .at(name.span())
            .label("not set here, nor on any path to here");
        if let Some(wire) = step.incoming.first() {
            let path = self.tracer.show(&[*wire]);
            finding = finding.note(format!("it is missing on the path {path}"));
        }
        if !promise.optional {
            finding = finding.note(ALL_FAIL);
        }
        self.report(self.with_likely(finding, name, facts));
    }
}
