//! Writes a plan as a flow with sub-flows. It works from the flat flow to the nested one, so it
//! shares no step with the checker's inlining.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::plan::{Giver, Plan, Route, Scope, Step, Wire};

pub struct Cut {
    /// The text of each file, by its path. The flow's own is `flow.yaml`.
    pub files: BTreeMap<String, String>,
    /// For each connection and port with a type, what a finding calls it here and in the flat flow.
    pub titles: Vec<(String, String)>,
    /// The kinds of construct that the files have.
    pub shapes: BTreeSet<&'static str>,
}

/// One end of a connection.
#[derive(Clone)]
enum Stop {
    /// As the step's own file writes it.
    Step(Scope, String),
    Input(Scope, String),
    Output(Scope, String),
}

impl Stop {
    /// The file that has a connection from this stop, or else to it, and its name for the stop.
    fn written(&self, is_start: bool) -> (Scope, String) {
        match (self, is_start) {
            (Self::Step(scope, name), _)
            | (Self::Input(scope, name), true)
            | (Self::Output(scope, name), false) => (scope.clone(), name.clone()),
            (Self::Input(scope, name) | Self::Output(scope, name), _) => {
                let (instance, outer) = scope.split_last().unwrap();
                (outer.into(), format!("{instance}.{name}"))
            }
        }
    }
}

struct Cutter<'a> {
    plan: &'a Plan,
    flows: BTreeMap<Scope, Value>,
    /// The name of each port, by its instance, its block and what it carries.
    ports: BTreeMap<(Scope, &'static str, String), String>,
    /// The path of each sub-flow in `parts`, by its text, with the `with` of its first use.
    parts: IndexMap<String, (String, Value)>,
    cut: Cut,
}

pub fn cut(plan: &Plan) -> Cut {
    let mut flow = plan.heading();
    flow["connections"] = json!([]);
    let mut cutter = Cutter {
        plan,
        flows: BTreeMap::from([(Scope::new(), flow)]),
        ports: BTreeMap::new(),
        parts: IndexMap::new(),
        cut: Cut { files: BTreeMap::new(), titles: Vec::new(), shapes: BTreeSet::new() },
    };
    plan.sorted_steps().into_iter().for_each(|step| cutter.step(step));
    plan.wires.iter().enumerate().for_each(|(number, wire)| cutter.wire(number, wire));
    let text = cutter.write(&[]);
    cutter.cut.files.insert("flow.yaml".into(), text);
    cutter.cut
}

