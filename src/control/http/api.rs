//! The JSON API. It turns paths into [`Request`]s, and their replies into one answer.
//!
//! Unknown keys are refused everywhere, so that a misspelt filter never means "all".

use anyhow::{Context, anyhow, bail, ensure};
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::{ApiError, Workers, content, graph, history, selection, status};
use crate::control::{Filter, Reply, Request};
use crate::flow::words::counted;

pub(super) const DEFAULT_LIMIT: u64 = 50;
const MAX_LIMIT: u64 = 1000;
/// A page of a list ends early once it has this many bytes.
const PAGE_BYTES: usize = 4 << 20;

pub(super) type Answer = Result<Json<Value>, ApiError>;
pub(super) type Params<T> = Result<Query<T>, QueryRejection>;
pub(super) type Body<T> = Result<Json<T>, JsonRejection>;

pub(super) fn routes() -> Router<Workers> {
    Router::new()
        .route("/status", get(status::status))
        .route("/flows", get(graph::flows))
        .route("/queue", get(list))
        .route("/queue/content", get(content::download))
        .route("/queue/select", post(select))
        .route("/queue/requeue", post(requeue))
        .route("/queue/move", post(move_to))
        .route("/queue/purge", post(purge))
        .route("/history", get(history::find))
        .route("/lineage", get(history::lineage))
        .route("/replay", post(history::replay))
        .route("/state", get(state))
        .route("/state/set", post(set_state))
        .route("/state/reset", post(reset_state))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct QueueQuery {
    queue: String,
    id: Option<String>,
    r#where: Option<String>,
    #[serde(default)]
    offset: u64,
    limit: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct QueueBody {
    queue: String,
    to: Option<String>,
    #[serde(default, deserialize_with = "not_null")]
    ids: Option<Vec<Id>>,
    #[serde(default, deserialize_with = "not_null")]
    r#where: Option<String>,
    #[serde(default, deserialize_with = "not_null")]
    selection: Option<String>,
    #[serde(default)]
    confirm: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "the number or the UUID of a FlowFile")]
pub(super) enum Id {
    Number(u64),
    Text(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StateQuery {
    processor: Option<String>,
    #[serde(default)]
    offset: u64,
    limit: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StateChange {
    processor: String,
    #[serde(default, deserialize_with = "not_null")]
    key: Option<String>,
    value: Option<Value>,
    #[serde(default)]
    confirm: bool,
}

/// A missing filter means "all". `null` is refused, so that a client's unset variable cannot mean that.
fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

pub(super) fn checked_limit(limit: Option<u64>, default: u64) -> anyhow::Result<u64> {
    let limit = limit.unwrap_or(default);
    ensure!((1..=MAX_LIMIT).contains(&limit), "`limit` must be from 1 to {MAX_LIMIT}");
    Ok(limit)
}

/// One page of a list, bounded in items and in bytes.
#[derive(Default)]
pub(super) struct Page {
    pub items: Vec<Value>,
    pub has_more: bool,
}

impl Page {
    /// The offset of the next page, if there is one.
    fn next(&self, offset: u64) -> Option<u64> {
        self.has_more.then(|| offset + self.items.len() as u64)
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        match id {
            Id::Number(number) => number.to_string(),
            Id::Text(text) => text,
        }
    }
}

impl QueueBody {
    /// The queue and the filter. A move must take `to` out first, since other requests refuse it.
    fn split(self, workers: &Workers) -> anyhow::Result<(String, Filter)> {
        ensure!(self.to.is_none(), "only a move takes `to`");
        if let Some(selection) = &self.selection {
            let is_alone = self.ids.is_none() && self.r#where.is_none();
            ensure!(is_alone, "`selection` cannot be combined with `ids` or `where`");
            let filter = workers.selections.filter(selection, &self.queue)?;
            return Ok((self.queue, filter));
        }
        let is_empty = self.ids.as_ref().is_some_and(Vec::is_empty);
        ensure!(!is_empty, "`ids` is empty; leave it out to mean the whole queue");
        let ids = self.ids.into_iter().flatten().map(Into::into).collect();
        Ok((self.queue, Filter { ids, condition: self.r#where }))
    }
}

async fn list(State(workers): State<Workers>, params: Params<QueueQuery>) -> Answer {
    let QueueQuery { queue, id, r#where, offset, limit } = params?.0;
    let limit = checked_limit(limit, DEFAULT_LIMIT)?;
    let filter = Filter { ids: id.into_iter().collect(), condition: r#where };
    // An id matches only one FlowFile, so the rest of the queue need not be read.
    let most = if filter.ids.is_empty() { limit + 1 } else { 1 };
    let request = Request::List { queue, filter, offset, limit: most, content: 0 };
    let page = workers.page(request, 0, limit).await?;
    Ok(Json(json!({"flowfiles": page.items, "next": page.next(offset)})))
}

async fn select(State(workers): State<Workers>, body: Body<QueueBody>) -> Answer {
    let (queue, filter) = body?.0.split(&workers)?;
    let selections = workers.selections.clone();
    let work = workers.run(move |live, _| {
        let (ids, count) = selection::ids_of(live, &queue, filter)?;
        let selection = (count > 0).then(|| selections.add(queue, ids));
        Ok(Json(json!({"count": count, "selection": selection})))
    });
    work.await
}

async fn requeue(State(workers): State<Workers>, body: Body<QueueBody>) -> Answer {
    let (queue, filter) = body?.0.split(&workers)?;
    workers.answer(Request::Requeue { queue, filter }).await
}

async fn move_to(State(workers): State<Workers>, body: Body<QueueBody>) -> Answer {
    let mut body = body?.0;
    let to = body.to.take().context("a move needs `to`, the name of a queue")?;
    let (queue, filter) = body.split(&workers)?;
    workers.answer(Request::Move { queue, to, filter }).await
}

async fn purge(State(workers): State<Workers>, body: Body<QueueBody>) -> Answer {
    let body = body?.0;
    let is_confirmed = body.confirm;
    let (queue, filter) = body.split(&workers)?;
    workers.answer(Request::purge(queue, filter, is_confirmed)).await
}

async fn state(State(workers): State<Workers>, params: Params<StateQuery>) -> Answer {
    let StateQuery { processor, offset, limit } = params?.0;
    let limit = checked_limit(limit, DEFAULT_LIMIT)?;
    let page = workers.page(Request::State { processor, key: None }, offset, limit).await?;
    Ok(Json(json!({"state": page.items, "next": page.next(offset)})))
}

async fn set_state(State(workers): State<Workers>, body: Body<StateChange>) -> Answer {
    let StateChange { processor, key: Some(key), value: Some(value), confirm } = body?.0 else {
        return Err(anyhow!("setting state needs `key` and `value`").into());
    };
    if !confirm {
        return Err(ApiError::unconfirmed("replaces the key's value"));
    }
    workers.answer(Request::SetState { processor, key, value: value.to_string() }).await
}

async fn reset_state(State(workers): State<Workers>, body: Body<StateChange>) -> Answer {
    let StateChange { processor, key, value, confirm } = body?.0;
    if value.is_some() {
        return Err(anyhow!("a reset takes no `value`").into());
    } else if !confirm {
        return Err(ApiError::unconfirmed("deletes state"));
    }
    workers.answer(Request::ResetState { processor, key }).await
}

impl Workers {
    /// Carries out a request that has one reply. Only an unconfirmed purge replies with a count.
    pub(super) async fn answer(self, request: Request) -> Answer {
        let work = self.run(move |live, _| {
            let mut answer = Value::Null;
            live.carry_out(&request, &mut |reply| {
                answer = match reply {
                    Reply::Changed { count, to } => json!({"count": count, "to": to}),
                    Reply::Replayed { id, uuid, to } => json!({"id": id, "uuid": uuid, "to": to}),
                    Reply::Lineage(lineage) => serde_json::to_value(lineage)?,
                    Reply::Count(count) => {
                        let all = counted(count as usize, "FlowFile");
                        bail!(ApiError::unconfirmed(&format!("deletes {all}")));
                    }
                    _ => Value::Null,
                };
                Ok(())
            })?;
            Ok(Json(answer))
        });
        work.await
    }

    /// Collects up to `limit` FlowFiles or state entries, after skipping the first `skip` replies.
    pub(super) async fn page(
        self,
        request: Request,
        skip: u64,
        limit: u64,
    ) -> Result<Page, ApiError> {
        let work = self.run(move |live, _| {
            let mut page = Page::default();
            let mut seen = 0;
            let mut bytes = 0;
            let outcome = live.carry_out(&request, &mut |reply| {
                seen += 1;
                let item = match reply {
                    Reply::FlowFile(flowfile) if seen > skip => serde_json::to_value(flowfile)?,
                    Reply::State(entry) if seen > skip => serde_json::to_value(entry)?,
                    _ => return Ok(()),
                };
                page.has_more = page.items.len() as u64 == limit || bytes >= PAGE_BYTES;
                // This error only ends the request early.
                ensure!(!page.has_more, "the page is full");
                bytes += item.to_string().len();
                page.items.push(item);
                Ok(())
            });
            if page.has_more { Ok(page) } else { outcome.map(|()| page) }
        });
        work.await
    }
}
