//! Random flows, edits to them, and data for them.
//!
//! Every loop leads through a gate that counts `laps`, which nothing else changes and every merge
//! keeps, so each flow ends. Expressions convert only behind a guard, so none may ever fail.

use std::fmt;

use serde_json::{Map, Value, json};

use super::super::places::Probe;
use crate::model::{AttrType, FlowFile, mix};

const NAMES: [&str; 3] = ["a", "b", "c"];
const MOST_STEPS: usize = 12;
/// The most joins and loops. Each can double the number of FlowFiles.
const MOST_EXTRA_WIRES: usize = 4;

pub struct Rng(pub u64);

impl Rng {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 += 1;
        (mix(self.0) % limit as u64) as usize
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// One of `forms`, with `X` and `Y` replaced by names.
    fn fill(&mut self, forms: &[&str]) -> String {
        self.pick(forms).replace('X', self.pick(&NAMES)).replace('Y', self.pick(&NAMES))
    }
}

/// An entry of `requires`, `provides` or a connection's type.
#[derive(Clone, Debug)]
pub struct Need {
    name: &'static str,
    ty: AttrType,
    optional: bool,
}

impl Need {
    fn new(rng: &mut Rng) -> Self {
        use AttrType::{Bool, Decimal, Int, OneOf, String};
        let others = ["fragment.index", "merge.count", "error.message", "generate.index"];
        let name = if rng.below(6) == 0 { rng.pick(&others) } else { rng.pick(&NAMES) };
        let words = OneOf(vec!["x".into(), "y".into()]);
        let ty = rng.pick(&[String, String, Int, Int, Decimal, Bool, words]);
        Self { name, optional: !matches!(ty, AttrType::OneOf(_)) && rng.below(4) == 0, ty }
    }

    pub fn is_met(&self, flowfile: &FlowFile) -> bool {
        flowfile.get(self.name).map_or(self.optional, |text| self.ty.admits(&text))
    }

    fn replace_in(self, needs: &mut Vec<Self>) {
        needs.retain(|need| need.name != self.name);
        needs.push(self);
    }
}

fn written(needs: &[Need]) -> Value {
    let ty = |need: &Need| match &need.ty {
        AttrType::OneOf(words) => json!(words),
        ty => json!(format!("{ty}{}", if need.optional { "?" } else { "" })),
    };
    needs.iter().map(|need| (need.name, ty(need))).collect()
}

#[derive(Clone)]
struct RandomStep {
    kind: &'static str,
    properties: Value,
    /// Its relationships, in the processor's order.
    outlets: &'static [&'static str],
    requires: Vec<Need>,
    provides: Vec<Need>,
}

const PLAIN: &[&str] = &["success", "failure"];
const WITH_ORIGINAL: &[&str] = &["success", "original", "failure"];

