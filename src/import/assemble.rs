//! Names the steps of every mapping, and connects them.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::attributes;
use super::canvas::{Canvas, Component, Queue, Role};
use super::document::{Block, Document};
use super::flatten::{Edge, Graph};
use super::mapping::{Mapping, Port};
use super::names::{self, Names};
use super::node_ref::NodeRef;
use super::parameters::Parameters;
use super::syntax::{expression, units};
use super::yaml::{Yaml, map};
use crate::flow::words::listed;

/// These replace NiFi's 0 (no limit) if only one of the two back pressure limits is 0.
const ENDLESS_COUNT: u64 = 1_000_000_000_000;
const ENDLESS_BYTES: u64 = 1 << 50;

/// Builds the flow. The nodes in `refused` are marked, with the given reasons.
pub(super) fn document(
    canvas: &Canvas,
    graph: &Graph,
    refused: &BTreeMap<usize, String>,
) -> Document {
    let parameters = Parameters::new(canvas);
    let mut refused = refused.clone();
    let mappings = loop {
        let of = |index| super::map::of(NodeRef { graph, index }, &parameters, refused.get(&index));
        let mut mappings: Vec<_> = (0..graph.nodes.len()).map(of).collect();
        let lacking = attributes::supply(graph, &mut mappings);
        if lacking.is_empty() {
            break mappings;
        }
        refused.extend(lacking);
    };
    let mut assembly = Assembly::new(graph, &mappings);
    assembly.name_steps(canvas);
    (0..mappings.len()).for_each(|node| assembly.connect(node));
    assembly.finish(canvas, &parameters)
}

struct Assembly<'a> {
    graph: &'a Graph<'a>,
    mappings: &'a [Mapping],
    names: Names,
    /// The name of each step of each node.
    steps: Vec<Vec<String>>,
    /// For each node, the steps that were added for its connections, and further notes.
    added: Vec<(Vec<Block>, Vec<String>)>,
    connections: Vec<Yaml>,
    wired: HashSet<(String, String)>,
    fed: HashSet<String>,
    dropped: HashMap<String, Vec<String>>,
    /// The name of the Hold for relationships that are neither connected nor terminated.
    hold: Option<String>,
}

impl<'a> Assembly<'a> {
    fn new(graph: &'a Graph, mappings: &'a [Mapping]) -> Self {
        Self {
            graph,
            mappings,
            names: Names::default(),
            steps: Vec::new(),
            added: graph.nodes.iter().map(|_| Default::default()).collect(),
            connections: Vec::new(),
            wired: HashSet::default(),
            fed: HashSet::default(),
            dropped: HashMap::default(),
            hold: None,
        }
    }

    /// A name that occurs in several groups gets its group's name as a prefix.
    fn name_steps(&mut self, canvas: &Canvas) {
        let own = |it: &Component| match it.role {
            Role::Funnel => "parked".into(),
            _ => names::short(it.title(), it.kind()),
        };
        let mut groups = HashMap::<_, HashSet<_>>::default();
        for node in &self.graph.nodes {
            groups.entry(own(node.component)).or_default().insert(node.component.group);
        }
        let wanted = |it: &Component| match own(it) {
            name if groups[&name].len() == 1 || it.group == 0 => name,
            name => format!("{}_{name}", names::short(&canvas.groups[it.group].name, "group")),
        };
        let nodes = self.graph.nodes.iter();
        let mains: Vec<_> = nodes.map(|node| self.names.take(&wanted(node.component))).collect();
        for (main, mapping) in mains.iter().zip(self.mappings) {
            let steps = mapping.steps.iter().map(|step| match step.suffix.as_str() {
                "" => main.clone(),
                suffix => self.names.take(&format!("{main}_{}", names::short(suffix, "step"))),
            });
            self.steps.push(steps.collect());
        }
    }

    fn connect(&mut self, node: usize) {
        let graph = self.graph;
        let mapping = &self.mappings[node];
        if graph.nodes[node].component.is_disabled {
            return;
        }
        let mut links: Vec<_> = mapping.links.iter().collect();
        links.sort_by_key(|(_, to)| position(mapping, *to));
        for (from, to) in links {
            self.wire(node, from, self.steps[node][*to].clone(), &Queue::default());
        }
        for (relationship, from) in &mapping.outlets {
            let is_looped = mapping.looped.contains(relationship);
            let mut is_connected = false;
            for edge in graph.leaving(node) {
                if edge.relationship == *relationship && !(is_looped && edge.to == node) {
                    self.follow(from, edge);
                    is_connected = true;
                }
            }
            let makes_dead_letters = ["failure", "invalid"].contains(&from.1.as_str());
            if (NodeRef { graph, index: node }).is_terminated(relationship) {
                self.drop(node, from);
            } else if !is_connected && !makes_dead_letters && !is_dropped_anyway(mapping, from) {
                let hold = self.hold.get_or_insert_with(|| self.names.take("unconnected")).clone();
                let note = format!(
                    "`{relationship}` leads nowhere in NiFi, so its FlowFiles wait in `{hold}`"
                );
                self.added[node].1.push(note);
                self.wire(node, from, hold, &Queue::default());
            }
        }
        mapping.dropped.iter().for_each(|port| self.drop(node, port));
    }

