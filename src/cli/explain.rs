//! `flowfile explain`.

use std::path::PathBuf;

use indexmap::IndexSet;

use super::flows::{self, Parameters};
use super::{Exit, Usage};
use crate::check::{
    CheckedConnection, CheckedFlow, CheckedInput, CheckedInstance, CheckedProcessor, Fact, Facts,
};
use crate::control::unknown;
use crate::diagram::groups::is_inside;
use crate::diagram::port_of;
use crate::flow::words::{columns, listed, quoted, without_controls};
use crate::processor::{NamedInput, Registry, Requirement, Role, Unconnected};

/// Show the attributes and content on each connection, and which processor set each attribute
///
/// A `?` after a type marks an attribute that may be absent.
#[derive(clap::Args)]
pub(super) struct Args {
    /// A flow file
    flow: PathBuf,
    /// Show only this processor, or this instance of a sub-flow. A step in one is named INSTANCE/STEP
    processor: Option<String>,
    #[command(flatten)]
    parameters: Parameters,
}

pub(super) fn run(args: Args, registry: &Registry) -> anyhow::Result<Exit> {
    flows::inspect(args.flow, &args.parameters, registry, |flow| {
        let sections: Vec<_> = match &args.processor {
            None => flow.connections().iter().map(|it| connection(flow, it)).collect(),
            Some(name) => named(flow, name)?,
        };
        Ok(sections.join("\n"))
    })
}

fn named(flow: &CheckedFlow, name: &str) -> Result<Vec<String>, Usage> {
    if let Some(index) = flow.processors().iter().position(|it| it.name == name) {
        return Ok(processor(flow, index));
    } else if let Some(found) = flow.instances().iter().find(|it| it.name == name) {
        return Ok(instance(flow, found));
    }
    let hint = match flow.instances().iter().rfind(|it| is_inside(name, &it.name)) {
        Some(outer) => {
            format!("`{}` has {}", outer.name, listed(members(flow, Some(outer)), "and"))
        }
        None => format!("this flow has {}", listed(members(flow, None), "and")),
    };
    let steps = flow.processors().iter().map(|it| it.name.as_str());
    let known = steps.chain(flow.instances().iter().map(|it| it.name.as_str()));
    Err(Usage(unknown("processor", name, known, &hint)))
}

/// The steps and the instances directly inside `outer`, or at the top of the flow, in their order.
fn members<'a>(flow: &'a CheckedFlow, outer: Option<&CheckedInstance>) -> IndexSet<&'a str> {
    let steps = flow.processors().iter().map(|it| it.name.as_str());
    let inside = steps.filter(|step| outer.is_none_or(|outer| is_inside(step, &outer.name)));
    let start = outer.map_or(0, |outer| outer.name.len() + 1);
    inside.map(|step| step[start..].find('/').map_or(step, |end| &step[..start + end])).collect()
}

/// What enters an instance, what passes between its members, and what leaves it.
fn instance(flow: &CheckedFlow, instance: &CheckedInstance) -> Vec<String> {
    let members = members(flow, Some(instance));
    let ports = |is_input| {
        let ports = instance.ports.iter().filter(|port| port.is_input == is_input);
        ports.map(|port| port.name.as_str()).collect::<Vec<_>>().join(", ")
    };
    let rows = [
        ("description", one_line(instance.description.as_deref())),
        ("file", instance.file.to_string_lossy().into()),
        ("inputs", ports(true)),
        ("outputs", ports(false)),
        ("steps", Vec::from_iter(members.iter().copied()).join(", ")),
    ];
    let kind = format!("an instance of the sub-flow {}", instance.sub_flow);
    let member_of = |step: usize| {
        let name = &flow.processors()[step].name;
        members.iter().position(|it| it == name || is_inside(name, it))
    };
    let is_step = |step: usize| members.contains(flow.processors()[step].name.as_str());
    let [mut entering, mut within, mut leaving] = [const { Vec::new() }; 3];
    for it in flow.connections() {
        let input = port_of(flow, instance, it, true);
        let output = port_of(flow, instance, it, false);
        let at_port = |kind: &str, port: &str| {
            format!("{kind} {}.{port}: {}", instance.name, connection(flow, it))
        };
        entering.extend(input.map(|port| at_port("input", port)));
        leaving.extend(output.map(|port| at_port("output", port)));
        if let (None, Some(from), Some(to)) = (output, member_of(it.from), member_of(it.to))
            && (from != to || is_step(it.from))
        {
            within.push(connection(flow, it));
        }
    }
    for port in instance.ports.iter().filter(|port| !port.is_input && port.feeds.is_empty()) {
        for &(step, relationship) in &port.fed_by {
            let section = unconnected(flow, &flow.processors()[step], relationship);
            leaving.push(format!("output {}.{}: {section}", instance.name, port.name));
        }
    }
    [vec![card(&instance.name, &kind, rows)], entering, within, leaving].concat()
}

