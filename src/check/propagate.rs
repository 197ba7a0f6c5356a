//! Carries facts along every path, through fan-in and loops, to a fixed point.

use std::collections::BTreeSet;

use super::facts::{Contents, Fact, Facts};
use super::graph::{Graph, Stated, Step, Wire};
use super::shape::Shape;
use super::steps::{is_fixed, is_permanent};
use super::trie::Combiner;
use crate::flow::Template;
use crate::flow::types::Attributes;
use crate::model::{
    AttrType, COMPUTED_ATTRIBUTES, CORE_ATTRIBUTES, ContentType, Field, Fields, Presence,
};
use crate::processor::{Effect, FieldEffect, Gives, Relationship, Start};

/// The facts at every place in a flow.
pub(super) struct Solution {
    /// For each step, on its way in.
    pub inputs: Vec<Facts>,
    /// The same for each of a step's named inputs.
    pub named_inputs: Vec<Vec<Facts>>,
    /// For each step and relationship, as the processor leaves them and before `provides`.
    pub made: Vec<Vec<Facts>>,
    /// The same after `provides`.
    pub outputs: Vec<Vec<Facts>>,
    /// For each wire, with the content that its type states.
    pub wires: Vec<Facts>,
    /// The facts that say nothing.
    open: Facts,
}

impl Solution {
    /// The facts at one named `input` of a step, or with `None` on all its ways in.
    pub fn input(&self, step: usize, input: Option<usize>) -> &Facts {
        input.map_or(&self.inputs[step], |input| &self.named_inputs[step][input])
    }

    /// The facts on a wire before its type is taken as a statement.
    pub fn offered(&self, graph: &Graph, wire: usize) -> &Facts {
        let wire = &graph.wires[wire];
        wire.relationship.map_or(&self.open, |index| &self.outputs[wire.from][index])
    }
}

pub(super) fn solve(graph: &Graph, shape: &Shape) -> Solution {
    let fresh = Facts::fresh(graph.steps.iter().flat_map(names_set));
    let mut open = fresh.clone();
    open.open = true;
    open.open_fields = true;
    let steps = graph.steps.len();
    let start = |(index, step): (usize, &Step)| {
        if step.is_source() {
            return Some(fresh.clone());
        }
        (step.is_root() || !shape.reachable[index]).then(|| open.clone())
    };
    let inputs: Vec<_> = graph.steps.iter().enumerate().map(start).collect();
    let at_each =
        |(step, start): (&Step, &Option<Facts>)| vec![start.clone(); step.input_names().len()];
    let mut solver = Solver {
        graph,
        shape,
        named_inputs: graph.steps.iter().zip(&inputs).map(at_each).collect(),
        inputs,
        solution: Solution {
            inputs: Vec::new(),
            named_inputs: Vec::new(),
            made: vec![Vec::new(); steps],
            outputs: vec![Vec::new(); steps],
            wires: vec![open.clone(); graph.wires.len()],
            open: open.clone(),
        },
        fresh: fresh.clone(),
        joins: Combiner::new(Fact::join),
        merges: Combiner::new(Fact::merged),
    };
    let mut rank = vec![0; steps];
    for (place, step) in shape.order.iter().enumerate() {
        rank[*step] = place;
    }
    for component in &shape.components {
        // Sweeping up and down by turns settles a loop in a few passes, whichever way its wires run.
        let mut waiting: BTreeSet<_> = component.clone().collect();
        let mut at = component.start;
        let mut rising = true;
        while !waiting.is_empty() {
            let next =
                if rising { waiting.range(at..).next() } else { waiting.range(..at).next_back() };
            let Some(&next) = next else {
                rising = !rising;
                continue;
            };
            waiting.remove(&next);
            at = next;
            let changed = solver.visit(shape.order[next]).into_iter().map(|step| rank[step]);
            waiting.extend(changed.filter(|place| component.contains(place)));
            if waiting.is_empty() {
                waiting.extend(component.clone().filter(|at| solver.open_inputs(shape.order[*at])));
            }
        }
    }
    let or_open = |all: Vec<Option<Facts>>| -> Vec<Facts> {
        all.into_iter().map(|facts| facts.unwrap_or_else(|| open.clone())).collect()
    };
    let named_inputs = solver.named_inputs.into_iter().map(or_open).collect();
    Solution { inputs: or_open(solver.inputs), named_inputs, ..solver.solution }
}

/// Every attribute that a step can make appear.
fn names_set<'a>(step: &'a Step) -> impl Iterator<Item = &'a str> {
    let effects = step.relationships().iter().flat_map(|relationship| &relationship.effects);
    let own = step.spec().into_iter().flat_map(|spec| &spec.own).map(|(name, _)| name.as_str());
    own.chain(effects.map(Effect::attribute))
        .chain(step.written.provides.keys().map(|it| it.as_str()))
}