    fn follow(&mut self, from: &Port, edge: &Edge) {
        let target = &self.mappings[edge.to];
        let steps = &self.steps[edge.to];
        let input = target.input.filter(|_| !self.graph.nodes[edge.to].component.is_disabled);
        let to = steps[input.unwrap_or(target.main())].clone();
        let is_fifo = |class: &&String| class.ends_with("FirstInFirstOutPrioritizer");
        let prioritizers = edge.queue.prioritizers.iter().filter(|it| !is_fifo(it)).count();
        if prioritizers > usize::from(!order(&edge.queue).is_empty()) {
            let note = format!(
                "the queue to `{to}` can have only one order, so NiFi's other prioritizers are left out"
            );
            self.added[edge.from].1.push(note);
        }
        self.wire(edge.from, from, to, &edge.queue);
    }

    fn wire(&mut self, node: usize, (step, relationship): &Port, to: String, queue: &Queue) {
        let step = &self.steps[node][*step];
        let mut from =
            if relationship == "success" { step.clone() } else { format!("{step}.{relationship}") };
        if !self.wired.insert((from.clone(), to.clone())) {
            let name = self.names.take(&format!("{step}_copy"));
            let description = format!("Passes a second copy of each FlowFile to `{to}`");
            self.connections.push(map! {"from" => from, "to" => name.as_str()});
            self.added[node].0.push(Block::described(&name, "UpdateAttribute", &description));
            from = name;
        }
        self.fed.insert(to.clone());
        self.connections.push(map! {
            "from" => from,
            "to" => to,
            "name" => queue.name.as_deref().map(prose),
            "back_pressure" => back_pressure(queue),
            "order" => order(queue),
            "expire_after" => queue.expiry_ms.map(units::duration),
        });
    }

    fn drop(&mut self, node: usize, port: &Port) {
        let mapping = &self.mappings[node];
        let list = self.dropped.entry(self.steps[node][port.0].clone()).or_default();
        let is_linked = mapping.links.iter().any(|(from, _)| from == port);
        if !is_linked && !is_dropped_anyway(mapping, port) && !list.contains(&port.1) {
            list.push(port.1.clone());
        }
    }

    fn finish(mut self, canvas: &Canvas, parameters: &Parameters) -> Document {
        let mut document = Document::default();
        let mut services = Services::default();
        let mut unfed = Vec::new();
        for (node, mapping) in self.mappings.iter().enumerate() {
            let component = self.graph.nodes[node].component;
            let (added, notes) = std::mem::take(&mut self.added[node]);
            let mut numbers: Vec<_> = (0..mapping.steps.len()).collect();
            numbers.sort_by_key(|step| position(mapping, *step));
            for step in numbers {
                let mut block = self.block(node, step, &mut services);
                if step == mapping.main() {
                    block.notes = mapping.notes.iter().chain(&notes).cloned().collect();
                    block.refusal = mapping.refusal.clone();
                }
                block.group = canvas.groups[component.group].name.clone();
                document.steps.push(block);
            }
            document.steps.extend(added);
            let name = &self.steps[node][mapping.main()];
            if component.is_disabled && self.fed.contains(name) {
                let description = "Holds the queue of a processor that is disabled in NiFi";
                document.steps.push(Block::described(name, "Hold", description));
            }
            if component.is_disabled {
                continue;
            }
            let input = mapping.input.filter(|_| mapping.refusal.is_none());
            let input = input.map(|step| self.steps[node][step].clone());
            unfed.extend(input.filter(|name| !self.fed.contains(name)));
            let is_processor = component.role == Role::Processor;
            document.processors += usize::from(is_processor);
            document.marked_processors += usize::from(is_processor && mapping.refusal.is_some());
        }
        if let Some(name) = &self.hold {
            let description = "Holds the FlowFiles of relationships that are neither connected nor terminated in NiFi";
            document.steps.push(Block::described(name, "Hold", description));
        }
        if !unfed.is_empty() {
            let name = self.names.take("nothing");
            let wire = |to: &String| map! {"from" => name.as_str(), "to" => to.as_str()};
            self.connections.extend(unfed.iter().map(wire));
            let body = map! {"type" => "GenerateFlowFile", "properties" => map! {"count" => 0}};
            let unfed = listed(&unfed, "or");
            let note = format!(
                "nothing is connected to {unfed} in NiFi, so this placeholder source produces no FlowFiles"
            );
            document.steps.push(Block { notes: vec![note], ..Block::new(name, body) });
        }
        let active = document.steps.iter().filter(|it| !it.is_disabled).chain(&services.entries);
        document.parameters = parameters.used_by(active.flat_map(|it| it.body.texts()));
        let root = &canvas.groups[0];
        document.name = names::short(&root.name, "flow");
        document.description = prose(&root.comments);
        document.services = services.entries;
        document.connections = self.connections;
        document
    }

