//! `/api/status`: the queues and the processors' counters at one moment.

use axum::Json;
use axum::extract::State;
use serde_json::{Map, Value, json};

use super::Workers;
use super::api::Answer;
use crate::engine::ProcessorSummary;

pub(super) async fn status(State(workers): State<Workers>) -> Answer {
    let work = workers.run(|live, flows| {
        let mut status = serde_json::to_value(live.overview(flows))?;
        let summary = flows.summary();
        status["version"] = env!("CARGO_PKG_VERSION").into();
        status["uptime"] = summary.elapsed.as_secs_f64().into();
        status["processors"] = summary.processors.iter().map(processor).collect();
        Ok(Json(status))
    });
    work.await
}

fn processor(it: &ProcessorSummary) -> Value {
    let sent = it.sent.iter().map(|sent| (sent.relationship.clone(), sent.count.into()));
    json!({
        "name": format!("{}/{}", it.flow, it.name),
        "taken": it.taken,
        "sent": Map::from_iter(sent),
        "expired": it.expired,
        "dead_letters": it.dead_letters,
        "problems": it.problems,
        "transactions": it.meter.transactions(),
        "busy": it.meter.busy.as_secs_f64(),
        "rollbacks": it.meter.rollbacks,
        "fault": it.fault,
        "blocked_by": it.blocked_by,
    })
}