/// What a step's templates see at its named input `at`: that `input`, what the step sets before it
/// evaluates them, and the fields as it reads them.
pub(super) fn visible(step: &Step, index: usize, at: Option<usize>, input: &Facts) -> Facts {
    let mut facts = input.clone();
    facts.open_fields |= !step.sure;
    for (name, ty) in step.spec().iter().flat_map(|spec| &spec.own) {
        facts.set(name, Some(Fact::new(ty.clone(), Some(index))));
    }
    if let Some(reading) = step.spec_at(at).as_ref().and_then(|spec| spec.reading.as_ref()) {
        facts.fields = reading.fields(&input.fields);
    }
    facts
}

/// The fields that a step reads at all its named `inputs`, each record under the name of its input.
/// The [effects](FieldEffect) of a relationship that is from no one input start from these.
pub(super) fn side_by_side(step: &Step, index: usize, inputs: &[Facts]) -> Fields {
    let read = |(at, input)| visible(step, index, Some(at), input).fields;
    Fields::nested(step.input_names().into_iter().zip(inputs.iter().enumerate().map(read)))
}

struct Solver<'a> {
    graph: &'a Graph<'a>,
    shape: &'a Shape,
    /// `None` until some path has got there.
    inputs: Vec<Option<Facts>>,
    named_inputs: Vec<Vec<Option<Facts>>>,
    solution: Solution,
    fresh: Facts,
    joins: Combiner,
    merges: Combiner,
}

impl Solver<'_> {
    /// Works out a step's outputs from its input. Gives the steps whose input that changed.
    fn visit(&mut self, index: usize) -> Vec<usize> {
        let graph = self.graph;
        let step = &self.graph.steps[index];
        let Some(input) = self.inputs[index].clone() else { return Vec::new() };
        let or_open = |it: &Option<Facts>| it.as_ref().unwrap_or(&self.solution.open).clone();
        let named: Vec<_> = self.named_inputs[index].iter().map(or_open).collect();
        let made = step.relationships().iter().map(|it| self.leaving(index, it, &input, &named));
        let made: Vec<_> = made.collect();
        let promised = |(facts, relationship): (&Facts, &Relationship)| {
            let mut facts = facts.clone();
            if relationship.keeps_promises() {
                keep_promises(step, index, &mut facts);
            }
            facts
        };
        self.solution.outputs[index] =
            made.iter().zip(step.relationships()).map(promised).collect();
        self.solution.made[index] = made;

        let mut changed = Vec::new();
        for &number in &step.outgoing {
            let wire = &graph.wires[number];
            let mut facts = self.solution.offered(graph, number).clone();
            wire.types.iter().for_each(|stated| take_as_stated(stated, &mut facts));
            // Nothing comes from a part that nothing reaches, and its facts must not hide a finding.
            if self.shape.reachable[index] && !self.lacks_input(number) && self.arrive(wire, &facts)
            {
                changed.push(wire.to);
            }
            self.solution.wires[number] = facts;
        }
        changed
    }

    /// Widens the facts at the end of `wire`, and tells whether they changed.
    fn arrive(&mut self, wire: &Wire, facts: &Facts) -> bool {
        let named = wire.input.map(|input| &mut self.named_inputs[wire.to][input]);
        let mut is_changed = false;
        for known in named.into_iter().chain([&mut self.inputs[wire.to]]) {
            is_changed |= match known {
                Some(known) => known.absorb(facts, &mut self.joins),
                first => first.replace(facts.clone()).is_none(),
            };
        }
        is_changed
    }

    /// Whether what goes along a wire depends on a named input that no path has got to yet.
    fn lacks_input(&self, wire: usize) -> bool {
        let Some(relationship) = self.graph.relationship(wire) else { return false };
        let named = &self.named_inputs[self.graph.wires[wire].from];
        match relationship.input {
            Some(input) => named[input].is_none(),
            None => {
                let has_both = relationship.fields.is_some() && !relationship.is_for_errors();
                has_both && named.iter().any(Option::is_none)
            }
        }
    }

    /// Gives up on the named inputs of a step that no path has got to. Tells whether there were any.
    fn open_inputs(&mut self, index: usize) -> bool {
        if self.inputs[index].is_none() {
            return false;
        }
        let unreached = self.named_inputs[index].iter_mut().filter(|facts| facts.is_none());
        unreached.map(|facts| *facts = Some(self.solution.open.clone())).count() > 0
    }

    /// The facts on one relationship of step number `index`, from those on `all` its ways in and those
    /// at each `named` input.
    fn leaving(
        &mut self,
        index: usize,
        relationship: &Relationship,
        all: &Facts,
        named: &[Facts],
    ) -> Facts {
        let input = relationship.input.map_or(all, |input| &named[input]);
        let step = &self.graph.steps[index];
        if !step.is_sure_of_attributes {
            return self.solution.open.clone();
        }
        let mut facts = input.clone();
        if let Start::New = relationship.start {
            facts = self.fresh.clone();
            facts.open_fields = input.open_fields;
        }
        if let Start::Merged(by) = &relationship.start {
            facts.merge(&mut self.merges);
            // Where members differ in a built-in attribute, the result has a new FlowFile's.
            for name in CORE_ATTRIBUTES.iter().map(|(name, _)| *name).chain(COMPUTED_ATTRIBUTES) {
                if !facts.get(name).is_some_and(|fact| fact.always) {
                    facts.set(name, Fact::join(input.get(name), self.fresh.get(name)));
                }
            }
            by.iter().for_each(|name| facts.set(name, input.get(name).cloned()));
        }
        if let Some(held) = &relationship.held {
            facts.after_script(index, &held.iter().map(|it| it.name.as_str()).collect());
        }
        let mut seen = visible(step, index, relationship.input, input);
        if relationship.input.is_none() && !named.is_empty() {
            seen.fields = side_by_side(step, index, named);
            facts.open_fields |= named.iter().any(|it| it.open_fields);
        }
        for effect in &relationship.effects {
            let name = effect.attribute();
            let fact = match effect {
                Effect::Prove(_) => Some(Fact {
                    always: true,
                    ..facts.get(name).cloned().unwrap_or_else(Fact::vacuous)
                }),
                _ if is_fixed(name) => continue,
                Effect::Remove(_) if is_permanent(name) => continue,
                Effect::Remove(_) => None,
                Effect::Set(_, ty) => Some(Fact::new(ty.clone(), Some(index))),
                Effect::MaySet(_, ty) => {
                    Fact::join(facts.get(name), Some(&Fact::new(ty.clone(), Some(index))))
                        .map(|fact| Fact { always: is_permanent(name), ..fact })
                }
                Effect::Compute(_, template) => Some(self.computed(template, &seen, index)),
            };
            facts.set(name, fact);
        }
        if !step.sure {
            facts.contents = Contents::of(None);
            facts.fields = Fields::default();
            facts.open_fields = true;
            return facts;
        }
        // Content that the step cannot take has its finding here, and causes none further on.
        let takes = step.spec_at(relationship.input).and_then(|spec| spec.takes);
        let taken = input.contents.map(|known| takes.map_or(known, |takes| fitting(known?, takes)));
        facts.contents = match relationship.gives {
            Gives::Same => taken,
            Gives::Content(content) => Contents::of(Some(content)),
            Gives::Unknown => Contents::of(None),
            Gives::Derived(derive) => taken.map(|known| known.and_then(derive)),
        };
        let ty = |template: &Template| seen.typing(template).result;
        facts.fields = match (&relationship.fields, relationship.gives) {
            (Some(effects), _) => FieldEffect::apply(effects, &seen.fields, &ty, &mut |_, _| {}),
            (None, Gives::Same) => facts.fields,
            (None, _) => Fields::default(),
        };
        facts
    }

    fn computed(&self, template: &Template, seen: &Facts, setter: usize) -> Fact {
        let ty = match seen.typing(template).result {
            // Under lenient rules, what is not there reads as empty text.
            ty if ty == AttrType::NOTHING && self.graph.cx.lenient.get() => AttrType::String,
            ty => ty,
        };
        let values = match template.constant() {
            Some(text) if template.is_sure() => Some(vec![text.into()]),
            // It is fixed, but by a parameter that has no value yet. Or it is a stand-in.
            _ if !template.source().contains("${") => Some(Vec::new()),
            _ => None,
        };
        let adjustable = template.source().contains("#{") || !template.is_sure();
        Fact { values, adjustable, ..Fact::new(ty, Some(setter)) }
    }
}

