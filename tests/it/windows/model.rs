//! Random records, cut at random into FlowFiles and runs, against a model that keeps every record.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Random, START, add, at, flow, records};
use crate::support::{Scratch, sorted};

/// In the year 2900, so that the engine never believes it.
const FAR: i64 = 27_770_000_000;

#[derive(Clone, Copy)]
struct Event {
    id: i64,
    time: i64,
    group: i64,
    value: Option<i64>,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Fixed { size: i64, slide: i64 },
    Sessions { gap: i64 },
}

#[derive(Default)]
struct Window {
    events: Vec<Event>,
    is_flushed: bool,
}

struct Model {
    kind: Kind,
    lateness: i64,
    watermark: i64,
    /// By group, start and end.
    windows: BTreeMap<(i64, i64, i64), Window>,
    late: Vec<i64>,
}

impl Model {
    fn is_closed(&self, key: &(i64, i64, i64)) -> bool {
        key.2 <= self.watermark || self.windows.get(key).is_some_and(|it| it.is_flushed)
    }

    fn add(&mut self, event: Event) {
        let is_added = match self.kind {
            Kind::Fixed { size, slide } => self.add_to_fixed(event, size, slide),
            Kind::Sessions { gap } => self.add_to_session(event, gap),
        };
        if !is_added {
            self.late.push(event.id);
        } else if event.time < FAR {
            self.watermark = self.watermark.max(event.time - self.lateness);
        }
    }

    fn add_to_fixed(&mut self, event: Event, size: i64, slide: i64) -> bool {
        let starts = (event.time - size + 1..=event.time).filter(|it| (START + it) % slide == 0);
        let keys = Vec::from_iter(starts.map(|start| (event.group, start, start + size)));
        if keys.iter().any(|key| self.is_closed(key)) {
            return false;
        }
        keys.into_iter().for_each(|key| self.windows.entry(key).or_default().events.push(event));
        true
    }

    fn add_to_session(&mut self, event: Event, gap: i64) -> bool {
        let mut own = (event.group, event.time, event.time + gap);
        let overlaps = |key: &(i64, i64, i64)| key.0 == own.0 && key.1 < own.2 && own.1 < key.2;
        let joined = Vec::from_iter(self.windows.keys().copied().filter(overlaps));
        let is_inside = joined.iter().any(|key| key.1 <= event.time);
        if joined.iter().any(|key| self.is_closed(key)) || own.2 <= self.watermark && !is_inside {
            return false;
        }
        let mut events = vec![event];
        for key in joined {
            own = (own.0, own.1.min(key.1), own.2.max(key.2));
            events.extend(self.windows.remove(&key).unwrap().events);
        }
        self.windows.insert(own, Window { events, is_flushed: false });
        true
    }

    fn rows(&self) -> Vec<Value> {
        let mut rows = Vec::new();
        for (&(group, start, end), window) in &self.windows {
            let mut events = window.events.clone();
            events.sort_by_key(|event| (event.time, event.id));
            let values = Vec::from_iter(events.iter().filter_map(|event| event.value));
            let sum = values.iter().copied().reduce(|sum, value| sum + value);
            rows.push(json!({
                "g": group, "window_start": at(start), "window_end": at(end),
                "all": events.len(), "count": values.len(), "sum": sum,
                "min": values.iter().min(), "max": values.iter().max(),
                "mean": sum.map(|sum| sum as f64 / values.len() as f64),
                "first": values.first(), "last": values.last(),
                "distinct": BTreeSet::from_iter(&values).len(),
            }));
        }
        rows
    }
}

fn compare(seed: u64, kind_of: impl Fn(&mut Random) -> Kind) {
    let mut random = Random(seed << 32);
    let kind = kind_of(&mut random);
    let lateness = [0, 3, 25][random.below(3) as usize];
    let window = match kind {
        Kind::Fixed { size, slide } => format!("size: {size}s, slide: {slide}s"),
        Kind::Sessions { gap } => format!("gap: {gap}s"),
    };
    let functions = ["count", "sum", "min", "max", "mean", "first", "last", "distinct"];
    let values = functions.map(|function| format!("{function}: {{{function}: v}}")).join(", ");
    let properties = format!(
        "reader: {{format: jsonl, fields: {{t: timestamp, v: 'int?'}}}}, by: [g],
         window: {{time: t, {window}, lateness: {lateness}s, max_jump: 1d}}, values: {{all: count, {values}}}"
    );
    let mut model =
        Model { kind, lateness, watermark: i64::MIN, windows: BTreeMap::new(), late: Vec::new() };
    let scratch = Scratch::new();
    let mut now = 0;
    for run in 0..=random.below(3) {
        let mut lines = Vec::new();
        for number in 0..200 {
            now += if random.below(25) == 0 { random.below(60) } else { random.below(2) };
            let time = match random.below(40) {
                0 => FAR + random.below(60),
                1..10 => now - random.below(30),
                _ => now,
            };
            let value = Some(random.below(12) - 3).filter(|_| random.below(6) > 0);
            let event = Event { id: run * 1000 + number, time, group: random.below(3), value };
            lines.push(json!({"id": event.id, "t": at(time), "g": event.group, "v": value}));
            model.add(event);
        }
        model.windows.values_mut().for_each(|window| window.is_flushed = true);
        scratch.flow(&flow(&properties, [1, 7, 1000][random.below(3) as usize]));
        add(&scratch, lines);
        scratch.once().exits(0);
    }
    let about = format!("seed {seed}: {kind:?}, lateness {lateness}");
    let late =
        Vec::from_iter(records(&scratch, "late").iter().map(|it| it["id"].as_i64().unwrap()));
    assert_eq!(late, model.late, "{about}");
    let texts = |rows: Vec<Value>| sorted(rows.iter().map(Value::to_string).collect());
    assert_eq!(texts(records(&scratch, "success")), texts(model.rows()), "{about}");
    assert!(!scratch.has("out/invalid"), "{about}");
}

#[test]
fn tumbling_windows_agree_with_the_model() {
    for seed in 0..8 {
        compare(seed, |random| {
            let size = 1 + random.below(30);
            Kind::Fixed { size, slide: size }
        });
    }
}

#[test]
fn sliding_windows_agree_with_the_model() {
    for seed in 100..116 {
        compare(seed, |random| {
            let slide = 1 + random.below(8);
            Kind::Fixed { size: slide + 1 + random.below(25), slide }
        });
    }
}

#[test]
fn sessions_agree_with_the_model() {
    for seed in 200..216 {
        compare(seed, |random| Kind::Sessions { gap: 1 + random.below(12) });
    }
}
