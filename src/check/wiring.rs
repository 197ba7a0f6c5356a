//! Resolves connections, and finds the ends that are left loose.

use foldhash::{HashMap, HashMapExt};

use super::graph::{Graph, Wire};
use crate::flow::definition::{Connection, Flow};
use crate::flow::settings::WordOr;
use crate::flow::types::{Contract, ContractRef};
use crate::flow::words::{listed, quoted};
use crate::flow::{Code, Definition, Diagnostic, Name, Span, Spanned};
use crate::model::ContentType;
use crate::processor::{Relationship, Unconnected};

pub(super) fn connect<'a>(graph: &mut Graph<'a>, definition: &'a Definition) {
    let flow = &definition.flow;
    let relationships = graph.steps.iter().enumerate().flat_map(|(step, it)| {
        let all = it.relationships().iter().enumerate();
        all.map(move |(index, relationship)| ((step, relationship.name.to_string()), index))
    });
    // Connections that were not understood at all could lead anywhere.
    let lost = !definition.sure && flow.connections.is_empty();
    let mut wiring = Wiring {
        flow,
        relationships: relationships.collect(),
        used: HashMap::new(),
        wired: HashMap::new(),
        excused: vec![lost; graph.steps.len()],
        lost_from: lost,
        lost_to: lost,
        graph,
    };
    if !flow.processors.is_empty() {
        flow.connections.iter().for_each(|connection| wiring.add(connection));
    }
    for step in 0..wiring.graph.steps.len() {
        wiring.drops(step);
        wiring.loose_ends(step);
    }
}

struct Wiring<'a, 'g> {
    flow: &'a Flow,
    graph: &'g mut Graph<'a>,
    /// The number of each step's relationships, by name.
    relationships: HashMap<(usize, String), usize>,
    /// Where each relationship is first connected.
    used: HashMap<(usize, usize), Span>,
    wired: HashMap<(usize, usize, usize), Span>,
    /// The steps that a mistake was probably meant to connect from.
    excused: Vec<bool>,
    /// Whether some connection's start, or its end, could be any step.
    lost_from: bool,
    lost_to: bool,
}