/// Fills in what is unknown of the content and its fields from the type of a connection or a port.
pub(super) fn take_as_stated(stated: &Stated, facts: &mut Facts) {
    if let Some(content) = stated.content() {
        let state = |known: Option<_>| known.map_or(Some(content), |it| fitting(it, content));
        facts.contents = facts.contents.map(state);
    }
    state_fields(&stated.contract.fields, &mut facts.fields);
}

/// The next reader enforces the stated fields.
fn state_fields(stated: &Attributes, fields: &mut Fields) {
    for (name, typed) in stated {
        let field = Field::new(typed.ty.clone(), typed.optional);
        match fields.named(name).cloned() {
            Some(known) if known.presence == Presence::Unchecked => {
                fields.insert(name, Field { presence: field.presence, ..known });
            }
            Some(_) => {}
            None => fields.insert(name, field),
        }
    }
    fields.closed |= !stated.is_empty();
}

fn fitting(content: ContentType, wanted: ContentType) -> Option<ContentType> {
    content.fits(wanted).then_some(content)
}

/// Narrows facts by `provides`, which the engine enforces.
fn keep_promises(step: &Step, index: usize, facts: &mut Facts) {
    for (name, promise) in &step.written.provides {
        let mut fact = match facts.get(name) {
            Some(fact) => fact.clone(),
            None if promise.optional => continue,
            None => Fact::new(promise.ty.clone(), Some(index)),
        };
        fact.always |= !promise.optional;
        if !fact.ty.fits(&promise.ty) {
            fact.ty = promise.ty.clone();
        }
        facts.set(name, Some(fact));
    }
}
