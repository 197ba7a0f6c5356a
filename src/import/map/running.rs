//! When and how a processor runs: schedules, concurrency, retries and penalties.

use crate::flow::words::quoted;
use crate::import::Converted;
use crate::import::canvas::Component;
use crate::import::mapping::Mapping;
use crate::import::properties::Properties;
use crate::import::syntax::units;
use crate::import::yaml::{Yaml, map};

pub(super) fn apply(p: &Properties, m: &mut Mapping) -> Converted {
    let component = p.component;
    let main = m.main();
    if m.input.is_none() && p.node.has_input() {
        return Err(
            "the processor becomes a source, which cannot have an incoming connection".into()
        );
    }
    if component.concurrency > 1 && m.input.is_some() && !m.takes_many {
        m.steps[main].settings.set("concurrency", component.concurrency);
    }
    let retry = retry(p, m);
    m.steps[main].settings.set("retry", retry);
    loops(p, m);
    let mut schedule = schedule(component, &p.fill("Run Schedule", &component.period)?)?;
    if schedule.get("cron").text().is_some_and(|it| !it.ends_with(" * * * *")) {
        m.note("the cron schedule is in UTC; NiFi uses the time zone of its machine");
    }
    match (m.input, m.scheduled, schedule.get("every").text()) {
        (None, Some(source), _) => {
            if schedule.is_empty() && m.steps[source].kind == "GenerateFlowFile" {
                m.note("this step runs once a second; NiFi runs it as fast as it can");
                schedule = map! {"every" => "1s"};
            }
            m.steps[source].settings.set("schedule", schedule);
        }
        // Each NiFi task takes one FlowFile per run. A scheduled step of ours would take them all.
        (Some(_), _, Some(period)) if !m.takes_many => {
            let rate = map! {"max_count" => component.concurrency.max(1), "period" => period};
            m.before("pace", "ControlRate", rate);
        }
        (Some(input), ..) if !schedule.is_empty() => {
            if !m.takes_many {
                m.note("each scheduled run takes all the queued FlowFiles; NiFi takes only one");
            }
            m.steps[input].settings.set("schedule", schedule);
        }
        _ => {}
    }
    Ok(())
}

pub(super) fn schedule(component: &Component, period: &str) -> Converted<Yaml> {
    let unsupported = || format!("the run schedule {} is not supported", quoted(period));
    if period.trim().is_empty() {
        Ok(Yaml::Absent)
    } else if component.is_cron {
        let first_day = if component.is_recent { 0 } else { 1 };
        Ok(map! {"cron" => units::cron(period, first_day).ok_or_else(unsupported)?})
    } else {
        let millis = units::millis(period).ok_or_else(unsupported)?;
        Ok(map! {"every" => (millis > 0).then(|| units::duration(millis))})
    }
}

/// By default we retry a transient error for ever. NiFi does that only if a loop leads back.
fn retry(p: &Properties, m: &Mapping) -> Yaml {
    let retry = &p.component.retry;
    let duration = |text| units::millis(text).filter(|it| *it > 0).map(units::duration);
    let is_retried = |name: &String| m.transient.contains(name) || name == "failure";
    if m.transient.iter().any(|name| p.node.targets(name).contains(&p.node.index)) {
        Yaml::Absent
    } else if retry.relationships.iter().any(is_retried) {
        map! {
            "attempts" => retry.count.saturating_add(1).min(u32::MAX.into()),
            "backoff" => duration(&retry.backoff),
            "max_backoff" => duration(&retry.max_backoff),
        }
    } else {
        map! {"attempts" => (!m.transient.is_empty()).then_some(1)}
    }
}

/// Drops a failure's loop to the same step. A longer loop gets a delay in place of NiFi's penalty.
fn loops(p: &Properties, m: &mut Mapping) {
    let nodes = &p.node.graph.nodes;
    let failing = m.outlets.iter().filter(|(_, port)| port.1 == "failure").map(|it| &it.0);
    let failing: indexmap::IndexSet<_> = failing.chain(&m.transient).cloned().collect();
    for name in &p.component.retry.relationships {
        if !failing.contains(name) {
            m.note(format!("NiFi retries `{name}`, but this step retries only transient errors"));
        }
    }
    for name in failing {
        let mut targets = p.node.targets(&name);
        if targets.remove(&p.node.index) {
            m.note(format!(
                "the loop on `{name}` is left out: the engine retries transient errors itself, and bad data would only fail again"
            ));
            m.looped.push(name.clone());
        }
        // RetryFlowFile has its own penalty, and a limit.
        let is_on_loop = |to: &usize| {
            nodes[*to].loop_id == nodes[p.node.index].loop_id
                && nodes[*to].component.kind() != "RetryFlowFile"
        };
        if targets.iter().any(is_on_loop) && !m.unused.contains(&name) {
            m.penalize(&name, p.component);
        }
    }
}
