//! What a connection's `from` and `to` name. Each `None` comes after a finding.

use super::{End, Wiring};
use crate::check::scopes::Member;
use crate::flow::words::{listed, quoted};
use crate::flow::{Code, Diagnostic, Name, Span};
use crate::processor::Relationship;

/// A name and its place.
type Part<'n> = (&'n str, Span);

impl Wiring<'_, '_> {
    /// The step and relationship, or the port, that `from` names.
    pub(super) fn start(&mut self, from: &Name) -> Option<(End, Option<usize>)> {
        let ((name, span), rest) = self.split(from);
        let member = match self.member(from, (name, span)) {
            Ok(member) => member,
            Err(likely) => {
                self.lost_from |= likely.is_none();
                self.excused.extend(likely);
                return None;
            }
        };
        let start = match member {
            Member::Step(step) | Member::Unread(step) => {
                let (name, span) = rest.unwrap_or((Relationship::SUCCESS, span));
                Some((End::Step(step), self.relationship(step, name, span)))
            }
            Member::Instance(scope) => {
                self.port_of(scope, false, rest, span).map(|port| (End::Port(port), None))
            }
            Member::Port(port) => self.own_port(port, true, from, rest).map(|end| (end, None)),
        };
        if start.is_none() {
            self.excused.insert(member);
            // Whatever was meant in the place of an output is likely to lead nowhere now.
            self.lost_from |= matches!(member, Member::Port(_));
        }
        start
    }

    /// The step, the step's input or the port that `to` names.
    pub(super) fn end(&mut self, to: &Name) -> Option<End> {
        let (head, rest) = self.split(to);
        let has_inputs = |member: &Member| match *member {
            Member::Instance(_) | Member::Unread(_) => true,
            // A step that could not be read may have any.
            Member::Step(step) => {
                self.graph.steps[step].spec().is_none_or(|spec| !spec.named_inputs.is_empty())
            }
            Member::Port(_) => false,
        };
        let (name, rest) = match self.scope.members.get(head.0).is_some_and(|it| !has_inputs(it)) {
            true => ((to.as_str(), to.span()), None),
            false => (head, rest),
        };
        let (end, meant) = match self.member(to, name) {
            Ok(Member::Step(step)) if self.graph.steps[step].is_source() => {
                let message = format!("`{to}` is a source, and takes no input");
                let finding = Diagnostic::error(Code::SourceHasInput, message).at(to.span());
                let kind = self.graph.steps[step].written.kind.span();
                self.cx.report(finding.related(kind, "this makes FlowFiles"));
                (None, None)
            }
            Ok(member @ Member::Step(step)) if !self.graph.steps[step].input_names().is_empty() => {
                (self.input_of(step, rest, name.1), Some(member))
            }
            Ok(Member::Step(step) | Member::Unread(step)) => (Some(End::Step(step)), None),
            Ok(member @ Member::Instance(scope)) => {
                (self.port_of(scope, true, rest, name.1).map(End::Port), Some(member))
            }
            Ok(Member::Port(port)) => (self.own_port(port, false, to, None), None),
            Err(likely) => (None, likely),
        };
        if end.is_none() {
            let meant = meant.map(|member| self.inlets(member)).unwrap_or_default();
            // Whatever it was meant to feed is likely to have no input now.
            self.lost_to |= meant.is_empty();
            meant.into_iter().for_each(|end| self.feed_from_unknown(end));
        }
        end
    }

    /// Where a connection of this scope can end at `member`.
    pub(super) fn inlets(&self, member: Member) -> Vec<End> {
        match member {
            Member::Step(step) | Member::Unread(step) => {
                match self.graph.steps[step].input_names().len() {
                    0 => vec![End::Step(step)],
                    count => (0..count).map(|input| End::Input(step, input)).collect(),
                }
            }
            Member::Port(port) if self.graph.ports[port].is_input => Vec::new(),
            Member::Port(port) => vec![End::Port(port)],
            Member::Instance(scope) => self.ports(scope, true).map(End::Port).collect(),
        }
    }

    /// The inputs, or the outputs, of an instance.
    pub(super) fn ports(&self, scope: usize, is_input: bool) -> impl Iterator<Item = usize> {
        let all = self.scopes[scope].ports.clone();
        all.filter(move |port| self.graph.ports[*port].is_input == is_input)
    }

