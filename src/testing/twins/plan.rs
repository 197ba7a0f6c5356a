//! A flat random flow, with the choices of how to cut it into sub-flows.

use serde_json::{Map, Value, json};

use crate::testing::soundness::grow;
use crate::testing::soundness::random::Rng;

/// The names of the instances around something, from the outermost.
pub type Scope = Vec<String>;

#[derive(Clone)]
pub struct Step {
    pub scope: Scope,
    pub name: String,
    /// Its entry in the flat flow.
    pub keys: Value,
    /// The properties that become parameters.
    pub lifted: Vec<(String, Giver)>,
    /// How many instances its dropped FlowFiles leave, at most, before they are dropped.
    pub drop_depth: usize,
    /// Whether its dead letters go to an output `failure` that is left unconnected.
    pub has_failure_port: bool,
}

/// Where the value of a lifted property is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Giver {
    Default,
    NearestWith,
    /// In the flow's own `with`, from which each sub-flow hands it down.
    OutermostWith,
}

#[derive(Clone)]
pub struct Wire {
    pub from: usize,
    pub relationship: String,
    pub to: usize,
    /// The `type` and the settings of its connection.
    pub keys: Map<String, Value>,
    pub route: Route,
}

/// Which ports a wire passes.
#[derive(Clone)]
pub enum Route {
    /// It shares this many ports with the wires from its relationship, and the rest with those to its step.
    Shared(usize),
    /// It has ports of its own, and one of them, counted round, takes its type. On its way it
    /// can pass straight through the instance around the step `through`.
    Own { typed_port: usize, through: Option<usize> },
}

pub struct Plan {
    pub is_lenient: bool,
    pub steps: Vec<Step>,
    pub wires: Vec<Wire>,
}

impl Step {
    pub fn full_name(&self) -> String {
        [&self.scope[..], std::slice::from_ref(&self.name)].concat().join("/")
    }

    /// Its name in the flat flow.
    pub fn flat_name(&self) -> String {
        flattened(&self.full_name())
    }
}

/// `text` with the names of steps as the flat flow has them.
pub fn flattened(text: &str) -> String {
    text.replace('/', "_")
}

impl Plan {
    pub fn random(rng: &mut Rng) -> Self {
        let (mut random, _) = grow(rng);
        // The flow is valid, and nearly at the limit of what the checker grants.
        let is_spoilt = rng.below(2) == 0;
        for _ in 0..if is_spoilt { 6 } else { 0 } {
            random = random.edited(rng);
        }
        let flow: Value = serde_yaml::from_str(&random.to_string()).unwrap();
        let is_lenient = is_spoilt && rng.below(3) == 0;
        let mut plan = Self { is_lenient, steps: Vec::new(), wires: Vec::new() };
        for (name, keys) in flow["processors"].as_object().unwrap() {
            plan.add_step(name, keys.clone(), is_spoilt, rng);
        }
        for connection in flow["connections"].as_array().unwrap() {
            plan.add_wire(connection, rng);
        }
        if rng.below(3) > 0 {
            plan.repeat_an_instance(rng);
        }
        plan
    }

    fn add_step(&mut self, name: &str, mut keys: Value, is_spoilt: bool, rng: &mut Rng) {
        let is_forgotten = is_spoilt && rng.below(30) == 0;
        let keeps_dead_letters = rng.below(2) == 0;
        let is_dropped = |it: &Value| !(is_forgotten || keeps_dead_letters && it == "failure");
        let was_open = keys["drop"].as_array().unwrap().contains(&json!("failure"));
        keys["drop"].as_array_mut().unwrap().retain(is_dropped);
        if keys["type"] == "MergeContent" {
            // With more, the order in which steps run would decide what is merged.
            keys["properties"]["max_count"] = json!(1);
        }
        let mut lifted = Vec::new();
        for (key, value) in keys["properties"].as_object().unwrap() {
            // A parameter's value is never an expression. Of the gate of a loop, the limit is lifted.
            let is_data = !value.to_string().contains("${") || value.get("again").is_some();
            if is_data && rng.below(4) > 0 {
                let outermost = Giver::OutermostWith;
                let givers = [Giver::Default, Giver::NearestWith, outermost, outermost];
                lifted.push((key.clone(), rng.pick(&givers)));
            }
        }
        let scope = match self.steps.last() {
            Some(last) if rng.below(3) == 0 => last.scope.clone(),
            _ => (0..rng.below(4)).map(|_| rng.pick(&["g", "h"]).to_owned()).collect(),
        };
        self.steps.push(Step {
            scope,
            name: name.into(),
            keys,
            lifted,
            drop_depth: rng.below(3),
            has_failure_port: was_open && keeps_dead_letters && rng.below(2) == 0,
        });
    }

