//! A flow with sub-flows means the same as its twin, which has the same steps in one file.
//!
//! `plan` makes a random flat flow, right or wrong, and `cut` moves parts of it into sub-flows.
//! `TWIN_SEEDS=100..5000 cargo test testing::twins` tries more flows.

mod cut;
mod plan;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use regex::Regex;

use self::cut::Cut;
use self::plan::{Plan, flattened};
use super::harness::Harness;
use super::places::{Entry, Outlet, Probe};
use super::soundness::random::{self, Rng};
use super::soundness::seeds;
use super::stand_ins::Sample;
use crate::builtin::registry;
use crate::check::{CheckedFlow, Facts, Report, check};
use crate::flow::{Code, Options, Severity, Source};
use crate::processor::{Role, Unconnected};
use crate::store::disk::sim::SimDisk;

const SEEDS: Range<u64> = 0..60;
const SAMPLES: usize = 4;
/// How the note starts that names the other instances with the same finding.
const FOLDED: &str = "the same holds in ";

/// What at least one in twenty of the flows must have.
const SHAPES: [&str; 23] = [
    "nesting",
    "several ports",
    "an input straight to an output",
    "fan-in at a port",
    "fan-out at a port",
    "a loop through a port",
    "a dropped output",
    "dead letters at an output",
    "a typed port",
    "a typed connection at a port",
    "one file with two different `with`",
    "a string parameter",
    "an int parameter",
    "a list parameter",
    "a map parameter",
    "a value handed down",
    "an error",
    "a warning",
    "a finding about a port",
    "one finding for several instances",
    "a strict run",
    "a lenient run",
    "dead letters in a run",
];

type Lines = BTreeSet<String>;

/// Each finding as the flat flow would word it, once for each instance that it holds in.
fn findings(report: &Report, titles: &[(String, String)]) -> Lines {
    let mut lines = Lines::new();
    for finding in report.diagnostics() {
        let mut messages = vec![finding.message.clone()];
        let around = report.source().instances_around(finding.span.unwrap());
        for others in finding.notes.iter().filter_map(|note| note.strip_prefix(FOLDED)) {
            for other in others.split('`').skip(1).step_by(2) {
                let own = format!("`{}", around[0].name);
                messages.push(finding.message.replace(&own, &format!("`{other}")));
            }
        }
        for message in messages {
            let retitled = titles.iter().find_map(|(title, flat)| {
                message.strip_prefix(title).map(|rest| format!("{flat}{rest}"))
            });
            let mut message = flattened(&retitled.unwrap_or(message));
            if finding.code == Code::UnboundedLoop {
                // The order of a loop's steps follows that of the connections in the files.
                message =
                    format!("{:?}", BTreeSet::from_iter(message.split('`').skip(1).step_by(2)));
            }
            lines.insert(format!("{:?} {}: {message}", finding.severity, finding.code));
        }
    }
    lines
}

fn known(facts: &Facts) -> String {
    let mut attributes = Lines::new();
    for (name, fact) in facts.attributes() {
        let values = Vec::from_iter(fact.fixed_values());
        attributes.insert(format!("{name}: {fact} {values:?} {:?}", fact.choices()));
    }
    format!("{attributes:?} {:?}", Vec::from_iter(facts.content()))
}

/// What the checker knows of each step and each connection.
fn knowledge(flow: &CheckedFlow) -> Lines {
    let steps = flow.processors().iter().map(|it| {
        let settings = (it.type_name, &it.dropped, it.in_loop.is_some(), &it.requires);
        format!("{} {settings:?} {}", it.name, known(&it.input))
    });
    let connections = flow
        .connections()
        .iter()
        .map(|it| format!("{} {:?} {}", it.queue, (&it.order, &it.contract), known(&it.facts)));
    steps.chain(connections).map(|line| flattened(&line)).collect()
}

