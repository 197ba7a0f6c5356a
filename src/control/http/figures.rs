//! The engine's figures at one moment, which `/api/status` and `/metrics` both show.

use axum::Json;
use axum::extract::State;
use serde_json::{Map, Value, json};

use super::Workers;
use super::api::Answer;
use crate::control::{Live, Overview};
use crate::engine::{Flows, ProcessorSummary, Status, Summary};

pub(super) struct Figures {
    pub summary: Summary,
    pub overview: Overview,
}

impl Figures {
    pub fn of(live: &Live, flows: &Flows) -> Self {
        let status = Status::of_running(flows);
        let reloads = live.reloads.lock().clone();
        let overview = Overview { status, running: true, reloads: Some(reloads) };
        Self { summary: flows.summary(), overview }
    }
}

pub(super) async fn status(State(workers): State<Workers>) -> Answer {
    let work = workers.run(|live, flows| {
        let Figures { summary, overview } = Figures::of(live, flows);
        let mut status = serde_json::to_value(overview)?;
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
