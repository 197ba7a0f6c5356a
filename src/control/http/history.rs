//! The API's calls for lineage and replay.

use anyhow::Context;
use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::json;

use super::Workers;
use super::api::{Answer, Body, DEFAULT_LIMIT, Id, Params, checked_limit};
use crate::control::Request;

/// The default limit on the children of one FlowFile, and on the members of one merge.
const DEFAULT_RELATIVES: u64 = 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HistoryQuery {
    /// `NAME=VALUE`.
    attribute: Option<String>,
    r#where: Option<String>,
    limit: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LineageQuery {
    id: String,
    limit: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReplayBody {
    id: Id,
    step: Option<u64>,
    at: Option<String>,
    to: Option<String>,
}

pub(super) async fn find(State(workers): State<Workers>, params: Params<HistoryQuery>) -> Answer {
    let HistoryQuery { attribute, r#where: condition, limit } = params?.0;
    let pair = |text: &String| {
        let (name, value) = text.split_once('=').context("`attribute` takes `NAME=VALUE`")?;
        anyhow::Ok((name.to_owned(), value.to_owned()))
    };
    let attributes = attribute.iter().map(pair).collect::<anyhow::Result<_>>()?;
    let limit = checked_limit(limit, DEFAULT_LIMIT)?;
    let request = Request::Find { attributes, condition, limit: limit + 1 };
    let page = workers.page(request, 0, limit).await?;
    Ok(Json(json!({"flowfiles": page.items, "more": page.has_more})))
}

pub(super) async fn lineage(
    State(workers): State<Workers>,
    params: Params<LineageQuery>,
) -> Answer {
    let LineageQuery { id, limit } = params?.0;
    workers.answer(Request::Lineage { id, limit: checked_limit(limit, DEFAULT_RELATIVES)? }).await
}

pub(super) async fn replay(State(workers): State<Workers>, body: Body<ReplayBody>) -> Answer {
    let ReplayBody { id, step, at, to } = body?.0;
    if step.is_some() && at.is_some() {
        return Err(anyhow::anyhow!("give `step` or `at`, not both").into());
    }
    workers.answer(Request::Replay { id: id.into(), step, at, to }).await
}