    /// What stands before the first dot, and what stands after it.
    fn split<'n>(&self, written: &'n Name) -> (Part<'n>, Option<Part<'n>>) {
        let within = |part| self.cx.source.within(written.span(), written, part);
        // A name with a dot has its own finding, and needs no more where it is used.
        let is_whole = self.scope.members.contains_key(written.as_str());
        match written.split_once('.').filter(|_| !is_whole) {
            Some((name, rest)) => {
                ((name, within(0..name.len())), Some((rest, within(name.len() + 1..written.len()))))
            }
            None => ((written, written.span()), None),
        }
    }

    /// The member called `name`, or else the one that was probably meant.
    fn member(&self, written: &Name, (name, span): Part) -> Result<Member, Option<Member>> {
        let members = &self.scope.members;
        written.sure().ok_or(None)?;
        if let Some(member) = members.get(name) {
            return Ok(*member);
        }
        let names = || members.keys().copied();
        let head = name.split(['.', '/']).next().filter(|it| members.contains_key(*it));
        let likely = head.or_else(|| self.cx.likely(name, names()));
        let message = format!("there is no processor {}", quoted(name));
        let help = format!("this flow has {}", listed(names(), "and"));
        let mut finding = Diagnostic::error(Code::UnknownProcessor, message).at(span);
        if head.is_some() && name.contains('/') {
            finding = finding.note("a flow connects only to the inputs and outputs of a sub-flow");
        }
        self.cx.report(finding.help(help).suggest(likely));
        Err(likely.and_then(|likely| members.get(likely).copied()))
    }

    pub(super) fn relationship(&mut self, index: usize, name: &str, span: Span) -> Option<usize> {
        if let Some(found) = self.relationships.get(&(index, name.to_owned())) {
            return Some(*found);
        }
        self.excused.insert(Member::Step(index));
        let step = &self.graph.steps[index];
        if step.is_sure_of_attributes {
            let names = || step.relationships().iter().map(|it| it.name.as_str());
            let help = match names().next() {
                Some(_) => format!("it has {}", listed(names(), "and")),
                None => "this type of processor has no relationships".into(),
            };
            let message = format!("`{}` has no relationship {}", step.name, quoted(name));
            let mut finding =
                Diagnostic::error(Code::UnknownRelationship, message).at(span).help(help);
            if name == Relationship::SUCCESS && self.cx.source.written(span) != name {
                finding = finding.label("a processor's name alone means its `success`");
            }
            self.cx.report(finding.suggest(self.cx.likely(name, names())));
        }
        None
    }

    /// The input or output of an instance that is `named`. With no name, it is the only one, or `success`.
    pub(super) fn port_of(
        &self,
        scope: usize,
        is_input: bool,
        named: Option<Part>,
        instance_span: Span,
    ) -> Option<usize> {
        let name_of = |port: usize| self.graph.ports[port].name.as_str();
        let ports = || self.ports(scope, is_input);
        let wanted = named.map_or(Relationship::SUCCESS, |(name, _)| name);
        let only = ports().next().filter(|_| named.is_none() && ports().count() == 1);
        if let Some(port) = only.or_else(|| ports().find(|port| name_of(*port) == wanted)) {
            return Some(port);
        }
        let (instance, _) = self.scopes[scope].used?;
        let names: Vec<_> = ports().map(name_of).collect();
        self.refuse_port(instance, &names, is_input, named, instance_span);
        None
    }

    /// The input of a step that is `named`.
    fn input_of(&self, index: usize, named: Option<Part>, step_span: Span) -> Option<End> {
        let step = &self.graph.steps[index];
        let names = step.input_names();
        let found = named.and_then(|(name, _)| names.iter().position(|it| *it == name));
        if found.is_none() {
            self.refuse_port(step.name, &names, true, named, step_span);
        }
        found.map(|input| End::Input(index, input))
    }

    /// Reports that what is `named` is not one of the inputs, or outputs, that `owner` has.
    fn refuse_port(
        &self,
        owner: &str,
        names: &[&str],
        is_input: bool,
        named: Option<Part>,
        owner_span: Span,
    ) {
        let kind = if is_input { "input" } else { "output" };
        let (message, help) = match (names.first(), named) {
            (None, _) => (
                format!("`{owner}` has no {kind}"),
                format!("declare one under `{kind}s` in the sub-flow"),
            ),
            (Some(first), None) => (
                format!("`{owner}` has more than one {kind}: {}", listed(names, "and")),
                format!("name one, as in `{owner}.{first}`"),
            ),
            (Some(_), Some((name, _))) => (
                format!("`{owner}` has no {kind} {}", quoted(name)),
                format!("it has {}", listed(names, "and")),
            ),
        };
        // An output stands in the place of a relationship.
        let code = if is_input { Code::UnknownPort } else { Code::UnknownRelationship };
        let finding = Diagnostic::error(code, message).at(named.map_or(owner_span, |it| it.1));
        let likely = named.and_then(|(name, _)| self.cx.likely(name, names.iter().copied()));
        self.cx.report(finding.help(help).suggest(likely));
    }

    /// Within a sub-flow, connections start at its inputs and end at its outputs.
    fn own_port(
        &self,
        port: usize,
        is_start: bool,
        written: &Name,
        rest: Option<Part>,
    ) -> Option<End> {
        let found = &self.graph.ports[port];
        let name = found.name;
        let (code, message) = match (found.is_input, is_start) {
            (true, false) => (
                Code::SourceHasInput,
                format!("`{name}` is an input, so no connection can end at it"),
            ),
            (false, true) => {
                (Code::BadValue, format!("`{name}` is an output, so no connection can start at it"))
            }
            _ if rest.is_some() => (
                Code::UnknownRelationship,
                format!("`{name}` is an input, and has no relationships"),
            ),
            _ => return Some(End::Port(port)),
        };
        let finding = Diagnostic::error(code, message).at(written.span());
        self.cx.report(finding.related(name.span(), "it is declared here"));
        None
    }
}
