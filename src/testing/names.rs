//! Looks up the keys of `given`, `mock` and `expect`. Each `None` comes after a finding.
//!
//! An instance of a sub-flow is named as a processor is, with its ports for relationships.

use super::places::{Entry, Inlet, Outlet, Port, Probe};
use super::suite::bad_value;
use crate::check::CheckedFlow;
use crate::check::port_steps::{INPUT, OUTPUT};
use crate::flow::read::Context;
use crate::flow::words::{closest, listed, quoted};
use crate::flow::{Code, Diagnostic, Name};
use crate::processor::{Relationship, Role};

pub(super) struct Names<'a> {
    pub flow: &'a CheckedFlow,
    pub cx: &'a Context,
}

/// What stands before the dot of a key, by its number.
enum Owner {
    Processor(usize),
    Instance(usize),
}

impl Names<'_> {
    /// A key of `mock`.
    pub fn caller(&self, key: &Name) -> Option<usize> {
        let processors = self.flow.processors();
        let (message, help) = match self.owner(key, key)? {
            Owner::Processor(number) if processors[number].spec.is_caller => return Some(number),
            Owner::Processor(_) => (
                format!("`{key}` calls nothing outside, so it has no replies to mock"),
                "a test already replaces sources and sinks; to set an output, use `given`".into(),
            ),
            Owner::Instance(_) => {
                let prefix = format!("{key}/");
                let is_inside = |name: &&String| name.starts_with(&prefix);
                let callers = processors.iter().filter(|it| it.spec.is_caller).map(|it| &it.name);
                let callers: Vec<_> = callers.filter(is_inside).collect();
                let help = match callers.is_empty() {
                    true => "to set what the sub-flow emits, name an output under `given`".into(),
                    false => format!("name the step that calls out: {}", listed(callers, "or")),
                };
                (format!("`{key}` is a sub-flow, and only a step has replies to mock"), help)
            }
        };
        self.refuse(key, message, help)
    }

    /// A key of `given`. A name alone means what the processor or the instance emits.
    pub fn entry(&self, key: &Name) -> Option<Entry> {
        let (name, part) = split(key);
        let entry = match self.owner(name, key)? {
            Owner::Processor(number) if self.flow.processors()[number].type_name == OUTPUT => {
                let message = format!("`{name}` is an output, so no FlowFile can enter there");
                return self.refuse(key, message, "name an input, or move this to `expect`".into());
            }
            Owner::Processor(number) => match self.inlet(number, part) {
                Some(inlet) => Entry::Input(inlet),
                None => {
                    Entry::From(self.outlet(number, part.unwrap_or(Relationship::SUCCESS), key)?)
                }
            },
            Owner::Instance(number) => Entry::At(self.port(number, part, false, key)?),
        };
        if entry.connections(self.flow).is_empty() {
            self.cx.report(bad_value(format!("nothing is connected to `{key}`"), key));
            return None;
        }
        Some(entry)
    }

    /// A key of `expect`. A name alone means what the processor or the instance receives.
    pub fn probe(&self, key: &Name) -> Option<Probe> {
        let (name, part) = split(key);
        let number = match self.owner(name, key)? {
            Owner::Processor(number) => number,
            Owner::Instance(number) => return self.port(number, part, true, key).map(Probe::At),
        };
        if let Some(inlet) = self.inlet(number, part) {
            return Some(Probe::Input(inlet));
        }
        let processor = &self.flow.processors()[number];
        match part {
            Some(relationship) => self.outlet(number, relationship, key).map(Probe::From),
            None if processor.type_name == INPUT => {
                let message = format!("`{key}` is an input, and gets only what the test gives it");
                self.refuse(key, message, "name an output, or move this to `given`".into())
            }
            None if processor.spec.role == Role::Source => {
                let message = format!("`{key}` is a source, and receives nothing");
                self.refuse(key, message, format!("for what it emits, write `{key}.success`"))
            }
            None => Some(Probe::Into(number)),
        }
    }

    /// What a failure says that `probe` does with a FlowFile.
    pub fn verb(&self, probe: Probe) -> &'static str {
        let is_input = match probe {
            Probe::From(_) => false,
            Probe::Into(_) | Probe::Input(_) => true,
            Probe::At(at) => self.flow.instances()[at.instance].ports[at.port].is_input,
        };
        if is_input { "received" } else { "emitted" }
    }

    fn owner(&self, name: &str, key: &Name) -> Option<Owner> {
        let processors = self.flow.processors().iter().map(|it| it.name.as_str());
        let instances = self.flow.instances().iter().map(|it| it.name.as_str());
        let missing = format!("the flow has no processor {}", quoted(name));
        let missing = Diagnostic::error(Code::UnknownProcessor, missing).at(key.span());
        let number = self.find(name, processors.chain(instances), missing)?;
        Some(match number.checked_sub(self.flow.processors().len()) {
            None => Owner::Processor(number),
            Some(number) => Owner::Instance(number),
        })
    }

    fn inlet(&self, processor: usize, part: Option<&str>) -> Option<Inlet> {
        Some(Inlet { processor, input: self.flow.processors()[processor].spec.input_named(part?)? })
    }

    fn outlet(&self, processor: usize, relationship: &str, key: &Name) -> Option<Outlet> {
        let owner = &self.flow.processors()[processor];
        let kind =
            if owner.named_inputs.is_empty() { "relationship" } else { "relationship or input" };
        let missing = format!("`{}` has no {kind} {}", owner.name, quoted(relationship));
        let missing = Diagnostic::error(Code::UnknownRelationship, missing).at(key.span());
        let names = owner.spec.relationships.iter().map(|it| it.name.as_str());
        let names = names.chain(owner.spec.named_inputs.iter().map(|it| it.name));
        Some(Outlet { processor, relationship: self.find(relationship, names, missing)? })
    }

    /// The port that is `named`. Without a name, the input or the output that a connection would mean.
    fn port(
        &self,
        instance: usize,
        named: Option<&str>,
        is_input: bool,
        key: &Name,
    ) -> Option<Port> {
        let owner = &self.flow.instances()[instance];
        let names = owner.ports.iter().map(|it| it.name.as_str());
        if let Some(name) = named {
            let missing = format!("`{}` has no input or output {}", owner.name, quoted(name));
            let missing = Diagnostic::error(Code::UnknownPort, missing).at(key.span());
            return Some(Port { instance, port: self.find(name, names, missing)? });
        }
        let mut ports: Vec<_> = (0..owner.ports.len()).collect();
        ports.retain(|port| owner.ports[*port].is_input == is_input);
        let success = ports.iter().find(|port| owner.ports[**port].name == Relationship::SUCCESS);
        let only = ports.first().filter(|_| ports.len() == 1);
        if let Some(&port) = only.or(success) {
            return Some(Port { instance, port });
        }
        let kind = if is_input { "input" } else { "output" };
        let count = if ports.is_empty() { "no" } else { "more than one" };
        let help = match owner.ports.is_empty() {
            true => format!("name one of its steps, as `{key}/STEP`"),
            false => format!("write {}", listed(names.map(|name| format!("{key}.{name}")), "or")),
        };
        self.refuse(key, format!("`{key}` has {count} {kind}"), help)
    }

    fn find<'n>(
        &self,
        name: &str,
        names: impl Iterator<Item = &'n str> + Clone,
        missing: Diagnostic,
    ) -> Option<usize> {
        let found = names.clone().position(|it| it == name);
        if found.is_none() && !self.cx.is_full() {
            let help = format!("use {}", listed(names.clone(), "or"));
            self.cx.report(missing.help(help).suggest(closest(name, names)));
        }
        found
    }

    fn refuse<T>(&self, key: &Name, message: String, help: String) -> Option<T> {
        self.cx.report(bad_value(message, key).help(help));
        None
    }
}

/// What stands before the first dot, and what stands after it.
fn split(key: &str) -> (&str, Option<&str>) {
    key.split_once('.').map_or((key, None), |(name, part)| (name, Some(part)))
}