    fn block(&mut self, node: usize, number: usize, services: &mut Services) -> Block {
        let component = self.graph.nodes[node].component;
        let mapping = &self.mappings[node];
        let step = &mapping.steps[number];
        let name = &self.steps[node][number];
        let mut lines = Vec::from_iter(step.description.as_deref());
        if step.suffix.is_empty() {
            lines.extend(Some(component.title()).filter(|name| names::is_cut(name)));
            lines.extend(Some(component.comments.trim()).filter(|it| !it.is_empty()));
        }
        let description = prose(&lines.join(if mapping.refusal.is_some() { " " } else { "\n" }));
        let is_disabled = component.is_disabled;
        let service = step.service.as_ref().filter(|_| !is_disabled);
        let service = map! {"service" => service.map(|it| services.name(it, node))};
        let body = map! {
            "type" => step.kind.as_str(),
            "description" => Some(description).filter(|it| !it.is_empty()),
            "properties" => service.and(&step.properties),
        };
        let body = body.and(&step.settings).with("drop", self.dropped.remove(name));
        Block { nodes: vec![node], is_disabled, ..Block::new(name.clone(), body) }
    }
}

/// The services of the flow. Services with the same definition are merged.
#[derive(Default)]
struct Services {
    entries: Vec<Block>,
    names: Names,
}

impl Services {
    fn name(&mut self, service: &Block, user: usize) -> String {
        let known = self.entries.iter().position(|it| it.body == service.body);
        let at = known.unwrap_or_else(|| {
            let name = self.names.take(&service.name);
            self.entries.push(Block::new(name, service.body.clone()));
            self.entries.len() - 1
        });
        self.entries[at].nodes.push(user);
        self.entries[at].name.clone()
    }
}

/// How many steps of its mapping are upstream of `step`.
fn position(mapping: &Mapping, step: usize) -> usize {
    let before =
        |to: &usize| mapping.links.iter().find(|it| it.1 == *to).map(|((from, _), _)| *from);
    std::iter::successors(Some(step), before).count()
}

/// Whether what leaves by `port` is dropped unless the flow says otherwise.
fn is_dropped_anyway(mapping: &Mapping, (step, relationship): &Port) -> bool {
    let kind = mapping.steps[*step].kind.as_str();
    let is_sink = ["Put", "Publish", "Log", "Discard"].iter().any(|start| kind.starts_with(start));
    mapping.refusal.is_none()
        && (relationship == "original" || relationship == "success" && is_sink)
}

/// Free text, with each `#{` escaped so that it is not read as a parameter.
fn prose(text: &str) -> String {
    let text = text.trim().replace("\r\n", "\n");
    let escapes = expression::references(&text).map(|(at, _)| (at.start..at.start, "#".into()));
    expression::spliced(&text, escapes)
}

fn back_pressure(queue: &Queue) -> Yaml {
    if (queue.max_count, queue.max_bytes) == (Some(0), Some(0)) {
        return "none".into();
    }
    let limit = |given: Option<u64>, endless| given.map(|it| if it == 0 { endless } else { it });
    let size = limit(queue.max_bytes, ENDLESS_BYTES).map(units::size);
    map! {"count" => limit(queue.max_count, ENDLESS_COUNT), "size" => size}
}

fn order(queue: &Queue) -> Yaml {
    match queue.prioritizers.first().and_then(|class| class.rsplit('.').next()) {
        Some("OldestFlowFileFirstPrioritizer") => "oldest".into(),
        Some("NewestFlowFileFirstPrioritizer") => "newest".into(),
        Some("PriorityAttributePrioritizer") => map! {"attribute" => "priority"},
        _ => Yaml::Absent,
    }
}