impl<'a> Wiring<'a, '_> {
    fn add(&mut self, written: &'a Spanned<Connection>) {
        let contract = self.contract(written);
        self.zeros(written);
        let from = self.start(&written.from);
        let to = self.step(&written.to, &written.to, written.to.span());
        if let Some((step, Some(relationship))) = from {
            self.used.entry((step, relationship)).or_insert(written.from.span());
        }
        let (Some((from, relationship)), Ok(to)) = (from, to) else {
            match to {
                Ok(step) | Err(Some(step)) => self.graph.steps[step].fed_by_unknown = true,
                Err(None) => self.lost_to = true,
            }
            return;
        };
        let cx = self.graph.cx;
        let steps = &mut self.graph.steps;
        if steps[to].is_source() {
            let message = format!("`{}` is a source, and takes no input", written.to);
            let finding = Diagnostic::error(Code::SourceHasInput, message).at(written.to.span());
            // Whatever it was meant to feed is likely to have no input now.
            self.lost_to = true;
            return cx
                .report(finding.related(steps[to].written.kind.span(), "this makes FlowFiles"));
        }
        let earlier = relationship.and_then(|it| self.wired.insert((from, it, to), written.span()));
        if let Some(first) = earlier {
            let message = format!("`{}` is connected to `{}` twice", written.from, written.to);
            let finding = Diagnostic::error(Code::DuplicateKey, message).at(written.span());
            return cx.report(finding.related(first, "also connected here"));
        }
        steps[from].outgoing.push(self.graph.wires.len());
        steps[to].incoming.push(self.graph.wires.len());
        self.graph.wires.push(Wire { written, from, relationship, to, contract });
    }

    /// The step and relationship that `from` names.
    fn start(&mut self, from: &Name) -> Option<(usize, Option<usize>)> {
        let within = |part| self.graph.cx.source.within(from.span(), from, part);
        // A name with a dot has its own finding, and needs no more where it is used.
        let split = from.split_once('.').filter(|_| !self.flow.processors.contains_key(from));
        let (name, relationship) = split.unwrap_or((from, Relationship::SUCCESS));
        let (name_span, relationship_span) = match split {
            Some(_) => (within(0..name.len()), within(name.len() + 1..from.len())),
            None => (from.span(), from.span()),
        };
        match self.step(from, name, name_span) {
            Ok(step) => {
                return Some((step, self.relationship(step, relationship, relationship_span)));
            }
            Err(Some(likely)) => self.excused[likely] = true,
            Err(None) => self.lost_from = true,
        }
        None
    }

    /// The step called `name`, or else the one that was probably meant.
    fn step(&self, written: &Name, name: &str, span: Span) -> Result<usize, Option<usize>> {
        let processors = &self.flow.processors;
        let cx = self.graph.cx;
        written.sure().ok_or(None)?;
        if let Some(step) = processors.get_index_of(name) {
            return Ok(step);
        }
        let names = || processors.keys().map(|name| name.as_str());
        let head =
            name.split_once('.').map(|(head, _)| head).filter(|it| processors.contains_key(*it));
        let likely = head.or_else(|| cx.likely(name, names()));
        let message = format!("there is no processor {}", quoted(name));
        let help = format!("this flow has {}", listed(names(), "and"));
        let finding = Diagnostic::error(Code::UnknownProcessor, message).at(span);
        cx.report(finding.help(help).suggest(likely));
        Err(likely.and_then(|likely| processors.get_index_of(likely)))
    }

    fn relationship(&mut self, index: usize, name: &str, span: Span) -> Option<usize> {
        if let Some(found) = self.relationships.get(&(index, name.to_owned())) {
            return Some(*found);
        }
        self.excused[index] = true;
        let step = &self.graph.steps[index];
        let cx = self.graph.cx;
        if step.sure {
            let names = || step.relationships().iter().map(|it| it.name.as_str());
            let help = match names().next() {
                Some(_) => format!("it has {}", listed(names(), "and")),
                None => "this type of processor has no relationships".into(),
            };
            let message = format!("`{}` has no relationship {}", step.name, quoted(name));
            let mut finding =
                Diagnostic::error(Code::UnknownRelationship, message).at(span).help(help);
            if name == Relationship::SUCCESS && cx.source.text()[span.range()] != *name {
                finding = finding.label("a processor's name alone means its `success`");
            }
            cx.report(finding.suggest(cx.likely(name, names())));
        }
        None
    }

    fn contract(&self, connection: &'a Connection) -> Option<&'a Contract> {
        let name = match &**connection.contract.as_ref()? {
            ContractRef::Inline(contract) => return Some(contract),
            ContractRef::Named(name) => name,
        };
        let found = self.flow.types.get(name.sure()?.as_str());
        let cx = self.graph.cx;
        if found.is_none() {
            let help = if ContentType::NAMED.iter().any(|(content, _)| *content == name.as_str()) {
                format!("to state the content, write `{{content: {name}}}`")
            } else {
                "declare it under `types`".into()
            };
            let names = self.flow.types.keys().map(|name| name.as_str());
            let finding =
                Diagnostic::error(Code::UnknownType, format!("there is no type {}", quoted(name)));
            cx.report(finding.at(name.span()).help(help).suggest(cx.likely(name, names)));
        }
        found.map(|contract| &**contract)
    }

    /// In NiFi a zero means no limit. Here it would drop every FlowFile, or let none through.
    fn zeros(&self, written: &Spanned<Connection>) {
        let refuse = |message: &str, help: &str| {
            let finding = Diagnostic::error(Code::BadValue, message).at(written.span());
            self.graph.cx.report(finding.help(help));
        };
        if written.expire_after.is_some_and(|age| age.is_zero()) {
            refuse("`expire_after` must be at least `1ms`", "for no expiry, leave it out");
        }
        if matches!(written.back_pressure, Some(WordOr::Map(limits)) if limits.size.bytes() == 0) {
            let help = "for no limit, write `back_pressure: none`";
            refuse("the `size` of `back_pressure` cannot be 0", help);
        }
    }

    fn drops(&mut self, step: usize) {
        let written = self.graph.steps[step].written;
        for name in written.drop.iter().filter(|name| name.sure().is_some()) {
            let Some(relationship) = self.relationship(step, name, name.span()) else { continue };
            self.graph.steps[step].dropped[relationship] = true;
            if let Some(connected) = self.used.get(&(step, relationship)) {
                let step = self.graph.steps[step].name;
                let message = format!("`{step}.{name}` is both dropped and connected");
                let finding = Diagnostic::error(Code::BadValue, message).at(name.span());
                self.graph.cx.report(finding.related(*connected, "connected here"));
            }
        }
    }

    fn loose_ends(&self, index: usize) {
        let step = &self.graph.steps[index];
        let cx = self.graph.cx;
        let (name, Some(spec)) = (step.name, step.spec()) else { return };
        let is_unfed = !step.is_source() && step.incoming.is_empty() && !step.fed_by_unknown;
        if is_unfed && !self.lost_to {
            let finding =
                Diagnostic::error(Code::NoInput, format!("nothing is connected to `{name}`"));
            let help = format!("add a connection with `to: {name}`, or remove the processor");
            cx.report(finding.at(name.span()).help(help));
        }
        // A processor that is not wired in at all is one mistake.
        let is_apart = is_unfed && step.outgoing.is_empty();
        if is_apart || self.excused[index] || self.lost_from || step.is_misread {
            return;
        }
        for (number, relationship) in spec.relationships.iter().enumerate() {
            let is_handled = step.dropped[number] || self.used.contains_key(&(index, number));
            if is_handled || spec.unconnected(number) != Unconnected::Refused {
                continue;
            }
            let loose = &relationship.name;
            let from = match loose.as_str() {
                Relationship::SUCCESS => name.to_string(),
                _ => format!("{name}.{loose}"),
            };
            let message = format!("`{name}.{loose}` leads nowhere");
            let help = format!(
                "add a connection with `from: {from}`, or give `{name}` a `drop: [{loose}]`"
            );
            let at = loose.span().or(name.span());
            cx.report(Diagnostic::error(Code::UnconnectedRelationship, message).at(at).help(help));
        }
    }
}