/// `PROCESSOR.RELATIONSHIP`.
fn start(flow: &CheckedFlow, connection: &CheckedConnection) -> String {
    let from = &flow.processors()[connection.from];
    format!("{}.{}", from.name, from.spec.relationships[connection.relationship].name)
}

fn connection(flow: &CheckedFlow, connection: &CheckedConnection) -> String {
    let to = flow.processors()[connection.to].label(connection.input);
    let mut heading = start(flow, connection) + " -> " + &to;
    heading.extend(connection.type_name.iter().map(|name| format!(" (type {name})")));
    heading.extend(connection.via.iter().map(|service| format!(" via {service}")));
    heading.extend(connection.by.iter().map(|by| format!(" by [{}]", by.join(", "))));
    section(flow, &heading, &connection.facts)
}

fn processor(flow: &CheckedFlow, index: usize) -> Vec<String> {
    let step = &flow.processors()[index];
    let mut sections = vec![summary(step)];
    for input in step.spec.input_numbers().into_iter().filter(|_| step.spec.role != Role::Source) {
        let incoming = flow.connections().iter().filter(|it| (it.to, it.input) == (index, input));
        let starts: Vec<_> = incoming.map(|it| start(flow, it)).collect();
        let heading = format!("{} -> {}", starts.join(", "), step.label(input));
        sections.push(section(flow, &heading, step.facts_at(input)));
    }
    // In a sub-flow that is shown alone, what follows an output is up to the flow that uses it.
    if step.type_name == "Output" {
        return sections;
    }
    for number in 0..step.spec.relationships.len() {
        let is_outgoing = |it: &&CheckedConnection| it.from == index && it.relationship == number;
        let outgoing: Vec<_> = flow.connections().iter().filter(is_outgoing).collect();
        sections.extend(outgoing.iter().map(|it| connection(flow, it)));
        if outgoing.is_empty() {
            sections.push(unconnected(flow, step, number));
        }
    }
    sections
}

/// The relationship `number` of `step`, which leads to no other step.
fn unconnected(flow: &CheckedFlow, step: &CheckedProcessor, number: usize) -> String {
    let end = match step.spec.unconnected(number) {
        _ if step.dropped[number] => "dropped",
        Unconnected::Dropped => "dropped",
        Unconnected::DeadLetter => "kept as dead letters",
        Unconnected::Refused => "not connected",
    };
    let heading = format!("{}.{} ({end})", step.name, step.spec.relationships[number].name);
    section(flow, &heading, &step.outputs[number])
}

fn summary(step: &CheckedProcessor) -> String {
    let typed = |all: &[Requirement]| {
        let one = |it: &Requirement| {
            format!("{}: {}{}", it.name, it.ty, if it.optional { "?" } else { "" })
        };
        all.iter().map(one).collect::<Vec<_>>().join(", ")
    };
    let input = |(declared, checked): (&NamedInput, &CheckedInput)| {
        let takes = declared.takes.map(|content| format!("takes {content}"));
        let requires = Some(typed(&checked.requires)).filter(|it| !it.is_empty());
        let needs =
            Vec::from_iter(takes.into_iter().chain(requires.map(|it| format!("requires {it}"))));
        match needs.is_empty() {
            true => declared.name.to_owned(),
            false => format!("{} ({})", declared.name, needs.join("; ")),
        }
    };
    let inputs = step.spec.named_inputs.iter().zip(&step.named_inputs).map(input);
    let rows = [
        ("description", one_line(step.description.as_deref())),
        ("lease", step.lease.clone().unwrap_or_default()),
        ("inputs", Vec::from_iter(inputs).join(", ")),
        ("takes", step.spec.takes.map(|content| content.to_string()).unwrap_or_default()),
        ("requires", typed(&step.requires)),
        ("provides", typed(&step.provides)),
    ];
    card(&step.name, step.type_name, rows)
}

fn one_line(description: Option<&str>) -> String {
    description.unwrap_or_default().trim().replace('\n', " ")
}

/// A heading, and those of `rows` that have any text.
fn card<const N: usize>(name: &str, kind: &str, rows: [(&str, String); N]) -> String {
    let rows = rows.into_iter().filter(|(_, text)| !text.is_empty());
    let rows: Vec<_> = rows.map(|(key, text)| [key.into(), text]).collect();
    format!("{name}: {kind}\n{}", columns("  ", &rows))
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
