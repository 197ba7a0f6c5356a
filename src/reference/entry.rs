//! All that the reference says of one type of processor or service.

use std::sync::Arc;

use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};

use super::properties::{self, Property};
use super::unwrapped;
use crate::flow::definition::EntryKind;
use crate::flow::words::listed;
use crate::flow::{Definition, Options, Source};
use crate::processor::{
    Effect, Gives, NamedInput, ProcessorType, Registry, Role, ServiceType, Spec, Start, Unconnected,
};

pub(crate) struct Entry {
    pub name: &'static str,
    pub description: String,
    pub properties: Vec<Property>,
    /// A processor of this type, in YAML.
    pub example: String,
    /// A sentence on what the example takes.
    pub input: String,
    /// Those of the example. They can depend on the properties.
    pub relationships: Vec<RelationshipEntry>,
}

/// A relationship, and what is true of its FlowFiles.
pub(crate) struct RelationshipEntry {
    pub name: String,
    pub what: String,
}

impl Entry {
    /// The processors of `registry`, and then its services.
    pub fn all(registry: &Registry) -> impl Iterator<Item = Self> {
        registry.types().map(Self::of).chain(registry.services().map(Self::of_service))
    }

    pub fn of(kind: &ProcessorType) -> Self {
        let spec = example_spec(kind);
        let entries = |spec: &Spec| {
            (0..spec.relationships.len()).map(|it| relationship_entry(spec, it)).collect()
        };
        Self {
            input: spec.as_ref().map(input).unwrap_or_default(),
            relationships: spec.as_ref().map(entries).unwrap_or_default(),
            ..Self::new(kind.name, kind.schema, kind.example)
        }
    }

    pub fn of_service(kind: &ServiceType) -> Self {
        let input = "It is a service: declare it under `services`.".into();
        Self { input, ..Self::new(kind.name, kind.schema, kind.example) }
    }

    fn new(name: &'static str, schema: fn(&mut SchemaGenerator) -> Schema, typical: &str) -> Self {
        let settings = SchemaSettings::draft07().with(|it| it.inline_subschemas = true);
        let schema = schema(&mut settings.into_generator()).to_value();
        Self {
            name,
            description: unwrapped(schema["description"].as_str().unwrap_or_default()),
            properties: properties::of(&schema, ""),
            example: example(name, typical),
            input: String::new(),
            relationships: Vec::new(),
        }
    }

    /// The first paragraph of the description.
    pub fn summary(&self) -> &str {
        self.description.lines().next().unwrap_or_default()
    }
}

fn example(name: &str, properties: &str) -> String {
    match properties.trim() {
        "" => format!("type: {name}\n"),
        properties => format!("type: {name}\nproperties:\n{}", indented(properties, "  ")),
    }
}

fn indented(text: &str, indent: &str) -> String {
    text.lines().map(|line| format!("{indent}{line}\n")).collect()
}

/// The start of a flow that has the example as its processor `step`.
fn example_flow(kind: &ProcessorType) -> String {
    let step = indented(&example(kind.name, kind.example), "    ");
    format!("version: 1\nname: example\nprocessors:\n  step:\n{step}")
}

fn example_spec(kind: &ProcessorType) -> Option<Spec> {
    let source = Arc::new(Source::new("example.yaml", &example_flow(kind)));
    let definition = Definition::read(&source, &Options::default()).ok()?;
    let (name, entry) = definition.flow.processors.first()?;
    let EntryKind::Processor(written) = &entry.kind else { return None };
    Some((kind.read)(&definition.properties(name, written))?.spec())
}

fn input(spec: &Spec) -> String {
    if !spec.named_inputs.is_empty() {
        let one = |it: &NamedInput| match it.takes.or(spec.takes) {
            Some(content) => format!("`{}` takes `{content}` content", it.name),
            None => format!("`{}` takes any content", it.name),
        };
        let all = Vec::from_iter(spec.named_inputs.iter().map(one)).join(", and ");
        return format!(
            "A connection names one of its inputs, as `PROCESSOR.INPUT`. With these properties, {all}."
        );
    }
    match (spec.role, spec.takes) {
        (Role::Source, _) => "It is a source, and takes no input.".into(),
        (Role::Hold, _) => "It has no relationships.".into(),
        (_, Some(content)) => format!("With these properties, it takes `{content}` content."),
        (_, None) => "With these properties, it takes any content.".into(),
    }
}

