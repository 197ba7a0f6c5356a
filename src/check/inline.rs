//! Joins the connections that meet at ports into wires, so that each wire runs from a step to a step.

use foldhash::{HashMap, HashSet};

use super::graph::{Graph, Stated, Wire};
use super::wiring::{End, Link, Links};
use crate::flow::definition::Connection;
use crate::flow::{Code, Diagnostic, Span};
use crate::processor::Unconnected;

/// How many connections the wires of one flow may be made of, counting each once for each wire.
const MAX_PARTS: usize = 2_000_000;

/// Tells whether a connection has a setting.
type IsSet = fn(&Connection) -> bool;

/// The settings that decide what becomes of a FlowFile. Of the others, the outer flow's count.
const SETTLED_ONCE: [(&str, IsSet); 4] = [
    ("order", |it| it.order.is_some()),
    ("expire_after", |it| it.expire_after.is_some()),
    ("via", |it| it.via.is_some()),
    ("by", |it| it.by.is_some()),
];

pub(super) fn join<'a>(graph: &mut Graph<'a>, links: &Links<'a>) {
    let mut onward = vec![Vec::new(); graph.ports.len()];
    for link in &links.all {
        if let End::Port(port) = link.from {
            onward[port].push(link);
            if let End::Port(next) = link.to {
                graph.ports[port].next.push(next);
            }
        }
    }
    let (wired, at_drops) = Default::default();
    let mut joiner = Joiner { graph, links, onward, wired, at_drops, parts: 0 };
    for link in &links.all {
        if let End::Step(step) = link.from {
            joiner.follow(step, link);
        }
    }
    joiner.settle_drops();
    joiner.spread_doubt();
    joiner.refuse_rings();
}

/// A step, and which of its named inputs.
type Target = (usize, Option<usize>);

struct Joiner<'a, 'g> {
    graph: &'g mut Graph<'a>,
    links: &'g Links<'a>,
    /// For each port, the links that start at it.
    onward: Vec<Vec<&'g Link<'a>>>,
    wired: HashMap<(usize, usize, Target), Span>,
    /// The steps and relationships that lead to an output that is dropped.
    at_drops: Vec<(usize, usize)>,
    parts: usize,
}

impl<'a, 'g> Joiner<'a, 'g> {
    /// Makes a wire of each way that starts with `first`.
    fn follow(&mut self, step: usize, first: &'g Link<'a>) {
        let mut path = Vec::new();
        let mut passed = HashMap::default();
        let mut waiting = vec![(first, 0)];
        while let Some((link, depth)) = waiting.pop() {
            path.truncate(depth);
            path.push(link);
            if !self.has_room(if link.to.step().is_some() { path.len() } else { 1 }, link) {
                return;
            }
            match link.to {
                End::Step(to) => self.wire(step, (to, None), &path),
                End::Input(to, input) => self.wire(step, (to, Some(input)), &path),
                End::Port(port) => match passed.insert(port, link.span) {
                    Some(earlier) => {
                        self.twice(first, &self.graph.ports[port].full_name(), link.span, earlier);
                    }
                    None => {
                        self.reach(port, step, first.relationship);
                        waiting
                            .extend(self.onward[port].iter().rev().map(|next| (*next, depth + 1)));
                    }
                },
            }
        }
    }

    fn has_room(&mut self, parts: usize, link: &Link) -> bool {
        self.parts += parts;
        if self.parts > MAX_PARTS && self.parts - parts <= MAX_PARTS {
            let message = format!(
                "with its sub-flows inlined, this flow has more than {MAX_PARTS} connections"
            );
            self.graph.cx.report(Diagnostic::error(Code::TooLarge, message).at(link.span));
        }
        self.parts <= MAX_PARTS
    }

    /// Notes that a relationship's FlowFiles come to a port.
    fn reach(&mut self, port: usize, step: usize, relationship: Option<usize>) {
        let Some(relationship) = relationship else { return };
        let port = &mut self.graph.ports[port];
        port.fed_by.push((step, relationship));
        let unconnected = self.graph.steps[step].spec().map(|spec| spec.unconnected(relationship));
        if port.is_dropped {
            self.at_drops.push((step, relationship));
        } else if let Some(finding) =
            port.loose.take_if(|_| unconnected != Some(Unconnected::DeadLetter))
        {
            let note =
                "only `failure` and `invalid` become dead letters, and this output gets more";
            self.graph.cx.report(finding.note(note));
        }
    }

