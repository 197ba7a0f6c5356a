//! Proves that equal keys reach one engine wherever a step gathers by key after a `via`.
//!
//! On each path to the step, the last `via` decides the engine. It must have `by`, each attribute in
//! `by` must follow from the step's key, and all the paths must compute `by` from the key in the same way.

mod search;
mod value;

use std::collections::BTreeSet;

use self::search::{Crossing, Entry};
use self::value::{Known, Value};
use super::graph::{Graph, Wire};
use crate::flow::{Code, Diagnostic, Span};

pub(super) fn run(graph: &Graph) {
    let has_via = |wire: &Wire| wire.setting(|it| it.via.as_ref()).is_some();
    for wire in graph.wires.iter().filter(|wire| !has_via(wire)) {
        if let Some(by) = wire.setting(|it| it.by.as_ref()) {
            let finding = Diagnostic::error(Code::MissingKey, "a connection with `by` needs `via`");
            let help = "add `via` to share the connection among engines, or remove `by`";
            graph.cx.report(finding.at(by.span()).help(help));
        }
    }
    if graph.is_miswired || !graph.wires.iter().any(has_via) {
        return;
    }
    for (index, step) in graph.steps.iter().enumerate() {
        if step.sure
            && let Err(finding) = (Gatherer { graph, step: index }).check()
        {
            graph.cx.report(*finding);
        }
    }
}

/// The attributes in a wire's `by`, sorted and each once.
pub(super) fn by_of(wire: &Wire) -> Option<Vec<String>> {
    let by = wire.setting(|it| it.by.as_ref())?;
    Some(BTreeSet::from_iter(by.iter().map(|name| name.to_string())).into_iter().collect())
}

/// A step that may gather by key.
struct Gatherer<'a> {
    graph: &'a Graph<'a>,
    step: usize,
}

/// What decides the engine on a crossing: the service, and the formulas of `by`.
type Placement = (String, Vec<String>);

