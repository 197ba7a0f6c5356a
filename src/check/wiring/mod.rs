//! Resolves the connections of a flow, and of each instance, within their own file.

mod loose_ends;
mod names;

use foldhash::{HashMap, HashSet};

use super::graph::{Graph, Stated};
use super::scopes::{Member, Scope};
use crate::flow::definition::Connection;
use crate::flow::read::Context;
use crate::flow::settings::WordOr;
use crate::flow::types::ContractRef;
use crate::flow::words::quoted;
use crate::flow::{Code, Diagnostic, Span, Spanned};
use crate::model::ContentType;

/// What a connection starts or ends at.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum End {
    Step(usize),
    /// A step and the number of one of its named inputs. No connection starts here.
    Input(usize, usize),
    Port(usize),
}

impl End {
    /// Its step, and its named input.
    pub fn step(self) -> Option<(usize, Option<usize>)> {
        match self {
            Self::Step(step) => Some((step, None)),
            Self::Input(step, input) => Some((step, Some(input))),
            Self::Port(_) => None,
        }
    }
}

/// One connection, with its names resolved.
pub(super) struct Link<'a> {
    /// `None` if the flow only implies it.
    pub written: Option<&'a Spanned<Connection>>,
    pub span: Span,
    /// How many instances are around it.
    pub depth: usize,
    pub from: End,
    /// `None` for a port, and if it is not known which of a step's relationships is meant.
    pub relationship: Option<usize>,
    /// What a message calls its start.
    pub from_name: String,
    pub to: End,
    pub stated: Option<Stated<'a>>,
}

pub(super) struct Links<'a> {
    pub all: Vec<Link<'a>>,
    /// The type of each port, if it could be resolved.
    pub port_types: Vec<Option<Stated<'a>>>,
}

pub(super) fn connect<'a>(graph: &mut Graph<'a>, scopes: &[Scope<'a>]) -> Links<'a> {
    let relationships = graph.steps.iter().enumerate().flat_map(|(step, it)| {
        let all = it.relationships().iter().enumerate();
        all.map(move |(index, relationship)| ((step, relationship.name.to_string()), index))
    });
    let relationships = relationships.collect();
    let mut links = Links { all: Vec::new(), port_types: Vec::new() };
    for scope in scopes {
        let definition = scope.definition;
        // Connections that were not understood at all could lead anywhere.
        let lost = !definition.sure && definition.flow.connections.is_empty();
        let mut wiring = Wiring {
            cx: &definition.root.cx,
            scope,
            scopes,
            graph,
            relationships: &relationships,
            links: &mut links,
            used: HashMap::default(),
            fed: HashSet::default(),
            excused: HashSet::default(),
            lost_from: lost,
            lost_to: lost,
        };
        wiring.own_ports();
        if !definition.flow.processors.is_empty() {
            definition.flow.connections.iter().for_each(|connection| wiring.add(connection));
            wiring.add_on_failure();
        }
        wiring.loose_ends();
    }
    links
}

/// The connections of one scope.
struct Wiring<'a, 'g> {
    cx: &'a Context,
    scope: &'g Scope<'a>,
    scopes: &'g [Scope<'a>],
    graph: &'g mut Graph<'a>,
    /// The number of each step's relationships, by name.
    relationships: &'g HashMap<(usize, String), usize>,
    links: &'g mut Links<'a>,
    /// Where each relationship and each port is first connected from.
    used: HashMap<(End, Option<usize>), Span>,
    /// What is connected to, or probably meant to be.
    fed: HashSet<End>,
    /// What a mistake was probably meant to connect from.
    excused: HashSet<Member>,
    /// Whether some connection's start, or its end, could be anything.
    lost_from: bool,
    lost_to: bool,
}

