//! Warnings about conditions that can never hold, which mostly come from a misspelt word.

use super::{Verifier, View};
use crate::check::facts::Facts;
use crate::expr::{Context, Mode};
use crate::flow::words::listed;
use crate::flow::{Code, Diagnostic, Severity, Template};
use crate::model::Attributes;

impl Verifier<'_> {
    pub(super) fn conditions(&mut self, view: &View) {
        let step = &self.graph.steps[view.step];
        let cx = self.graph.cx;
        let mode = if cx.lenient.get() { Mode::Lenient } else { Mode::Strict };
        for template in view.templates() {
            if template.is_condition()
                && !self.graph.is_miswired
                && self.has_room(Severity::Warning)
                && let Some(why) = never_holds(template, &view.facts, mode)
            {
                let message =
                    format!("a condition of `{}` is never true: {why}", step.label(view.input));
                let at = template.within(&cx.source, 0..template.source().len());
                let finding = Diagnostic::warning(Code::Unreachable, message).at(at);
                self.report(finding.label("no FlowFile takes this branch"));
            }
        }
    }
}

/// Tries a test of one attribute on each value that the attribute can have.
fn never_holds(condition: &Template, facts: &Facts, mode: Mode) -> Option<String> {
    // Only a nested expression can bring in the clock or another attribute. And a branch that a
    // parameter turns off is meant to be off.
    let source = condition.source();
    if facts.open || source.matches("${").count() != 1 || source.contains("#{") {
        return None;
    }
    let typing = facts.typing(condition);
    let ([read], []) = (typing.reads.as_slice(), typing.errors.as_slice()) else { return None };
    let name = read.name.as_str();
    let fact = facts.get(&read.name)?;
    let values = fact.choices().filter(|_| fact.fits(&read.needs))?;
    let is_false = |attributes: Attributes, mode| {
        condition.eval_bool(&Context::of_attributes(&attributes, 0, 0, mode)) == Ok(false)
    };
    // An unguarded read of an absent attribute has a finding of its own.
    let never = values.iter().all(|it| is_false(Attributes::from_iter([(name, *it)]), mode))
        && (fact.always || is_false(Attributes::default(), Mode::Lenient));
    never.then(|| format!("`{name}` can only be {}", listed(&values, "or")))
}