impl Cutter<'_> {
    fn flow(&mut self, scope: &[String]) -> &mut Value {
        let empty = || json!({"version": 1, "name": "part", "inputs": {}, "connections": []});
        self.flows.entry(scope.into()).or_insert_with(empty)
    }

    /// The entry of an instance in the flow around it.
    fn instance(&mut self, scope: &[String]) -> &mut Value {
        let (name, outer) = scope.split_last().unwrap();
        &mut self.flow(outer)["processors"][name]
    }

    fn note(&mut self, shape: &'static str, is_there: bool) {
        self.cut.shapes.extend(is_there.then_some(shape));
    }

    fn step(&mut self, step: &Step) {
        let scope = &step.scope;
        (1..=scope.len()).for_each(|depth| self.instance(&scope[..depth])["use"] = json!(""));
        self.note("nesting", scope.len() > 1);
        let mut keys = step.keys.clone();
        let own =
            |relationship: &str| Stop::Step(scope.clone(), format!("{}.{relationship}", step.name));
        if !scope.is_empty() {
            for (key, giver) in &step.lifted {
                self.lift(step, key, &mut keys["properties"][key], *giver);
            }
        }
        if !scope.is_empty() && step.has_failure_port {
            self.flow(scope)["outputs"]["failure"] = json!({});
            self.connect(
                &own("failure"),
                &Stop::Output(scope.clone(), "failure".into()),
                &Map::new(),
            );
            self.note("dead letters at an output", true);
        }
        let depths = scope.len().saturating_sub(step.drop_depth) + 1..=scope.len();
        if !depths.is_empty() {
            let mut outputs = BTreeSet::new();
            for relationship in std::mem::take(keys["drop"].as_array_mut().unwrap()) {
                let mut last = own(relationship.as_str().unwrap());
                for depth in depths.clone().rev() {
                    let port =
                        self.port(&scope[..depth], "outputs", format!("drops of {}", step.name));
                    self.connect(&last, &port, &Map::new());
                    last = port;
                }
                outputs.insert(last.written(false).1);
            }
            self.note("a dropped output", !outputs.is_empty());
            let dropped = &mut self.instance(&scope[..*depths.start()])["drop"];
            let earlier = dropped.as_array().into_iter().flatten().cloned();
            *dropped = earlier.chain(outputs.into_iter().map(Value::from)).collect();
        }
        self.flow(scope)["processors"][&step.name] = keys;
    }

    /// Puts a parameter in the place of a property's `value`.
    fn lift(&mut self, step: &Step, key: &str, value: &mut Value, giver: Giver) {
        let name = format!("{}_{key}", step.name);
        let reference = format!("#{{{name}}}");
        let literal = match value.get("again").and_then(Value::as_str) {
            Some(gate) => {
                let limit: u32 = gate.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap();
                value["again"] = format!("${{laps:lt({reference})}}").into();
                json!(limit)
            }
            None => std::mem::replace(value, reference.clone().into()),
        };
        let (kind, shape) = match literal {
            Value::Array(_) => ("list", "a list parameter"),
            Value::Object(_) => ("map", "a map parameter"),
            Value::Number(_) => ("int", "an int parameter"),
            _ => ("string", "a string parameter"),
        };
        self.note(shape, true);
        let scope = &step.scope;
        let first = if giver == Giver::OutermostWith { 1 } else { scope.len() };
        self.note("a value handed down", first < scope.len());
        for depth in first..=scope.len() {
            self.flow(&scope[..depth])["parameters"][&name] = json!({"type": kind});
            if giver == Giver::Default {
                self.flow(scope)["parameters"][&name]["default"] = literal.clone();
            } else {
                let given = if depth == first { literal.clone() } else { reference.clone().into() };
                self.instance(&scope[..depth])["with"][&name] = given;
            }
        }
    }

    fn wire(&mut self, number: usize, wire: &Wire) {
        let (from, to) = (&self.plan.steps[wire.from], &self.plan.steps[wire.to]);
        let shared = from.scope.iter().zip(&to.scope).take_while(|(a, b)| a == b).count();
        let outwards =
            (shared + 1..=from.scope.len()).rev().map(|it| (&from.scope[..it], "outputs"));
        let mut crossings: Vec<_> = outwards.collect();
        if let Route::Own { through: Some(step), .. } = wire.route
            && let Some(beside) = self.plan.steps[step].scope.get(..=shared)
            && beside[..shared] == from.scope[..shared]
        {
            crossings.extend([(beside, "inputs"), (beside, "outputs")]);
            self.note("an input straight to an output", true);
        }
        crossings.extend((shared + 1..=to.scope.len()).map(|it| (&to.scope[..it], "inputs")));

        let (sender, receiver) = self.plan.flat_ends(wire);
        let mut stops =
            vec![Stop::Step(from.scope.clone(), format!("{}.{}", from.name, wire.relationship))];
        for (place, (scope, block)) in crossings.iter().enumerate() {
            let carries = match wire.route {
                Route::Shared(count) if place < count => format!("from {sender}"),
                Route::Shared(_) => format!("to {receiver}"),
                Route::Own { .. } => format!("wire {number} at {place}"),
            };
            stops.push(self.port(scope, block, carries));
        }
        stops.push(Stop::Step(to.scope.clone(), to.name.clone()));

        let flat_title = format!("the connection from `{sender}` to `{receiver}`");
        let mut keys = wire.keys.clone();
        // No other wire has the connection with this number.
        let own = match wire.route {
            Route::Shared(count) => count.min(crossings.len()),
            Route::Own { typed_port, .. } => {
                let place = typed_port % crossings.len().max(1);
                if let Some((scope, block)) = crossings.get(place)
                    && let Some(ty) = keys.shift_remove("type")
                {
                    let (_, name) = stops[place + 1].written(*block == "inputs");
                    self.flow(scope)[block][&name] = ty;
                    let kind = block.trim_end_matches('s');
                    let title = format!("the {kind} `{}.{name}`", scope.join("/"));
                    self.cut.titles.push((title, flat_title.clone()));
                    self.note("a typed port", true);
                }
                place
            }
        };
        self.note("a typed connection at a port", keys.contains_key("type") && stops.len() > 2);
        for (place, pair) in stops.windows(2).enumerate() {
            if place == own {
                let title = self.connect(&pair[0], &pair[1], &keys);
                self.cut.titles.push((title, flat_title.clone()));
            } else {
                self.connect(&pair[0], &pair[1], &Map::new());
            }
        }
    }

    fn port(&mut self, scope: &[String], block: &'static str, carries: String) -> Stop {
        let count = self.flow(scope)[block].as_object().map_or(0, Map::len);
        let new = format!("{block}{count}");
        let name = self.ports.entry((scope.into(), block, carries)).or_insert(new.clone()).clone();
        if name == new {
            self.flow(scope)[block][&name] = json!({});
            self.note("several ports", count > 0);
        }
        match block {
            "inputs" => Stop::Input(scope.into(), name),
            _ => Stop::Output(scope.into(), name),
        }
    }

    /// Adds a connection unless it is there, and tells what a finding calls it.
    fn connect(&mut self, from: &Stop, to: &Stop, keys: &Map<String, Value>) -> String {
        let (scope, start) = from.written(true);
        let (_, end) = to.written(false);
        let mut connection = Value::from(keys.clone());
        (connection["from"], connection["to"]) = (json!(start), json!(end));
        let all = self.flow(&scope)["connections"].as_array_mut().unwrap();
        if !all.contains(&connection) {
            let fans_out = all.iter().any(|it| it["from"] == start);
            let fans_in = all.iter().any(|it| it["to"] == end);
            all.push(connection);
            self.note("fan-out at a port", fans_out && !matches!(from, Stop::Step(..)));
            self.note("fan-in at a port", fans_in && !matches!(to, Stop::Step(..)));
        }
        let prefix: String = scope.iter().map(|name| format!("{name}/")).collect();
        format!("the connection from `{prefix}{start}` to `{prefix}{end}`")
    }

    /// The text of a flow, after the files of its instances are written. Equal sub-flows share a file.
    fn write(&mut self, scope: &[String]) -> String {
        let mut flow = self.flow(scope).take();
        for (name, entry) in flow["processors"].as_object_mut().unwrap() {
            if entry.get("use").is_none() {
                continue;
            }
            let text = self.write(&[scope, std::slice::from_ref(name)].concat());
            let with = entry.get("with").cloned().unwrap_or_default();
            let new = (format!("part{}.yaml", self.parts.len()), with.clone());
            let (file, first_with) = self.parts.entry(text.clone()).or_insert(new).clone();
            self.note("one file with two different `with`", first_with != with);
            self.cut.files.insert(format!("parts/{file}"), text);
            entry["use"] = if scope.is_empty() { format!("parts/{file}") } else { file }.into();
        }
        serde_yaml::to_string(&flow).unwrap()
    }
}