impl Gatherer<'_> {
    fn check(&self) -> Result<(), Box<Diagnostic>> {
        let graph = self.graph;
        let Some(spec) = graph.steps[self.step].spec() else { return Ok(()) };
        let mut source = None;
        let mut first: Option<(usize, Placement)> = None;
        for key in &spec.keys {
            let input = key.input.as_ref().and_then(|name| spec.input_named(name));
            let known = Known::of(&key.parts);
            for entry in search::entries(graph, graph.wires_into(self.step, input), &known) {
                let crossing = match entry {
                    Entry::Via(crossing) => crossing,
                    Entry::Source(step) => {
                        source.get_or_insert(step);
                        continue;
                    }
                    Entry::Unknown => return Err(self.too_many_paths(&known).into()),
                };
                let Some(placement) = self.placement(&crossing, &known)? else { continue };
                let (wire, expected) = first.get_or_insert((crossing.wire, placement.clone()));
                if *expected != placement {
                    return Err(self.disagreement(*wire, crossing.wire).into());
                }
            }
        }
        match first.zip(source) {
            Some(((wire, _), source)) => Err(self.bypass(wire, source).into()),
            None => Ok(()),
        }
    }

    /// `None` if a part of the flow is unknown.
    fn placement(
        &self,
        crossing: &Crossing,
        key: &Known,
    ) -> Result<Option<Placement>, Box<Diagnostic>> {
        let wire = &self.graph.wires[crossing.wire];
        let Some(via) = wire.setting(|it| it.via.as_ref()) else { return Ok(None) };
        let (Some(written), Some(by)) = (wire.setting(|it| it.by.as_ref()), by_of(wire)) else {
            let finding = self.finding("`via` without `by` gives equal keys to different engines");
            return Err(self.with_fix(finding.at(via.name.span()), crossing, key).into());
        };
        if written.sure().is_none() || written.iter().any(|name| name.sure().is_none()) {
            return Ok(None);
        }
        let mut all = Vec::new();
        for name in by {
            match search::formulas(self.graph, crossing, &name) {
                Some(formulas) if formulas.is_empty() => return Ok(None),
                Some(formulas) if formulas.len() == 1 => all.extend(formulas),
                _ => {
                    let finding = self.finding(&format!(
                        "equal keys can have different values for `{name}`, and so go to different engines"
                    ));
                    return Err(self.with_fix(finding.at(written.span()), crossing, key).into());
                }
            }
        }
        all.sort();
        Ok(Some((via.full_name(), all)))
    }

    fn name(&self) -> &str {
        self.graph.steps[self.step].name
    }

    fn finding(&self, but: &str) -> Diagnostic {
        let message = format!("`{}` gathers by key, but {but}", self.name());
        let step = self.graph.steps[self.step].name.span();
        Diagnostic::error(Code::ScatteredKey, message).related(step, "this must get all of a key")
    }

    /// Adds what to write on the crossing, or else on the connection into the step.
    fn with_fix(&self, finding: Diagnostic, crossing: &Crossing, key: &Known) -> Diagnostic {
        let has_plain_value = crossing.known.values().any(|it| matches!(it, Value::Attribute(_)));
        let Some(step) = crossing.changed_by.filter(|_| !has_plain_value) else {
            return finding.help(fix(&crossing.known, "this connection"));
        };
        let step = self.graph.steps[step].name;
        let fix =
            fix(key, &format!("a connection with `via` between `{step}` and `{}`", self.name()));
        finding.related(step.span(), "this step can change the key").help(fix)
    }

    fn via_span(&self, wire: usize) -> Span {
        let wire = &self.graph.wires[wire];
        wire.setting(|it| it.by.as_ref()).map_or(wire.span, |by| by.span())
    }

    fn disagreement(&self, first: usize, other: usize) -> Diagnostic {
        let help =
            "give both connections the same `via`, and a `by` that holds the same parts of the key";
        self.finding("two paths to it can send the same key to different engines")
            .at(self.via_span(other))
            .related(self.via_span(first), "the other path chooses the engine here")
            .help(help)
    }

    fn bypass(&self, wire: usize, source: usize) -> Diagnostic {
        let source = self.graph.steps[source].name;
        self.finding(&format!("the FlowFiles from `{source}` stay on the engine that read them"))
            .at(source.span())
            .related(self.via_span(wire), "other FlowFiles go to the engine of their key")
            .help(format!("add the same `via` and `by` between `{source}` and `{}`", self.name()))
    }

    fn too_many_paths(&self, key: &Known) -> Diagnostic {
        let message = format!("`{}` gathers by key, and has too many paths to check", self.name());
        let finding = Diagnostic::error(Code::ScatteredKey, message);
        let help = fix(key, &format!("each connection into `{}`, with `via`", self.name()));
        finding.at(self.graph.steps[self.step].name.span()).help(help)
    }
}

/// What to write at a `place` where the values in `known` follow from the key.
fn fix(known: &Known, place: &str) -> String {
    let mut attributes = Vec::new();
    let mut fields = Vec::new();
    let mut expression = None;
    for value in known.values() {
        match value {
            Value::Attribute(name) => attributes.push(name.as_str()),
            Value::Field(name) => fields.push(name.as_str()),
            Value::Computed(source, _) => expression = Some(source),
            Value::Joined(_) => {}
        }
    }
    if !attributes.is_empty() {
        format!("write `by: [{}]` on {place}", attributes.join(", "))
    } else if let Some(field) = fields.first() {
        format!(
            "write `by: [key]` on {place}, and set that attribute before it with a PartitionRecord \
             that has `by: {{key: \"${{.{field}}}\"}}`"
        )
    } else if let Some(expression) = expression {
        format!(
            "write `by: [key]` on {place}, and set the attribute `key` to `{expression}` before it"
        )
    } else {
        format!("write `by: []` on {place}, which sends everything to one engine")
    }
}