impl<'a> Wiring<'a, '_> {
    /// Resolves their types. In a sub-flow that is checked alone, links each to the step that stands for it.
    fn own_ports(&mut self) {
        for number in self.scope.ports.clone() {
            let port = &self.graph.ports[number];
            let title = format!("the {} `{}`", port.kind(), port.full_name());
            self.links.port_types.push(self.stated(&port.ty.0, port.ty.span(), title));
            if self.scope.used.is_some() {
                continue;
            }
            let step = self.graph.steps.iter().position(|step| std::ptr::eq(step.name, port.name));
            let Some(step) = step.map(End::Step) else { continue };
            let (from, to) =
                if port.is_input { (step, End::Port(number)) } else { (End::Port(number), step) };
            self.links.all.push(Link {
                written: None,
                span: port.name.span(),
                depth: 0,
                from,
                relationship: port.is_input.then_some(0),
                from_name: port.name.to_string(),
                to,
                stated: None,
            });
        }
    }

    fn add(&mut self, written: &'a Spanned<Connection>) {
        let prefix = &self.cx.prefix;
        let from_name = format!("{prefix}{}", written.from);
        let title = || format!("the connection from `{from_name}` to `{prefix}{}`", written.to);
        let stated = written.contract.as_ref().and_then(|it| self.stated(it, it.span(), title()));
        self.zeros(written);
        let from = self.start(&written.from);
        if let Some(start) = from {
            self.used.entry(start).or_insert(written.from.span());
        }
        let Some(to) = self.end(&written.to) else { return };
        let Some((from, relationship)) = from else { return self.feed_from_unknown(to) };
        self.fed.insert(to);
        self.links.all.push(Link {
            written: Some(written),
            span: written.span(),
            depth: prefix.matches('/').count(),
            from,
            relationship,
            from_name,
            to,
            stated,
        });
    }

    /// Links the step that `on_failure` stands for to the one that it names.
    fn add_on_failure(&mut self) {
        let Some(on_failure) = &self.scope.definition.flow.on_failure else { return };
        let span = on_failure.to.span();
        let from = self.scope.on_failure.map(End::Step);
        self.used.extend(from.map(|from| ((from, Some(0)), span)));
        let Some(to) = self.end(&on_failure.to) else { return };
        let Some(from) = from else { return self.feed_from_unknown(to) };
        self.fed.insert(to);
        self.links.all.push(Link {
            written: None,
            span,
            depth: 0,
            from,
            relationship: Some(0),
            from_name: on_failure.name.to_string(),
            to,
            stated: None,
        });
    }

    fn feed_from_unknown(&mut self, end: End) {
        self.fed.insert(end);
        match end {
            End::Step(step) | End::Input(step, _) => self.graph.steps[step].fed_by_unknown = true,
            End::Port(port) => self.graph.ports[port].fed_by_unknown = true,
        }
    }

    fn stated(&self, written: &'a ContractRef, span: Span, title: String) -> Option<Stated<'a>> {
        let stated = |contract, name| Stated { contract, name, title, span, fed_at: None };
        let name = match written {
            ContractRef::Inline(contract) => return Some(stated(contract, None)),
            ContractRef::Named(name) => name,
        };
        let types = &self.scope.definition.flow.types;
        if let Some(contract) = types.get(name.sure()?.as_str()) {
            return Some(stated(contract, Some(name)));
        }
        let help = if ContentType::NAMED.iter().any(|(content, _)| *content == name.as_str()) {
            format!("to state the content, write `{{content: {name}}}`")
        } else {
            "declare it under `types`".into()
        };
        let likely = self.cx.likely(name, types.keys().map(|name| name.as_str()));
        let finding =
            Diagnostic::error(Code::UnknownType, format!("there is no type {}", quoted(name)));
        self.cx.report(finding.at(name.span()).help(help).suggest(likely));
        None
    }

    /// In NiFi a zero means no limit. Here it would drop every FlowFile, or let none through.
    fn zeros(&self, written: &Spanned<Connection>) {
        let refuse = |message: &str, help: &str| {
            let finding = Diagnostic::error(Code::BadValue, message).at(written.span());
            self.cx.report(finding.help(help));
        };
        if written.expire_after.is_some_and(|age| age.is_zero()) {
            refuse("`expire_after` must be at least `1ms`", "for no expiry, leave it out");
        }
        if matches!(written.back_pressure, Some(WordOr::Map(limits)) if limits.size.bytes() == 0) {
            let help = "for no limit, write `back_pressure: none`";
            refuse("the `size` of `back_pressure` cannot be 0", help);
        }
    }
}