fn relationship_entry(spec: &Spec, index: usize) -> RelationshipEntry {
    let relationship = &spec.relationships[index];
    let mut sentences = Vec::new();
    if let Some(input) = spec.input_name(relationship.input) {
        sentences.push(format!("Comes from the input `{input}`."));
    }
    if relationship.held.is_some() {
        sentences.push("The script may set, change or delete attributes.".into());
    }
    if let Start::New = relationship.start {
        sentences.push("Makes new FlowFiles, without the attributes of the input.".into());
    }
    if let Start::Merged(_) = relationship.start {
        sentences.push("Keeps the attributes that are equal in all the merged FlowFiles.".into());
    }
    let set = relationship.effects.iter().filter_map(|effect| match effect {
        Effect::Set(name, ty) => Some(format!("{name}: {ty}")),
        Effect::MaySet(name, ty) => Some(format!("{name}: {ty}?")),
        Effect::Compute(name, _) => Some(name.to_string()),
        Effect::Remove(_) | Effect::Prove(_) => None,
    });
    let removed = relationship.effects.iter().filter(|it| matches!(it, Effect::Remove(_)));
    let removed = removed.map(|effect| effect.attribute().to_owned());
    for (verb, names) in [("Sets", set.collect::<Vec<_>>()), ("Deletes", removed.collect())] {
        if !names.is_empty() {
            sentences.push(format!("{verb} {}.", listed(&names, "and")));
        }
    }
    match relationship.gives {
        Gives::Content(content) => sentences.push(format!("The content is `{content}`.")),
        Gives::Unknown if spec.role != Role::Source => {
            sentences.push("The content is new, of unknown type.".into())
        }
        Gives::Derived(_) => {
            sentences.push("The content type depends on the input's content type.".into())
        }
        Gives::Same | Gives::Unknown => {}
    }
    sentences.push(match spec.unconnected(index) {
        Unconnected::DeadLetter => "Kept as dead letters unless connected.".into(),
        Unconnected::Dropped => "Dropped unless connected.".into(),
        Unconnected::Refused => "Must be connected or dropped.".into(),
    });
    RelationshipEntry { name: relationship.name.to_string(), what: sentences.join(" ") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::builtin::registry;
    use crate::check::check;
    use crate::flow::Mode;

    #[test]
    fn each_example_validates_without_a_finding() {
        let registry = registry();
        for kind in registry.types() {
            let spec = example_spec(kind).unwrap_or_else(|| panic!("{}: unreadable", kind.name));
            let names: Vec<_> = spec.relationships.iter().map(|it| it.name.as_str()).collect();
            let answers = spec.replies == crate::processor::Replies::Answers;
            // A request whose FlowFile is dropped would get no answer.
            let dropped = if answers { String::new() } else { names.join(", ") };
            let mut flow = example_flow(kind) + &format!("    drop: [{dropped}]\n");
            if answers {
                flow += "  listen: {type: ListenHTTP, properties: {address: 80, reply: true}}\n";
                flow += "connections: [{from: listen, to: step}]\n";
            } else if spec.role != Role::Source {
                flow += "  read: {type: GetFile, properties: {directory: in}}\n";
                flow += "connections:\n";
                for input in spec.input_numbers() {
                    let to = crate::processor::input_label("step", spec.input_name(input));
                    flow += &format!("  - {{from: read, to: {to}}}\n");
                }
            }
            flow += &service_of(kind, &registry).unwrap_or_default();
            flow += &secrets_of(&flow);
            let options = Options::new(Mode::Validate);
            let report = check(Source::new(kind.name, &flow), &options, &registry);
            assert!(report.diagnostics().is_empty(), "{}", report.render(false));
        }
    }

    /// The `services` that the example of `kind` needs.
    fn service_of(kind: &ProcessorType, registry: &Registry) -> Option<String> {
        let name = kind.example.lines().find_map(|line| line.strip_prefix("service: "))?;
        let property = Entry::of(kind).properties.into_iter().find(|it| it.name == "service")?;
        let service = Entry::of_service(registry.service(property.kind.strip_suffix(" service")?)?);
        Some(format!("services:\n  {name}:\n{}", indented(&service.example, "    ")))
    }

    /// Examples use parameters only for secrets.
    fn secrets_of(flow: &str) -> String {
        let names = flow.split("#{").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        let names = names.collect::<std::collections::BTreeSet<_>>();
        let declared = names.iter().map(|name| format!("{name}: {{type: secret}}"));
        format!("parameters: {{{}}}\n", declared.collect::<Vec<_>>().join(", "))
    }

    #[test]
    fn each_type_and_property_has_a_description() {
        for entry in Entry::all(&registry()) {
            assert!(entry.summary().ends_with('.'), "{}", entry.name);
            for property in entry.properties {
                assert!(property.meaning.len() > 1, "{}.{}", entry.name, property.name);
            }
        }
    }
}
