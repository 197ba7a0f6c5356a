//! `flowfile explain`.

use std::path::PathBuf;

use super::flows::{self, Parameters};
use super::{Exit, Usage};
use crate::check::{CheckedConnection, CheckedFlow, CheckedProcessor, Fact, Facts};
use crate::control::unknown;
use crate::flow::words::{columns, listed, quoted, without_controls};
use crate::processor::{Registry, Requirement, Role, Unconnected};

/// Show the attributes and content on each connection, and which processor set each attribute
///
/// A `?` after a type marks an attribute that may be absent.
#[derive(clap::Args)]
pub(super) struct Args {
    /// A flow file
    flow: PathBuf,
    /// Show only the input and the outputs of this processor
    processor: Option<String>,
    #[command(flatten)]
    parameters: Parameters,
}

pub(super) fn run(args: Args, registry: &Registry) -> anyhow::Result<Exit> {
    flows::inspect(args.flow, &args.parameters, registry, |flow| {
        let sections: Vec<_> = match &args.processor {
            None => flow.connections().iter().map(|it| connection(flow, it)).collect(),
            Some(name) => processor(flow, find(flow, name)?),
        };
        Ok(sections.join("\n"))
    })
}

fn find(flow: &CheckedFlow, name: &str) -> Result<usize, Usage> {
    let names = || flow.processors().iter().map(|it| it.name.as_str());
    let hint = format!("this flow has {}", listed(names(), "and"));
    names()
        .position(|it| it == name)
        .ok_or_else(|| Usage(unknown("processor", name, names(), &hint)))
}

/// `PROCESSOR.RELATIONSHIP`.
fn start(flow: &CheckedFlow, connection: &CheckedConnection) -> String {
    let from = &flow.processors()[connection.from];
    format!("{}.{}", from.name, from.spec.relationships[connection.relationship].name)
}

fn connection(flow: &CheckedFlow, connection: &CheckedConnection) -> String {
    let mut heading = start(flow, connection) + " -> " + &flow.processors()[connection.to].name;
    heading.extend(connection.type_name.iter().map(|name| format!(" (type {name})")));
    heading.extend(connection.via.iter().map(|service| format!(" via {service}")));
    section(flow, &heading, &connection.facts)
}

fn processor(flow: &CheckedFlow, index: usize) -> Vec<String> {
    let step = &flow.processors()[index];
    let mut sections = vec![summary(step)];
    if step.spec.role != Role::Source {
        let incoming = flow.connections().iter().filter(|it| it.to == index);
        let starts: Vec<_> = incoming.map(|it| start(flow, it)).collect();
        let heading = format!("{} -> {}", starts.join(", "), step.name);
        sections.push(section(flow, &heading, &step.input));
    }
    for (number, relationship) in step.spec.relationships.iter().enumerate() {
        let is_outgoing = |it: &&CheckedConnection| it.from == index && it.relationship == number;
        let outgoing: Vec<_> = flow.connections().iter().filter(is_outgoing).collect();
        sections.extend(outgoing.iter().map(|it| connection(flow, it)));
        if outgoing.is_empty() {
            let end = match step.spec.unconnected(number) {
                _ if step.dropped[number] => "dropped",
                Unconnected::Dropped => "dropped",
                Unconnected::DeadLetter => "kept as dead letters",
                Unconnected::Refused => "not connected",
            };
            let heading = format!("{}.{} ({end})", step.name, relationship.name);
            sections.push(section(flow, &heading, &step.outputs[number]));
        }
    }
    sections
}

fn summary(step: &CheckedProcessor) -> String {
    let typed = |all: &[Requirement]| {
        let one = |it: &Requirement| {
            format!("{}: {}{}", it.name, it.ty, if it.optional { "?" } else { "" })
        };
        all.iter().map(one).collect::<Vec<_>>().join(", ")
    };
    let rows = [
        ("description", step.description.clone().unwrap_or_default().trim().replace('\n', " ")),
        ("lease", step.lease.clone().unwrap_or_default()),
        ("takes", step.spec.takes.map(|content| content.to_string()).unwrap_or_default()),
        ("requires", typed(&step.requires)),
        ("provides", typed(&step.provides)),
    ];
    let rows = rows.into_iter().filter(|(_, text)| !text.is_empty());
    let rows: Vec<_> = rows.map(|(key, text)| [key.into(), text]).collect();
    format!("{}: {}\n{}", step.name, step.type_name, columns("  ", &rows))
}

fn section(flow: &CheckedFlow, heading: &str, facts: &Facts) -> String {
    let contents = facts.content().map(|it| it.map_or("unknown".into(), |it| it.to_string()));
    let contents = contents.collect::<Vec<_>>().join(" or ");
    let row = |(name, fact): (&str, &Fact)| {
        let presence = if fact.always { "always" } else { "maybe" };
        [name.into(), fact.to_string(), presence.into(), origin(flow, fact)]
    };
    let rows: Vec<_> = facts.attributes().map(row).collect();
    let heading = without_controls(heading);
    let fields = fields(facts);
    format!("{heading}\n  content: {contents}\n{fields}{}", columns("  ", &rows))
}

/// A line on the fields of the records, if any are known.
fn fields(facts: &Facts) -> String {
    let known = facts.fields().iter().map(|(name, field)| format!("{name}: {field}"));
    match without_controls(&known.collect::<Vec<_>>().join(", ")) {
        list if list.is_empty() => list,
        list if facts.fields().closed => format!("  fields: {list}\n"),
        list => format!("  fields: {list}, and any others\n"),
    }
}

fn origin(flow: &CheckedFlow, fact: &Fact) -> String {
    let mut setters: Vec<_> =
        fact.set_by().iter().map(|it| &*flow.processors()[*it].name).collect();
    // The checker remembers only this many setters, so there may be more.
    if let Some(last) = setters.get_mut(Fact::MAX_SETTERS - 1) {
        *last = "...";
    }
    let values = fact.fixed_values().map(quoted).collect::<Vec<_>>().join(" or ");
    match (setters.join(", "), values) {
        (setters, _) if setters.is_empty() => "built in".into(),
        (setters, values) if values.is_empty() => format!("set by {setters}"),
        (setters, values) => format!("set by {setters} to {values}"),
    }
}
