//! The checker's promise, tried on random flows and random data.
//!
//! A flow grows by random edits, and keeps each edit that still validates. So it ends up needing
//! nearly all that the checker will grant, and a rule that grants too much shows at run time.
//! `SOUNDNESS_SEEDS=100..5000 cargo test testing::soundness` tries more flows.

pub(super) mod random;

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use self::random::{Need, RandomFlow, Rng};
use super::harness::Harness;
use super::places::{Entry, Outlet, Probe};
use super::stand_ins::Sample;
use crate::builtin::registry;
use crate::check::{CheckedFlow, check};
use crate::flow::{Options, Source};
use crate::model::FlowFile;
use crate::processor::{Relationship, Role};
use crate::store::disk::sim::SimDisk;

const SEEDS: Range<u64> = 0..30;
const EDITS: usize = 36;
const SAMPLES: usize = 10;
/// The reasons for which random data may fail in a sound flow.
const BAD_DATA: [&str; 3] = ["so `provides` is not met", "broken JSON", "the content is blank"];

fn checked(random: &RandomFlow) -> Option<CheckedFlow> {
    check(Source::new("random.yaml", &random.to_string()), &Options::default(), &registry())
        .into_flow()
}

pub(super) fn grow(rng: &mut Rng) -> (RandomFlow, CheckedFlow) {
    let mut random = RandomFlow::new(rng);
    let mut flow = checked(&random).unwrap_or_else(|| panic!("{random}"));
    for _ in 0..EDITS {
        let edited = random.edited(rng);
        if let Some(valid) = checked(&edited) {
            random = edited;
            flow = valid;
        }
    }
    (random, flow)
}

/// How many FlowFiles were held to a need in the flow's text, or what went wrong.
fn run(random: &RandomFlow, flow: &CheckedFlow, rng: &mut Rng) -> Result<usize, String> {
    let mut harness = Harness::new(flow.clone(), 0);
    let mut probes = Vec::new();
    for (processor, checked) in flow.processors().iter().enumerate() {
        if checked.spec.role == Role::Source {
            let attributes = [("generate.index", "0"), ("laps", "0")];
            let sample = |_| Sample {
                attributes: attributes.into_iter().collect(),
                content: random::content(rng).into(),
            };
            harness.feed(
                Entry::From(Outlet { processor, relationship: 0 }),
                (0..SAMPLES).map(sample).collect(),
            );
        }
        let outlets =
            (0..checked.outputs.len()).map(|relationship| Outlet { processor, relationship });
        probes.extend(outlets.map(Probe::From).chain([Probe::Into(processor)]));
    }
    probes.iter().for_each(|probe| harness.tap(*probe, usize::MAX));
    let ran = harness.run(SimDisk::new().volume(), Path::new("/store"), Duration::from_secs(60));
    let (summary, tapped) = ran.map_err(|error| error.to_string())?;
    assert!(summary.finished, "{random}");
    // Each `failure` is tapped, so a dead letter is one that the engine kept from its processor.
    if let Some(reason) = summary.processors.iter().find_map(|it| it.reason.clone()) {
        return Err(reason);
    }
    let mut held = 0;
    for (probe, tapped) in probes.into_iter().zip(tapped) {
        let needs = random.needs(probe);
        for (flowfile, _) in &tapped.kept {
            if let Some(breach) = breach(flow, probe, &needs, flowfile) {
                return Err(format!("at {probe:?}: {breach}"));
            }
            held += usize::from(!needs.is_empty());
        }
    }
    Ok(held)
}

/// The first two tests do not rely on the checker; the last holds it to all that it claims to know.
fn breach(
    flow: &CheckedFlow,
    probe: Probe,
    needs: &[&Need],
    flowfile: &FlowFile,
) -> Option<String> {
    if let Some(need) = needs.iter().find(|need| !need.is_met(flowfile)) {
        return Some(format!("{need:?} is not met by {:?}", flowfile.attributes()));
    }
    let facts = match probe {
        Probe::At(_) | Probe::Input(_) => unreachable!("these flows have no ports"),
        Probe::Into(processor) => &flow.processors()[processor].input,
        Probe::From(Outlet { processor, relationship }) => {
            let checked = &flow.processors()[processor];
            let reason = flowfile.get("error.message").unwrap_or_default();
            if checked.spec.relationship(Relationship::FAILURE) == Some(relationship)
                && !BAD_DATA.iter().any(|cause| reason.contains(cause))
            {
                return Some(format!("it failed: {reason}"));
            }
            &checked.outputs[relationship]
        }
    };
    let unforeseen = flowfile.attributes().iter().find(|(name, _)| facts.get(name).is_none());
    facts.breach(flowfile).or(unforeseen.map(|(name, _)| format!("`{name}` is there after all")))
}

/// The range in an environment variable, or else the `usual` one.
pub(super) fn seeds(variable: &str, usual: Range<u64>) -> Range<u64> {
    std::env::var(variable).map_or(usual, |range| {
        let (start, end) = range.split_once("..").unwrap();
        start.parse().unwrap()..end.parse().unwrap()
    })
}

#[test]
fn no_processor_of_a_valid_flow_meets_a_missing_or_mistyped_attribute() {
    let seeds = seeds("SOUNDNESS_SEEDS", SEEDS);
    let [mut held, mut loops, mut merges, mut joins] = [0; 4];
    for seed in seeds.clone() {
        let mut rng = Rng(seed << 32);
        let (random, flow) = grow(&mut rng);
        held += run(&random, &flow, &mut rng)
            .unwrap_or_else(|why| panic!("seed {seed}: {why}\n{random}"));
        let processors = flow.processors();
        let connections = flow.connections();
        loops += usize::from(processors.iter().any(|it| it.in_loop.is_some()));
        merges += usize::from(processors.iter().any(|it| it.type_name == "MergeContent"));
        let fed = processors.iter().filter(|it| it.spec.role != Role::Source).count();
        joins += usize::from(connections.len() > fed);
    }
    // A checker that refused everything would keep its promise too.
    let flows = seeds.count();
    println!(
        "{flows} flows: {loops} with loops, {merges} with merges, {joins} with joins; {held} held"
    );
    assert!(held > 20 * flows && [loops, merges, joins].iter().all(|count| count * 4 > flows));
}
