//! Names the steps of every mapping, and connects them.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::attributes;
use super::canvas::{Canvas, Component, Queue, Role};
use super::document::{Document, Entry};
use super::flatten::{Edge, Graph};
use super::mapping::{Mapping, Port, Service};
use super::names::{self, Names};
use super::parameters::Parameters;
use super::surroundings::Surroundings;
use super::syntax::{expression, units};
use super::yaml::{Yaml, map};

/// What stands for NiFi's 0 in one of the two limits of back pressure.
const ENDLESS_COUNT: u64 = 1_000_000_000_000;
const ENDLESS_BYTES: u64 = 1 << 50;

/// The flow, in which the nodes that are `refused` are marked for those reasons.
pub(super) fn document(
    canvas: &Canvas,
    graph: &Graph,
    refused: &BTreeMap<usize, String>,
) -> Document {
    let parameters = Parameters::new(canvas);
    let mut refused = refused.clone();
    let mappings = loop {
        let of =
            |node| super::map::of(Surroundings { graph, node }, &parameters, refused.get(&node));
        let mut mappings: Vec<_> = (0..graph.nodes.len()).map(of).collect();
        let lacking = attributes::supply(graph, &mut mappings);
        if lacking.is_empty() {
            break mappings;
        }
        refused.extend(lacking);
    };
    let mut assembly = Assembly { graph, mappings: &mappings, ..Assembly::new(graph) };
    assembly.name_steps(canvas);
    (0..mappings.len()).for_each(|node| assembly.connect(node));
    assembly.finish(canvas, &parameters)
}

struct Assembly<'a> {
    graph: &'a Graph<'a>,
    mappings: &'a [Mapping],
    names: Names,
    /// Of each step of each node.
    steps: Vec<Vec<String>>,
    /// For each node, the steps that were added for its connections, and further notes.
    added: Vec<(Vec<Entry>, Vec<String>)>,
    connections: Vec<Yaml>,
    wired: HashSet<(String, String)>,
    fed: HashSet<String>,
    dropped: HashMap<String, Vec<String>>,
    /// The Hold for what NiFi's flow leaves loose, once something is.
    parking: Option<String>,
}

impl<'a> Assembly<'a> {
    fn new(graph: &'a Graph) -> Self {
        Self {
            graph,
            mappings: &[],
            names: Names::default(),
            steps: Vec::new(),
            added: graph.nodes.iter().map(|_| Default::default()).collect(),
            connections: Vec::new(),
            wired: HashSet::default(),
            fed: HashSet::default(),
            dropped: HashMap::default(),
            parking: None,
        }
    }