    fn add_wire(&mut self, connection: &Value, rng: &mut Rng) {
        let number = |name: &str| self.steps.iter().position(|step| step.name == name).unwrap();
        let (from, relationship) = connection["from"].as_str().unwrap().split_once('.').unwrap();
        let (from, to) = (number(from), number(connection["to"].as_str().unwrap()));
        if self
            .wires
            .iter()
            .any(|it| (it.from, &*it.relationship, it.to) == (from, relationship, to))
        {
            return;
        }
        let mut keys = Map::new();
        if connection["type"]["attributes"] != json!({}) {
            keys.insert("type".into(), connection["type"].clone());
        } else if rng.below(12) == 0 {
            keys.insert("type".into(), json!({"content": rng.pick(&["json", "text"])}));
        }
        if rng.below(6) == 0 {
            keys.insert("order".into(), json!("oldest"));
        }
        let route = match rng.below(if keys.contains_key("type") { 3 } else { 8 }) {
            0 => {
                Route::Own { typed_port: rng.below(6), through: Some(rng.below(self.steps.len())) }
            }
            1 => Route::Own { typed_port: rng.below(6), through: None },
            _ => Route::Shared(rng.pick(&[0, 0, 1, 2, usize::MAX, usize::MAX])),
        };
        self.wires.push(Wire { from, relationship: relationship.into(), to, keys, route });
    }

    /// Copies the steps of `g` as `twin`, wired alike, but with other values in the flow's `with`.
    fn repeat_an_instance(&mut self, rng: &mut Rng) {
        let mut copy_of: Vec<_> = (0..self.steps.len()).collect();
        for (number, copy) in copy_of.iter_mut().enumerate() {
            let mut step = self.steps[number].clone();
            if step.scope.first().is_none_or(|outermost| outermost != "g") {
                continue;
            }
            step.scope[0] = "twin".into();
            for (key, _) in step.lifted.iter().filter(|it| it.1 == Giver::OutermostWith) {
                vary(key, &mut step.keys["properties"][key], rng);
            }
            *copy = self.steps.len();
            self.steps.push(step);
        }
        for mut wire in self.wires.clone() {
            if (copy_of[wire.from], copy_of[wire.to]) == (wire.from, wire.to) {
                continue;
            }
            (wire.from, wire.to) = (copy_of[wire.from], copy_of[wire.to]);
            if let Route::Own { through: Some(step), .. } = &mut wire.route {
                *step = copy_of[*step];
            }
            self.wires.push(wire);
        }
    }

    /// The steps in the order in which both flows have them.
    pub fn sorted_steps(&self) -> Vec<&Step> {
        let mut steps: Vec<_> = self.steps.iter().collect();
        steps.sort_by_key(|step| step.full_name());
        steps
    }

    /// The flat flow's `from` and `to` of a wire.
    pub fn flat_ends(&self, wire: &Wire) -> (String, String) {
        let from = format!("{}.{}", self.steps[wire.from].flat_name(), wire.relationship);
        (from, self.steps[wire.to].flat_name())
    }

    /// The flow without sub-flows.
    pub fn flat(&self) -> Value {
        let mut flow = self.heading();
        for step in self.sorted_steps() {
            let mut keys = step.keys.clone();
            // The checker does not warn that a value from a parameter never matches, since it can
            // change. So attributes that a sub-flow sets from a parameter come from one here too.
            let key = if keys["type"] == "GenerateFlowFile" { "attributes" } else { "set" };
            if !step.scope.is_empty() && step.lifted.iter().any(|(lifted, _)| lifted == key) {
                let reference = format!("#{{{}}}", step.flat_name()).into();
                let default = std::mem::replace(&mut keys["properties"][key], reference);
                flow["parameters"][step.flat_name()] = json!({"type": "map", "default": default});
            }
            flow["processors"][step.flat_name()] = keys;
        }
        let mut connections = Vec::new();
        for wire in &self.wires {
            let mut keys = Value::from(wire.keys.clone());
            let (from, to) = self.flat_ends(wire);
            (keys["from"], keys["to"]) = (from.into(), to.into());
            connections.push(keys);
        }
        flow["connections"] = connections.into();
        flow
    }

    pub fn heading(&self) -> Value {
        let check = if self.is_lenient { "lenient" } else { "strict" };
        json!({"version": 1, "name": "random", "check": check})
    }
}

fn vary(key: &str, value: &mut Value, rng: &mut Rng) {
    match key {
        "routes" => value["again"] = json!("${laps:lt(2)}"),
        "separator" => *value = json!(","),
        "match" => *value = json!(rng.pick(&["first", "all"])),
        "delete" => *value = json!([rng.pick(&["a", "b", "c"])]),
        "set" => {
            for constant in value.as_object_mut().unwrap().values_mut() {
                *constant = constant.as_i64().map_or(json!("y"), |number| json!(number + 1));
            }
        }
        _ => {}
    }
}
