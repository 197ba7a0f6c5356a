//! When and how a processor runs: schedules, concurrency, retries and penalties.

use crate::flow::words::quoted;
use crate::import::Carried;
use crate::import::canvas::Component;
use crate::import::mapping::Mapping;
use crate::import::properties::Properties;
use crate::import::surroundings::Surroundings;
use crate::import::syntax::units;
use crate::import::yaml::{Yaml, map};

pub(super) fn settle(
    properties: &Properties,
    mapping: &mut Mapping,
    place: Surroundings,
) -> Carried {
    let component = properties.component;
    let main = mapping.main();
    if mapping.entry.is_none() && place.has_input() {
        return Err("it has input, and its counterpart takes none".into());
    }
    if component.concurrency > 1 && mapping.entry.is_some() && !mapping.takes_many {
        mapping.steps[main].settings.push(("concurrency", component.concurrency.into()));
    }
    let retry = retry(component, mapping, place);
    mapping.steps[main].settings.push(("retry", retry));
    loops(component, mapping, place);
    let schedule = schedule(component, &properties.fill("Run Schedule", &component.period)?)?;
    if component.is_cron && schedule.get("cron").text().is_some_and(|it| !it.ends_with(" * * * *"))
    {
        mapping.note("its schedule is in UTC, and NiFi's is in the time zone of its machine");
    }
    match (mapping.entry, mapping.clock, schedule.get("every").text()) {
        (None, Some(clock), _) => {
            let is_nonstop = schedule.is_empty() && mapping.steps[clock].kind == "GenerateFlowFile";
            if is_nonstop {
                mapping.note("NiFi runs it without a pause, and here it runs every second");
            }
            let schedule = if is_nonstop {
                map! {"every" => "1s"}
            } else {
                schedule
            };
            mapping.steps[clock].settings.push(("schedule", schedule));
        }
        (None, None, _) => {}
        // Each of NiFi's tasks takes one FlowFile at each tick, where we would take all that wait.
        (Some(_), _, Some(period)) if !mapping.takes_many => {
            let rate = map! {"max_count" => component.concurrency.max(1), "period" => period};
            mapping.before("pace", "ControlRate", rate);
        }
        (Some(entry), ..) if !schedule.is_empty() => {
            if !mapping.takes_many {
                mapping.note("at each tick it takes all the FlowFiles that wait, and in NiFi one");
            }
            mapping.steps[entry].settings.push(("schedule", schedule));
        }
        (Some(_), ..) => {}
    }
    Ok(())
}

pub(super) fn schedule(component: &Component, period: &str) -> Carried<Yaml> {
    let odd = || format!("its schedule, {}, has no counterpart", quoted(period));
    Ok(match period.trim() {
        "" => Yaml::Absent,
        _ if component.is_cron => {
            map! {"cron" => units::cron(period, usize::from(!component.is_recent())).ok_or_else(odd)?}
        }
        _ => {
            map! {"every" => Some(units::millis(period).ok_or_else(odd)?).filter(|it| *it > 0).map(units::duration)}
        }
    })
}

/// We try a transient error again without end, unless told otherwise. NiFi does so only by a loop.
fn retry(component: &Component, mapping: &Mapping, place: Surroundings) -> Yaml {
    let retry = &component.retry;
    let duration = |text| units::millis(text).filter(|it| *it > 0).map(units::duration);
    let is_retried = |name: &String| mapping.faults.contains(name) || name == "failure";
    if mapping.faults.iter().any(|name| place.targets(name).contains(&place.node)) {
        Yaml::Absent
    } else if retry.relationships.iter().any(is_retried) {
        map! {
            "attempts" => retry.count.saturating_add(1).min(u32::MAX.into()),
            "backoff" => duration(&retry.backoff),
            "max_backoff" => duration(&retry.max_backoff),
        }
    } else {
        map! {"attempts" => (!mapping.faults.is_empty()).then_some(1)}
    }
}

/// Without NiFi's penalty, what fails in a loop would go round at full speed.
fn loops(component: &Component, mapping: &mut Mapping, place: Surroundings) {
    let nodes = &place.graph.nodes;
    let failing = mapping.outlets.iter().filter(|(_, port)| port.1 == "failure").map(|it| &it.0);
    let failing: indexmap::IndexSet<_> = failing.chain(&mapping.faults).cloned().collect();
    for name in &component.retry.relationships {
        if !failing.contains(name) {
            mapping.note(format!(
                "only transient errors are tried again, and not what goes to `{name}`"
            ));
        }
    }
    for name in failing {
        let mut targets = place.targets(&name);
        if targets.remove(&place.node) {
            mapping.note(format!(
                "the loop on `{name}` is left out: a transient error is tried again anyway, and bad data would only fail again"
            ));
            mapping.looped.push(name.clone());
        }
        // RetryFlowFile has a penalty of its own, and an end.
        let circles = |to: &usize| {
            nodes[*to].circuit == nodes[place.node].circuit
                && nodes[*to].component.kind() != "RetryFlowFile"
        };
        if targets.iter().any(circles) && !mapping.unused.contains(&name) {
            mapping.penalize(&name, component);
        }
    }
}