    /// A name that is in several groups gets the group's in front.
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
        let place = Surroundings { graph, node };
        let mut links: Vec<_> = mapping.links.iter().collect();
        links.sort_by_key(|(_, to)| position(mapping, *to));
        for (from, to) in links {
            self.wire(node, from, self.steps[node][*to].clone(), &Queue::default());
        }
        for (relationship, from) in &mapping.outlets {
            let edges = graph.leaving(node).filter(|edge| edge.relationship == *relationship);
            let is_left_out =
                |edge: &&Edge| edge.to == node && mapping.looped.contains(relationship);
            let edges: Vec<_> = edges.filter(|edge| !is_left_out(edge)).collect();
            edges.iter().for_each(|edge| self.follow(from, edge));
            let is_kept = ["failure", "invalid"].contains(&from.1.as_str());
            if place.is_terminated(relationship) {
                self.drop(node, from);
            } else if edges.is_empty() && !is_kept && !is_dropped_anyway(mapping, from) {
                let parking =
                    self.parking.get_or_insert_with(|| self.names.take("unconnected")).clone();
                let note =
                    format!("`{relationship}` leads nowhere in NiFi, and to `{parking}` here");
                self.added[node].1.push(note);
                self.wire(node, from, parking, &Queue::default());
            }
        }
        mapping.dropped.iter().for_each(|port| self.drop(node, port));
    }

    fn follow(&mut self, from: &Port, edge: &Edge) {
        let target = &self.mappings[edge.to];
        let steps = &self.steps[edge.to];
        let entry = target.entry.filter(|_| !self.graph.nodes[edge.to].component.is_disabled);
        let to = steps[entry.unwrap_or(target.main())].clone();
        let sorters =
            edge.queue.prioritizers.iter().filter(|it| !it.ends_with("FirstInFirstOutPrioritizer"));
        if sorters.count() > usize::from(!order(&edge.queue).is_empty()) {
            let note = format!(
                "the queue to `{to}` has one order, and NiFi's other prioritizers are left out"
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
            let description = format!("Passes a second copy on to `{to}`");
            let body = map! {"type" => "UpdateAttribute", "description" => description};
            self.connections.push(map! {"from" => from, "to" => name.as_str()});
            self.added[node].0.push(Entry::new(name.clone(), body));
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
                let mut entry = self.entry(node, step, &mut services);
                if step == mapping.main() {
                    entry.notes = mapping.notes.iter().chain(&notes).cloned().collect();
                    entry.refusal = mapping.refusal.clone();
                }
                entry.group = canvas.groups[component.group].name.clone();
                document.steps.push(entry);
            }
            document.steps.extend(added);
            let name = &self.steps[node][mapping.main()];
            if component.is_disabled && self.fed.contains(name) {
                let description = "Its queue fills, as that of the disabled processor does";
                let body = map! {"type" => "Hold", "description" => description};
                document.steps.push(Entry::new(name.clone(), body));
            }
            let is_active = !component.is_disabled;
            let entry = mapping.entry.filter(|_| is_active && mapping.refusal.is_none());
            unfed.extend(
                entry.map(|it| self.steps[node][it].clone()).filter(|it| !self.fed.contains(it)),
            );
            let is_processor = is_active && component.role == Role::Processor;
            document.processors += usize::from(is_processor);
            document.marked_processors += usize::from(is_processor && mapping.refusal.is_some());
        }
        if let Some(name) = self.parking.take() {
            let body =
                map! {"type" => "Hold", "description" => "Keeps what NiFi's flow leaves loose"};
            document.steps.push(Entry::new(name, body));
        }
        if !unfed.is_empty() {
            let name = self.names.take("nothing");
            let wire = |to: &String| map! {"from" => name.as_str(), "to" => to.as_str()};
            self.connections.extend(unfed.iter().map(wire));
            let body = map! {"type" => "GenerateFlowFile", "properties" => map! {"count" => 0}};
            let mut entry = Entry::new(name, body);
            let listed = crate::flow::words::listed(&unfed, "or");
            entry
                .notes
                .push(format!("no FlowFile ever reaches {listed}; this stands for their input"));
            document.steps.push(entry);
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

    fn entry(&mut self, node: usize, number: usize, services: &mut Services) -> Entry {
        let component = self.graph.nodes[node].component;
        let mapping = &self.mappings[node];
        let step = &mapping.steps[number];
        let name = &self.steps[node][number];
        let mut body = map! {"type" => step.kind.as_str()};
        let settings = || step.settings.iter().cloned();
        let mut description: Vec<_> =
            settings().filter(|it| it.0 == "description").map(|it| it.1).collect();
        if step.suffix.is_empty() {
            let title = Some(component.title()).filter(|name| names::is_cut(name));
            let comments = Some(component.comments.trim()).filter(|it| !it.is_empty());
            description.extend(title.into_iter().chain(comments).map(Yaml::from));
        }
        let description =
            prose(&Yaml::List(description).texts().join(if mapping.refusal.is_some() {
                " "
            } else {
                "\n"
            }));
        body.set("description", Some(description).filter(|it| !it.is_empty()));
        let used =
            mapping.services.iter().filter(|(user, _)| *user == number && !component.is_disabled);
        let service: Yaml = used.map(|(_, it)| ("service", services.name(it, node))).collect();
        body.set("properties", service.and(step.properties.clone()));
        settings().filter(|it| it.0 != "description").for_each(|(key, value)| body.set(key, value));
        body.set("drop", self.dropped.remove(name));
        Entry {
            nodes: vec![node],
            is_disabled: component.is_disabled,
            ..Entry::new(name.clone(), body)
        }
    }
}

/// The services of the flow. Two that are alike are one.
#[derive(Default)]
struct Services {
    entries: Vec<Entry>,
    names: Names,
}

impl Services {
    fn name(&mut self, service: &Service, user: usize) -> String {
        let known = self.entries.iter().position(|it| it.body == service.definition);
        let at = known.unwrap_or_else(|| {
            self.entries
                .push(Entry::new(self.names.take(&service.name), service.definition.clone()));
            self.entries.len() - 1
        });
        self.entries[at].nodes.push(user);
        self.entries[at].name.clone()
    }
}

/// How many steps of its mapping come before `step` on the way of the data.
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

/// Text for people, in which nothing is to be taken for a parameter.
fn prose(text: &str) -> String {
    let text = text.trim().replace("\r\n", "\n");
    expression::spliced(
        &text,
        expression::references(&text).map(|(at, _)| (at.start..at.start, "#".into())),
    )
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