/// The FlowFiles that each step takes and drops. Dead letters are listed too if `seed` is even,
/// and are otherwise left to the engine, which counts them.
fn results(flow: &CheckedFlow, seed: u64) -> Lines {
    let mut harness = Harness::new(flow.clone(), 0);
    let mut probes = Vec::new();
    for (processor, step) in flow.processors().iter().enumerate() {
        if step.spec.role == Role::Source {
            let mut rng = Rng(seed);
            let attributes = [("generate.index", "0"), ("laps", "0"), ("filename", "f")];
            let sample = |_| Sample {
                attributes: attributes.into_iter().collect(),
                content: random::content(&mut rng).into(),
            };
            let outlet = Outlet { processor, relationship: 0 };
            harness.feed(Entry::From(outlet), (0..SAMPLES).map(sample).collect());
        }
        probes.push((step.name.clone(), Probe::Into(processor)));
        for (relationship, declared) in step.spec.relationships.iter().enumerate() {
            let is_failure = step.spec.unconnected(relationship) == Unconnected::DeadLetter;
            if step.dropped[relationship] && !is_failure || is_failure && seed.is_multiple_of(2) {
                let name = format!("{}.{}", step.name, declared.name);
                probes.push((name, Probe::From(Outlet { processor, relationship })));
            }
        }
    }
    probes.iter().for_each(|(_, probe)| harness.tap(*probe, usize::MAX));
    let ran = harness.run(SimDisk::new().volume(), Path::new("/store"), Duration::from_secs(60));
    let (summary, tapped) = ran.unwrap();
    assert!(summary.finished, "seed {seed}");

    let uuid = Regex::new("[0-9a-f]{8}-[0-9a-f-]{27}").unwrap();
    let mut counts = BTreeMap::<_, usize>::new();
    for ((place, _), tapped) in probes.iter().zip(tapped) {
        for (flowfile, content) in tapped.kept {
            let attributes = BTreeMap::from_iter(flowfile.attributes().iter());
            let content = String::from_utf8(content.unwrap()).unwrap();
            let line = format!("{place}: {attributes:?} {content:?}");
            *counts.entry(flattened(&uuid.replace_all(&line, "UUID"))).or_default() += 1;
        }
    }
    for step in summary.processors.iter().filter(|it| it.dead_letters > 0) {
        counts.insert(
            flattened(&format!("dead letters of {}", step.name)),
            step.dead_letters as usize,
        );
    }
    counts.into_iter().map(|(line, count)| format!("{line} x {count}")).collect()
}

/// Compares the twins of one seed, and tells which shapes they have.
fn compare(seed: u64) -> BTreeSet<&'static str> {
    let plan = Plan::random(&mut Rng(seed << 32));
    let Cut { files, titles, mut shapes } = cut::cut(&plan);
    let flat_text = serde_yaml::to_string(&plan.flat()).unwrap();
    let same = |what: &str, ours: &Lines, theirs: &Lines| {
        let texts = files.iter().map(|(path, text)| format!("# {path}\n{text}"));
        assert!(
            ours == theirs,
            "{}# flat.yaml\n{flat_text}\nseed {seed}: the {what} differ\nonly with sub-flows: {:#?}\nonly in the twin: {:#?}",
            String::from_iter(texts),
            ours - theirs,
            theirs - ours,
        );
    };
    let mut note = |shape, is_there: bool| shapes.extend(is_there.then_some(shape));

    let registry = registry();
    let flat = check(Source::new("flat.yaml", &flat_text), &Options::default(), &registry);
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("parts")).unwrap();
    files.iter().for_each(|(path, text)| std::fs::write(folder.path().join(path), text).unwrap());
    let nested =
        check(Source::read(&folder.path().join("flow.yaml")), &Options::default(), &registry);
    // The stored version must not need the files.
    drop(folder);

    same("findings", &findings(&nested, &titles), &findings(&flat, &[]));
    for finding in nested.diagnostics() {
        note(if finding.severity == Severity::Error { "an error" } else { "a warning" }, true);
        note(
            "a finding about a port",
            ["the input", "the output"].iter().any(|it| finding.message.starts_with(it)),
        );
        note(
            "one finding for several instances",
            finding.notes.iter().any(|it| it.starts_with(FOLDED)),
        );
    }
    assert_eq!(nested.draft().is_some(), flat.draft().is_some(), "seed {seed}");
    if let Some((nested, flat)) = nested.draft().zip(flat.draft()) {
        same("facts", &knowledge(nested), &knowledge(flat));
    }

    let Some((nested, flat)) = nested.into_flow().zip(flat.into_flow()) else { return shapes };
    let expected = results(&flat, seed);
    assert!(!expected.is_empty(), "seed {seed}");
    same("results", &results(&nested, seed), &expected);
    let (source, options) = nested.frozen().thaw();
    let stored = check(source, &options, &registry);
    assert!(!stored.has_errors(), "seed {seed}: {}", stored.render(false));
    let stored = stored.into_flow().unwrap();
    same("facts of the stored version", &knowledge(&stored), &knowledge(&flat));
    same("results of the stored version", &results(&stored, seed), &expected);

    note(if plan.is_lenient { "a lenient run" } else { "a strict run" }, true);
    note("dead letters in a run", expected.iter().any(|line| line.starts_with("dead letters")));
    let loop_of = |step: usize| nested.processors()[step].in_loop;
    for port in nested.instances().iter().flat_map(|instance| &instance.ports) {
        let mut loops = port.fed_by.iter().filter_map(|(step, _)| loop_of(*step));
        note(
            "a loop through a port",
            loops.any(|it| port.feeds.iter().any(|(to, _)| loop_of(*to) == Some(it))),
        );
    }
    shapes
}

#[test]
fn a_flow_with_sub_flows_gets_the_findings_facts_and_results_of_its_inlined_twin() {
    let seeds = seeds("TWIN_SEEDS", SEEDS);
    let mut counts = BTreeMap::from(SHAPES.map(|shape| (shape, 0)));
    for shape in seeds.clone().flat_map(compare) {
        *counts.get_mut(shape).unwrap() += 1;
    }
    let flows = seeds.count();
    println!("of {flows} flows: {counts:#?}");
    assert!(counts.values().all(|count| count * 20 >= flows));
}