impl RandomStep {
    fn new(kind: &'static str, properties: Value, outlets: &'static [&'static str]) -> Self {
        Self { kind, properties, outlets, requires: Vec::new(), provides: Vec::new() }
    }

    fn source() -> Self {
        Self::new("GenerateFlowFile", json!({"attributes": {"laps": 0}}), &["success"])
    }

    fn extraction(rng: &mut Rng) -> Self {
        let paths: Map<_, _> =
            (0..3).map(|_| (rng.fill(&["X"]), rng.fill(&["$.X"]).into())).collect();
        let mut step = Self::new("EvaluateJsonPath", json!({"attributes": paths}), PLAIN);
        (0..rng.below(2)).for_each(|_| Need::new(rng).replace_in(&mut step.provides));
        step
    }

    fn random(rng: &mut Rng) -> Self {
        match rng.below(14) {
            0..=2 => {
                let set: Map<_, _> =
                    (0..=rng.below(2)).map(|_| (rng.fill(&["X"]), value(rng))).collect();
                Self::new("UpdateAttribute", json!({"set": set}), PLAIN)
            }
            3 | 4 => Self::new("UpdateAttribute", json!({"delete": [rng.pick(&NAMES)]}), PLAIN),
            5..=8 => {
                // The second route may rely on the first, but only if a match ends the search.
                let guarded = rng.fill(&["${X:isNull()} ${X:equals('x')}"]);
                let routes = match guarded.split_once(' ').filter(|_| rng.below(4) == 0) {
                    Some((one, two)) => json!({"one": one, "two": two}),
                    None => json!({"one": condition(rng), "two": condition(rng)}),
                };
                let properties = json!({"routes": routes, "match": rng.pick(&["first", "all"])});
                Self::new("RouteOnAttribute", properties, &["one", "two", "unmatched", "failure"])
            }
            9 => Self::extraction(rng),
            10 => {
                let pattern = rng.fill(&[
                    r#"(?P<X>[0-9])(?P<Y>\.)?"#,
                    "(?P<X>x)|(?P<Y>true)",
                    "(?:(?P<X>[0-9]),)*}",
                ]);
                let outlets = &["success", "unmatched", "failure"];
                Self::new("ExtractText", json!({"pattern": pattern}), outlets)
            }
            11 => Self::new("SplitText", json!({}), WITH_ORIGINAL),
            _ => Self::merge(rng),
        }
    }

    fn merge(rng: &mut Rng) -> Self {
        let by = ["laps", rng.pick(&NAMES)];
        let by = &by[..=rng.below(3) / 2];
        let properties = json!({"by": by, "max_count": 5, "separator": "\n"});
        Self::new("MergeContent", properties, WITH_ORIGINAL)
    }

    fn setting(name: &str, value: Value) -> Self {
        Self::new("UpdateAttribute", json!({"set": {name: value}}), PLAIN)
    }
}

fn constant(rng: &mut Rng) -> Value {
    rng.pick(&[json!(1), json!(2), json!(2.5), json!(true), json!("x"), json!("y")])
}

fn value(rng: &mut Rng) -> Value {
    if rng.below(3) == 0 {
        return constant(rng);
    }
    Value::from(rng.fill(&[
        "${X}",
        "${X}-${Y}",
        "${X:plus(1)}",
        "${X:minus(${Y})}",
        "${X:divide(2.0)}",
        "${X:length()}",
        "${X:isNull()}",
        "${X:replaceNull(0)}",
        "${X:replaceNull('x')}",
        "${X:replaceNull(${Y})}",
        "${X:replaceEmpty(1.5):plus(1)}",
        "${X:isNull():ifElse(0, ${Y})}",
        "${X:notNull():ifElse(${Y}, 'y')}",
        "${X:replaceNull('x'):toNumber():replaceNull(-1)}",
    ]))
}

fn condition(rng: &mut Rng) -> String {
    fn test(rng: &mut Rng, depth: usize) -> String {
        let guards = ["X:isNull()", "X:notNull()", "X:isEmpty()"];
        let reads = ["X:gt(1)", "X:equals('x')", "X:length():lt(2)", "X:not()", "fileSize:gt(20)"];
        let first = if rng.below(4) == 0 { rng.fill(&reads) } else { rng.fill(&guards) };
        match rng.below(if depth == 0 { 3 } else { 6 }) {
            0 | 1 => first,
            2 => format!("{first}:not()"),
            3 => format!("{first}:and(${{{}}})", test(rng, depth - 1)),
            4 => format!("{first}:or(${{{}}})", test(rng, depth - 1)),
            _ => format!("{first}:ifElse(${{{}}}, ${{{}}})", test(rng, 0), test(rng, 0)),
        }
    }
    format!("${{{}}}", test(rng, 2))
}

/// JSON in which each name is missing, null or of any type; or else broken JSON.
pub fn content(rng: &mut Rng) -> String {
    let values = ["1", "2", "-7", "2.5", "true", "\"x\"", "\"y\"", "\"\"", "null"];
    let member = |name| (rng.below(5) > 0).then(|| format!("\"{name}\":{}", rng.pick(&values)));
    let members: Vec<_> = NAMES.into_iter().filter_map(member).collect();
    format!("{{{}{}", members.join(","), if rng.below(10) == 0 { "" } else { "}" })
}

#[derive(Clone)]
struct Wire {
    /// A step, and the number of its relationship.
    from: (usize, usize),
    to: usize,
    contract: Vec<Need>,
}

/// A flow. Wires lead to later steps, except from a loop's gate.
#[derive(Clone)]
pub struct RandomFlow {
    steps: Vec<RandomStep>,
    wires: Vec<Wire>,
}

impl RandomFlow {
    pub fn new(rng: &mut Rng) -> Self {
        let mut random = Self { steps: vec![RandomStep::source()], wires: Vec::new() };
        random.append((0, 0), RandomStep { provides: Vec::new(), ..RandomStep::extraction(rng) });
        random.append((1, 0), RandomStep::setting(rng.pick(&NAMES), constant(rng)));
        random
    }

