//! Random flows, edits to them, and data for them.
//!
//! Every loop leads through a gate that counts `laps`, which nothing else changes and every merge
//! keeps, so each flow ends. Expressions convert only behind a guard, so none may ever fail.

use std::fmt;

use serde_json::{Map, Value, json};

use super::super::harness::Probe;
use crate::model::{AttrType, FlowFile, mix};

const NAMES: [&str; 3] = ["a", "b", "c"];
const MOST_STEPS: usize = 12;
/// The most joins and loops. Each can double the number of FlowFiles.
const MOST_EXTRA_WIRES: usize = 4;

pub struct Dice(pub u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 += 1;
        (mix(self.0) % limit as u64) as usize
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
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
    fn new(dice: &mut Dice) -> Self {
        use AttrType::{Bool, Decimal, Int, OneOf, String};
        let others = ["fragment.index", "merge.count", "error.message", "generate.index"];
        let name = if dice.below(6) == 0 { dice.pick(&others) } else { dice.pick(&NAMES) };
        let words = OneOf(vec!["x".into(), "y".into()]);
        let ty = dice.pick(&[String, String, Int, Int, Decimal, Bool, words]);
        Self { name, optional: !matches!(ty, AttrType::OneOf(_)) && dice.below(4) == 0, ty }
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
struct DraftStep {
    kind: &'static str,
    properties: Value,
    /// Its relationships, in the processor's order.
    exits: &'static [&'static str],
    requires: Vec<Need>,
    provides: Vec<Need>,
}

const PLAIN: &[&str] = &["success", "failure"];
const WITH_ORIGINAL: &[&str] = &["success", "original", "failure"];

impl DraftStep {
    fn new(kind: &'static str, properties: Value, exits: &'static [&'static str]) -> Self {
        Self { kind, properties, exits, requires: Vec::new(), provides: Vec::new() }
    }

    fn source() -> Self {
        Self::new("GenerateFlowFile", json!({"attributes": {"laps": 0}}), &["success"])
    }

    fn extraction(dice: &mut Dice) -> Self {
        let paths: Map<_, _> =
            (0..3).map(|_| (dice.fill(&["X"]), dice.fill(&["$.X"]).into())).collect();
        let mut step = Self::new("EvaluateJsonPath", json!({"attributes": paths}), PLAIN);
        (0..dice.below(2)).for_each(|_| Need::new(dice).replace_in(&mut step.provides));
        step
    }

    fn random(dice: &mut Dice) -> Self {
        match dice.below(14) {
            0..=2 => {
                let set: Map<_, _> =
                    (0..=dice.below(2)).map(|_| (dice.fill(&["X"]), value(dice))).collect();
                Self::new("UpdateAttribute", json!({"set": set}), PLAIN)
            }
            3 | 4 => Self::new("UpdateAttribute", json!({"delete": [dice.pick(&NAMES)]}), PLAIN),
            5..=8 => {
                // The second route may rely on the first, but only if a match ends the search.
                let guarded = dice.fill(&["${X:isNull()} ${X:equals('x')}"]);
                let routes = match guarded.split_once(' ').filter(|_| dice.below(4) == 0) {
                    Some((one, two)) => json!({"one": one, "two": two}),
                    None => json!({"one": condition(dice), "two": condition(dice)}),
                };
                let properties = json!({"routes": routes, "match": dice.pick(&["first", "all"])});
                Self::new("RouteOnAttribute", properties, &["one", "two", "unmatched", "failure"])
            }
            9 => Self::extraction(dice),
            10 => {
                let pattern = dice.fill(&[
                    r#"(?P<X>[0-9])(?P<Y>\.)?"#,
                    "(?P<X>x)|(?P<Y>true)",
                    "(?:(?P<X>[0-9]),)*}",
                ]);
                let exits = &["success", "unmatched", "failure"];
                Self::new("ExtractText", json!({"pattern": pattern}), exits)
            }
            11 => Self::new("SplitText", json!({}), WITH_ORIGINAL),
            _ => Self::merge(dice),
        }
    }

    fn merge(dice: &mut Dice) -> Self {
        let by = ["laps", dice.pick(&NAMES)];
        let by = &by[..=dice.below(3) / 2];
        let properties = json!({"by": by, "max_count": 5, "separator": "\n"});
        Self::new("MergeContent", properties, WITH_ORIGINAL)
    }

    fn setting(name: &str, value: Value) -> Self {
        Self::new("UpdateAttribute", json!({"set": {name: value}}), PLAIN)
    }
}

fn constant(dice: &mut Dice) -> Value {
    dice.pick(&[json!(1), json!(2), json!(2.5), json!(true), json!("x"), json!("y")])
}

fn value(dice: &mut Dice) -> Value {
    if dice.below(3) == 0 {
        return constant(dice);
    }
    Value::from(dice.fill(&[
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

fn condition(dice: &mut Dice) -> String {
    fn test(dice: &mut Dice, depth: usize) -> String {
        let guards = ["X:isNull()", "X:notNull()", "X:isEmpty()"];
        let reads = ["X:gt(1)", "X:equals('x')", "X:length():lt(2)", "X:not()", "fileSize:gt(20)"];
        let first = if dice.below(4) == 0 { dice.fill(&reads) } else { dice.fill(&guards) };
        match dice.below(if depth == 0 { 3 } else { 6 }) {
            0 | 1 => first,
            2 => format!("{first}:not()"),
            3 => format!("{first}:and(${{{}}})", test(dice, depth - 1)),
            4 => format!("{first}:or(${{{}}})", test(dice, depth - 1)),
            _ => format!("{first}:ifElse(${{{}}}, ${{{}}})", test(dice, 0), test(dice, 0)),
        }
    }
    format!("${{{}}}", test(dice, 2))
}

/// JSON in which each name is missing, null or of any type; or else broken JSON.
pub fn content(dice: &mut Dice) -> String {
    let values = ["1", "2", "-7", "2.5", "true", "\"x\"", "\"y\"", "\"\"", "null"];
    let member = |name| (dice.below(5) > 0).then(|| format!("\"{name}\":{}", dice.pick(&values)));
    let members: Vec<_> = NAMES.into_iter().filter_map(member).collect();
    format!("{{{}{}", members.join(","), if dice.below(10) == 0 { "" } else { "}" })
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
pub struct Draft {
    steps: Vec<DraftStep>,
    wires: Vec<Wire>,
}

impl Draft {
    pub fn new(dice: &mut Dice) -> Self {
        let mut draft = Self { steps: vec![DraftStep::source()], wires: Vec::new() };
        draft.append((0, 0), DraftStep { provides: Vec::new(), ..DraftStep::extraction(dice) });
        draft.append((1, 0), DraftStep::setting(dice.pick(&NAMES), constant(dice)));
        draft
    }

    /// The same with one random change, which may well make it invalid.
    pub fn edited(&self, dice: &mut Dice) -> Self {
        let mut draft = self.clone();
        let count = self.steps.len();
        // Mostly a late step, so that paths grow long.
        let step = 1 + dice.below(count - 1).max(dice.below(count - 1));
        let exits = self.steps[step].exits.len();
        let from = (step, dice.below(exits).min(dice.below(exits)));
        let may_wire = self.wires.len() + 1 < count + MOST_EXTRA_WIRES;
        let is_gate = |at: usize| self.steps[at].exits[0] == "again";
        match dice.below(16) {
            0..=5 if count < MOST_STEPS => _ = draft.append(from, DraftStep::random(dice)),
            // Two branches that set one name and meet again, which single edits rarely make.
            6 if may_wire => {
                let name = dice.pick(&NAMES);
                let [one, two] =
                    [(); 2].map(|()| draft.append(from, DraftStep::setting(name, constant(dice))));
                let next = if dice.below(2) == 0 {
                    DraftStep::merge(dice)
                } else {
                    DraftStep::random(dice)
                };
                let next = draft.append((one, 0), next);
                draft.connect((two, 0), next);
            }
            7 | 8 if may_wire && !is_gate(step) => {
                let from = dice.below(step);
                let to = step;
                let from = (from, dice.below(self.steps[from].exits.len()));
                draft.connect(from, to);
            }
            9 if may_wire => {
                let counter =
                    draft.append(from, DraftStep::setting("laps", "${laps:plus(1)}".into()));
                let routes = json!({"routes": {"again": "${laps:lt(3)}"}});
                let gate =
                    DraftStep::new("RouteOnAttribute", routes, &["again", "unmatched", "failure"]);
                let gate = draft.append((counter, 0), gate);
                draft.connect((gate, 0), 1 + dice.below(step));
            }
            10 if !is_gate(step) => Need::new(dice).replace_in(&mut draft.steps[step].provides),
            11 => {
                Need::new(dice).replace_in(&mut draft.wires[dice.below(self.wires.len())].contract)
            }
            _ => Need::new(dice).replace_in(&mut draft.steps[step].requires),
        }
        draft
    }

    /// What the flow's text asks of the FlowFiles at `place`.
    pub fn needs(&self, place: Probe) -> Vec<&Need> {
        match place {
            Probe::Into(step) => self.steps[step].requires.iter().collect(),
            Probe::From(exit) => {
                let wires =
                    self.wires.iter().filter(|it| it.from == (exit.processor, exit.relationship));
                wires.flat_map(|wire| &wire.contract).collect()
            }
        }
    }

    fn append(&mut self, from: (usize, usize), step: DraftStep) -> usize {
        self.steps.push(step);
        self.connect(from, self.steps.len() - 1);
        self.steps.len() - 1
    }

    fn connect(&mut self, from: (usize, usize), to: usize) {
        self.wires.push(Wire { from, to, contract: Vec::new() });
    }
}

impl fmt::Display for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "version: 1\nname: random\nprocessors:")?;
        for (at, step) in self.steps.iter().enumerate() {
            let is_open = |exit: &usize| self.wires.iter().all(|wire| wire.from != (at, *exit));
            let open: Vec<_> =
                (0..step.exits.len()).filter(is_open).map(|it| step.exits[it]).collect();
            let mut keys = json!({"type": step.kind, "properties": step.properties, "drop": open});
            for (key, needs) in [("requires", &step.requires), ("provides", &step.provides)] {
                if !needs.is_empty() {
                    keys[key] = written(needs);
                }
            }
            writeln!(f, "  p{at}: {keys}")?;
        }
        writeln!(f, "connections:")?;
        for Wire { from: (from, exit), to, contract } in &self.wires {
            let exit = self.steps[*from].exits[*exit];
            let contract = written(contract);
            writeln!(
                f,
                "  - {{from: p{from}.{exit}, to: p{to}, type: {{attributes: {contract}}}}}"
            )?;
        }
        Ok(())
    }
}
