//! `drop`, and the ends that are neither connected nor dropped.

use super::{End, Wiring};
use crate::check::scopes::Member;
use crate::flow::{Code, Diagnostic, Name, Span};
use crate::processor::{Relationship, Unconnected, input_label};

impl Wiring<'_, '_> {
    pub(super) fn loose_ends(&mut self) {
        for (name, &member) in &self.scope.members {
            match member {
                Member::Step(step) => {
                    self.drops_of_step(step);
                    self.ends_of_step(name, step);
                }
                Member::Instance(scope) => {
                    self.drops_of_instance(scope);
                    self.ends_of_instance(scope);
                }
                Member::Port(port) => self.ends_of_own_port(port),
                Member::Unread(_) => {}
            }
        }
    }

    fn drops_of_step(&mut self, step: usize) {
        let written = self.graph.steps[step].written;
        for name in written.drop.iter().filter(|name| name.sure().is_some()) {
            let Some(relationship) = self.relationship(step, name, name.span()) else { continue };
            self.graph.steps[step].dropped[relationship] = true;
            self.refuse_if_used(
                (End::Step(step), Some(relationship)),
                self.graph.steps[step].name,
                name,
            );
        }
    }

    fn drops_of_instance(&mut self, scope: usize) {
        let Some((instance, used)) = self.scopes[scope].used else { return };
        for name in used.drop.iter().filter(|name| name.sure().is_some()) {
            let Some(port) = self.port_of(scope, false, Some((name, name.span())), name.span())
            else {
                self.excused.insert(Member::Instance(scope));
                continue;
            };
            self.graph.ports[port].is_dropped = true;
            self.refuse_if_used((End::Port(port), None), instance, name);
        }
    }

    fn refuse_if_used(&self, start: (End, Option<usize>), owner: &Name, dropped: &Name) {
        if let Some(connected) = self.used.get(&start) {
            let message = format!("`{owner}.{dropped}` is both dropped and connected");
            let finding = Diagnostic::error(Code::BadValue, message).at(dropped.span());
            self.cx.report(finding.related(*connected, "connected here"));
        }
    }

    /// `name` is the step's within this scope.
    fn ends_of_step(&self, name: &str, index: usize) {
        let step = &self.graph.steps[index];
        let Some(spec) = step.spec() else { return };
        let inlets = self.inlets(Member::Step(index));
        let unfed = inlets.iter().filter(|end| !step.is_source() && !self.fed.contains(end));
        let is_unfed = unfed.clone().count() == inlets.len();
        // The finding for one input is enough for a processor that has no connection at all.
        let reported = if is_unfed { 1 } else { inlets.len() };
        for (_, input) in unfed.take(reported).filter_map(|end| end.step()) {
            let name = input_label(name, spec.input_name(input));
            self.report_unfed(&step.label(input), &name, "the processor", step.name.span());
        }
        let is_used = |number| self.used.contains_key(&(End::Step(index), Some(number)));
        // A processor that is not wired in at all is one mistake.
        let is_apart = is_unfed && !(0..spec.relationships.len()).any(is_used);
        if is_apart
            || self.excused.contains(&Member::Step(index))
            || self.lost_from
            || step.is_misread
        {
            return;
        }
        for (number, relationship) in spec.relationships.iter().enumerate() {
            let is_handled = step.dropped[number] || is_used(number);
            if !is_handled && spec.unconnected(number) == Unconnected::Refused {
                let loose = &relationship.name;
                self.cx.report(
                    leads_nowhere(step.name, name, loose).at(loose.span().or(step.name.span())),
                );
            }
        }
    }

    fn ends_of_instance(&mut self, scope: usize) {
        let Some((instance, used)) = self.scopes[scope].used else { return };
        let is_used = |port: &usize| self.used.contains_key(&(End::Port(*port), None));
        let is_unfed = |port: &usize| !self.fed.contains(&End::Port(*port));
        let unfed: Vec<_> = self.ports(scope, true).filter(is_unfed).collect();
        let loose: Vec<_> = self.ports(scope, false).filter(|port| !is_used(port)).collect();
        let is_apart =
            !unfed.is_empty() && unfed.len() + loose.len() == self.scopes[scope].ports.len();
        for (place, port) in unfed.into_iter().enumerate() {
            self.graph.ports[port].fed_by_unknown = true;
            if !is_apart || place == 0 {
                let port = &self.graph.ports[port];
                let name = format!("{instance}.{}", port.name);
                self.report_unfed(&port.full_name(), &name, "the instance", instance.span());
            }
        }
        let is_excused = self.excused.contains(&Member::Instance(scope)) || used.sure().is_none();
        if is_apart || is_excused || self.lost_from {
            return;
        }
        for port in loose {
            let port = &mut self.graph.ports[port];
            let finding = leads_nowhere(port.instance, instance, port.name).at(instance.span());
            let finding = finding.related(port.name.span(), "the output is declared here");
            if [Relationship::FAILURE, Relationship::INVALID].contains(&port.name.as_str()) {
                port.loose = Some(finding);
            } else if !port.is_dropped {
                self.cx.report(finding);
            }
        }
    }

    fn ends_of_own_port(&mut self, number: usize) {
        let port = &self.graph.ports[number];
        let name = port.name;
        if !port.is_input && !self.fed.contains(&End::Port(number)) {
            self.report_unfed(name, name, "the output", name.span());
            self.graph.ports[number].fed_by_unknown = true;
        } else if port.is_input
            && !self.used.contains_key(&(End::Port(number), None))
            && !self.excused.contains(&Member::Port(number))
            && !self.lost_from
        {
            let message = format!("the input `{name}` leads nowhere");
            let help = format!("add a connection with `from: {name}`, or remove the input");
            let finding = Diagnostic::error(Code::UnconnectedRelationship, message);
            self.cx.report(finding.at(name.span()).help(help));
        }
    }

    fn report_unfed(&self, full_name: &str, name: &str, what: &str, at: Span) {
        if !self.lost_to {
            let finding =
                Diagnostic::error(Code::NoInput, format!("nothing is connected to `{full_name}`"));
            let help = format!("add a connection with `to: {name}`, or remove {what}");
            self.cx.report(finding.at(at).help(help));
        }
    }
}

/// `name` is what the file that can mend it calls the step or the instance.
fn leads_nowhere(full_name: &str, name: &str, loose: &str) -> Diagnostic {
    let from = match loose {
        Relationship::SUCCESS => name.to_string(),
        _ => format!("{name}.{loose}"),
    };
    let message = format!("`{full_name}.{loose}` leads nowhere");
    let help =
        format!("add a connection with `from: {from}`, or give `{name}` a `drop: [{loose}]`");
    Diagnostic::error(Code::UnconnectedRelationship, message).help(help)
}