    /// The same with one random change, which may well make it invalid.
    pub fn edited(&self, rng: &mut Rng) -> Self {
        let mut random = self.clone();
        let count = self.steps.len();
        // Mostly a late step, so that paths grow long.
        let step = 1 + rng.below(count - 1).max(rng.below(count - 1));
        let outlets = self.steps[step].outlets.len();
        let from = (step, rng.below(outlets).min(rng.below(outlets)));
        let may_wire = self.wires.len() + 1 < count + MOST_EXTRA_WIRES;
        let is_gate = |at: usize| self.steps[at].outlets[0] == "again";
        match rng.below(16) {
            0..=5 if count < MOST_STEPS => _ = random.append(from, RandomStep::random(rng)),
            // Two branches that set one name and meet again, which single edits rarely make.
            6 if may_wire => {
                let name = rng.pick(&NAMES);
                let [one, two] =
                    [(); 2].map(|()| random.append(from, RandomStep::setting(name, constant(rng))));
                let next = if rng.below(2) == 0 {
                    RandomStep::merge(rng)
                } else {
                    RandomStep::random(rng)
                };
                let next = random.append((one, 0), next);
                random.connect((two, 0), next);
            }
            7 | 8 if may_wire && !is_gate(step) => {
                let from = rng.below(step);
                let from = (from, rng.below(self.steps[from].outlets.len()));
                random.connect(from, step);
            }
            9 if may_wire => {
                let counter =
                    random.append(from, RandomStep::setting("laps", "${laps:plus(1)}".into()));
                let routes = json!({"routes": {"again": "${laps:lt(3)}"}});
                let gate =
                    RandomStep::new("RouteOnAttribute", routes, &["again", "unmatched", "failure"]);
                let gate = random.append((counter, 0), gate);
                random.connect((gate, 0), 1 + rng.below(step));
            }
            10 if !is_gate(step) => Need::new(rng).replace_in(&mut random.steps[step].provides),
            11 => {
                Need::new(rng).replace_in(&mut random.wires[rng.below(self.wires.len())].contract)
            }
            _ => Need::new(rng).replace_in(&mut random.steps[step].requires),
        }
        random
    }

    /// What the flow's text asks of the FlowFiles at `probe`.
    pub fn needs(&self, probe: Probe) -> Vec<&Need> {
        match probe {
            Probe::At(_) | Probe::Input(_) => Vec::new(),
            Probe::Into(step) => self.steps[step].requires.iter().collect(),
            Probe::From(outlet) => {
                let wires = self
                    .wires
                    .iter()
                    .filter(|it| it.from == (outlet.processor, outlet.relationship));
                wires.flat_map(|wire| &wire.contract).collect()
            }
        }
    }

    fn append(&mut self, from: (usize, usize), step: RandomStep) -> usize {
        self.steps.push(step);
        self.connect(from, self.steps.len() - 1);
        self.steps.len() - 1
    }

    fn connect(&mut self, from: (usize, usize), to: usize) {
        self.wires.push(Wire { from, to, contract: Vec::new() });
    }
}

impl fmt::Display for RandomFlow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "version: 1\nname: random\nprocessors:")?;
        for (at, step) in self.steps.iter().enumerate() {
            let is_open = |outlet: &usize| self.wires.iter().all(|wire| wire.from != (at, *outlet));
            let open: Vec<_> =
                (0..step.outlets.len()).filter(is_open).map(|it| step.outlets[it]).collect();
            let mut keys = json!({"type": step.kind, "properties": step.properties, "drop": open});
            for (key, needs) in [("requires", &step.requires), ("provides", &step.provides)] {
                if !needs.is_empty() {
                    keys[key] = written(needs);
                }
            }
            writeln!(f, "  p{at}: {keys}")?;
        }
        writeln!(f, "connections:")?;
        for Wire { from: (from, outlet), to, contract } in &self.wires {
            let outlet = self.steps[*from].outlets[*outlet];
            let contract = written(contract);
            writeln!(
                f,
                "  - {{from: p{from}.{outlet}, to: p{to}, type: {{attributes: {contract}}}}}"
            )?;
        }
        Ok(())
    }
}