    fn wire(&mut self, from: usize, end: (usize, Option<usize>), path: &[&'g Link<'a>]) {
        let (to, input) = end;
        let first = path[0];
        let mut outer_first = path.to_vec();
        outer_first.sort_by_key(|link| (link.written.is_none(), link.depth));
        let span = outer_first[0].span;
        if let Some(earlier) =
            first.relationship.and_then(|it| self.wired.insert((from, it, end), span))
        {
            return self.twice(first, &self.graph.steps[to].label(input), span, earlier);
        }
        let mut types = Vec::new();
        for link in path {
            types.extend(link.stated.clone());
            let End::Port(port) = link.to else { continue };
            self.graph.ports[port].feeds.push(end);
            let fed_at =
                link.written.filter(|_| self.graph.ports[port].is_input).map(|it| it.to.span());
            types.extend(self.links.port_types[port].clone().map(|it| Stated { fed_at, ..it }));
        }
        let number = self.graph.wires.len();
        self.graph.steps[from].outgoing.push(number);
        self.graph.steps[to].incoming.push(number);
        self.graph.wires.push(Wire {
            parts: outer_first.iter().filter_map(|link| link.written).collect(),
            span,
            from,
            relationship: first.relationship,
            from_name: first.from_name.clone(),
            to,
            input,
            types,
        });
        self.refuse_two_settings(number);
    }

    fn twice(&self, first: &Link, to: &str, span: Span, earlier: Span) {
        let message = format!("`{}` is connected to `{to}` twice", first.from_name);
        let finding = Diagnostic::error(Code::DuplicateKey, message).at(span);
        self.graph.cx.report(finding.related(earlier, "also connected here"));
    }

    fn refuse_two_settings(&self, wire: usize) {
        for (key, is_set) in SETTLED_ONCE {
            let mut setters = self.graph.wires[wire].parts.iter().filter(|part| is_set(part));
            let (Some(one), Some(other)) = (setters.next(), setters.next()) else { continue };
            let message = format!("{} has `{key}` twice", self.graph.title(wire));
            let finding = Diagnostic::error(Code::BadUse, message)
                .at(one.span())
                .related(other.span(), format!("this also sets `{key}`"))
                .note("connections that meet at a port are one queue")
                .help("remove one of the two");
            self.graph.cx.report(finding);
        }
    }

    /// A relationship is dropped if it leads to a dropped output, and to no step.
    fn settle_drops(&mut self) {
        let connected: HashSet<_> = self.wired.keys().map(|(step, it, _)| (*step, *it)).collect();
        for (step, relationship) in self.at_drops.iter().filter(|it| !connected.contains(it)) {
            self.graph.steps[*step].dropped[*relationship] = true;
        }
    }

    /// What is unknown at a port is unknown at the steps behind it.
    fn spread_doubt(&mut self) {
        let ports = &mut self.graph.ports;
        let mut waiting: Vec<_> = (0..ports.len()).filter(|it| ports[*it].fed_by_unknown).collect();
        while let Some(port) = waiting.pop() {
            for link in &self.onward[port] {
                match link.to {
                    End::Step(step) | End::Input(step, _) => {
                        self.graph.steps[step].fed_by_unknown = true;
                    }
                    End::Port(next) if ports[next].fed_by_unknown => {}
                    End::Port(next) => {
                        ports[next].fed_by_unknown = true;
                        waiting.push(next);
                    }
                }
            }
        }
    }

    /// Ports that only feed each other give a step no FlowFile, and nothing to know of one.
    fn refuse_rings(&self) {
        let mut unfed =
            self.graph.ports.iter().zip(&self.onward).filter(|(port, _)| port.feeds.is_empty());
        let found = unfed.find_map(|(port, links)| {
            Some((port, links.iter().find(|it| it.to.step().is_some())?))
        });
        // Any other error may be why nothing leads there.
        if let Some((port, link)) = found.filter(|_| self.graph.cx.error_spans().is_empty()) {
            let message = format!("no step leads to the {} `{}`", port.kind(), port.full_name());
            self.graph.cx.report(Diagnostic::error(Code::NoInput, message).at(link.span));
        }
    }
}
