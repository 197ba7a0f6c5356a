//! The JSON API. It turns paths into [`Request`]s, and their replies into one answer.
//!
//! Unknown keys are refused everywhere, so that a misspelt filter never means "all".

use anyhow::{bail, ensure};
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::{Failure, Workers, content, figures, graph, history, selection};
use crate::control::{Filter, Live, Reply, Request};
use crate::flow::words::counted;

const DEFAULT_LIMIT: u64 = 50;
const MAX_LIMIT: u64 = 1000;
/// A page of a list ends early once it has this many bytes.
const PAGE_BYTES: usize = 4 << 20;

pub(super) type Answer = Result<Json<Value>, Failure>;
pub(super) type Params<T> = Result<Query<T>, QueryRejection>;
pub(super) type Body<T> = Result<Json<T>, JsonRejection>;

pub(super) fn routes() -> Router<Workers> {
    Router::new()
        .route("/status", get(figures::status))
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
struct Listing {
    queue: String,
    id: Option<String>,
    r#where: Option<String>,
    #[serde(default)]
    offset: u64,
    limit: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Choice {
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
struct StateListing {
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

/// Leaving a filter out means "all", which a client's unset variable must not.
fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

pub(super) fn checked_limit(limit: u64) -> anyhow::Result<u64> {
    ensure!((1..=MAX_LIMIT).contains(&limit), "`limit` must be from 1 to {MAX_LIMIT}");
    Ok(limit)
}

/// One page of a list, bounded in items and in bytes.
pub(super) struct Page {
    items: Vec<Value>,
    offset: u64,
    pub limit: u64,
    bytes: usize,
    has_more: bool,
}

impl Page {
    pub fn new(offset: u64, limit: Option<u64>) -> anyhow::Result<Self> {
        let limit = checked_limit(limit.unwrap_or(DEFAULT_LIMIT))?;
        Ok(Self { items: Vec::new(), offset, limit, bytes: 0, has_more: false })
    }

    /// Fails when the page is full, which ends the request.
    pub fn add(&mut self, item: impl Serialize) -> anyhow::Result<()> {
        self.has_more = self.items.len() as u64 == self.limit || self.bytes >= PAGE_BYTES;
        ensure!(!self.has_more, "the page is full");
        let item = serde_json::to_value(item)?;
        self.bytes += item.to_string().len();
        self.items.push(item);
        Ok(())
    }

    /// The items, and the offset of the next page if there is one.
    pub fn finish(self, outcome: anyhow::Result<()>) -> anyhow::Result<(Vec<Value>, Option<u64>)> {
        outcome.or_else(|error| if self.has_more { Ok(()) } else { Err(error) })?;
        let next = self.has_more.then(|| self.offset + self.items.len() as u64);
        Ok((self.items, next))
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

impl Choice {
    /// Its queue and its filter. `to` must have been taken by a request that has a use for it.
    fn split(self, workers: &Workers) -> anyhow::Result<(String, Filter)> {
        ensure!(self.to.is_none(), "only a move takes `to`");
        if let Some(selection) = &self.selection {
            let is_alone = self.ids.is_none() && self.r#where.is_none();
            ensure!(is_alone, "a `selection` goes without `ids` and `where`");
            let filter = workers.selections.filter(selection, &self.queue)?;
            return Ok((self.queue, filter));
        }
        let is_empty = self.ids.as_ref().is_some_and(Vec::is_empty);
        ensure!(!is_empty, "`ids` is empty; leave it out to mean the whole queue");
        let ids = self.ids.into_iter().flatten().map(Into::into).collect();
        Ok((self.queue, Filter { ids, condition: self.r#where }))
    }
}

async fn list(State(workers): State<Workers>, params: Params<Listing>) -> Answer {
    let Listing { queue, id, r#where, offset, limit } = params?.0;
    let mut page = Page::new(offset, limit)?;
    let filter = Filter { ids: id.into_iter().collect(), condition: r#where };
    // Only one FlowFile has an id, so the rest of the queue need not be read.
    let limit = if filter.ids.is_empty() { page.limit + 1 } else { 1 };
    let request = Request::List { queue, filter, offset, limit, content: 0 };
    let work = workers.run(move |live, _| {
        let outcome = live.carry_out(&request, &mut |reply| match reply {
            Reply::FlowFile(flowfile) => page.add(flowfile),
            _ => Ok(()),
        });
        let (flowfiles, next) = page.finish(outcome)?;
        Ok(Json(json!({"flowfiles": flowfiles, "next": next})))
    });
    work.await
}

async fn select(State(workers): State<Workers>, body: Body<Choice>) -> Answer {
    let ((queue, filter), selections) = (body?.0.split(&workers)?, workers.selections.clone());
    let work = workers.run(move |live, _| {
        let (ids, count) = selection::ids_of(live, &queue, filter)?;
        let selection = (count > 0).then(|| selections.add(queue, ids));
        Ok(Json(json!({"count": count, "selection": selection})))
    });
    work.await
}

async fn requeue(State(workers): State<Workers>, body: Body<Choice>) -> Answer {
    let (queue, filter) = body?.0.split(&workers)?;
    workers.run(|live, _| one_reply(live, &Request::Requeue { queue, filter })).await
}

async fn move_to(State(workers): State<Workers>, body: Body<Choice>) -> Answer {
    let mut choice = body?.0;
    let to = choice.to.take().ok_or(anyhow::anyhow!("a move needs `to`, the name of a queue"))?;
    let (queue, filter) = choice.split(&workers)?;
    workers.run(|live, _| one_reply(live, &Request::Move { queue, to, filter })).await
}

async fn purge(State(workers): State<Workers>, body: Body<Choice>) -> Answer {
    let choice = body?.0;
    let (is_confirmed, (queue, filter)) = (choice.confirm, choice.split(&workers)?);
    let request = match is_confirmed {
        true => Request::Purge { queue, filter },
        false => Request::Count { queue, filter },
    };
    workers.run(move |live, _| one_reply(live, &request)).await
}

async fn state(State(workers): State<Workers>, params: Params<StateListing>) -> Answer {
    let StateListing { processor, offset, limit } = params?.0;
    let mut page = Page::new(offset, limit)?;
    let mut seen = 0;
    let work = workers.run(move |live, _| {
        let outcome = live.carry_out(&Request::State { processor }, &mut |reply| {
            seen += 1;
            match reply {
                Reply::State(entry) if seen > offset => page.add(entry),
                _ => Ok(()),
            }
        });
        let (state, next) = page.finish(outcome)?;
        Ok(Json(json!({"state": state, "next": next})))
    });
    work.await
}

async fn set_state(State(workers): State<Workers>, body: Body<StateChange>) -> Answer {
    let StateChange { processor, key: Some(key), value: Some(value), confirm } = body?.0 else {
        return Err(anyhow::anyhow!("setting state needs `key` and `value`").into());
    };
    if !confirm {
        return Err(Failure::unconfirmed("replaces the key's value"));
    }
    let request = Request::SetState { processor, key, value: value.to_string() };
    workers.run(move |live, _| one_reply(live, &request)).await
}

async fn reset_state(State(workers): State<Workers>, body: Body<StateChange>) -> Answer {
    match body?.0 {
        StateChange { value: Some(_), .. } => {
            Err(anyhow::anyhow!("a reset takes no `value`").into())
        }
        StateChange { confirm: false, .. } => Err(Failure::unconfirmed("forgets state")),
        StateChange { processor, key, .. } => {
            workers.run(|live, _| one_reply(live, &Request::ResetState { processor, key })).await
        }
    }
}

/// Carries out a request that has one reply. A count is that of what a purge would destroy.
pub(super) fn one_reply(live: &Live, request: &Request) -> anyhow::Result<Json<Value>> {
    let mut answer = Value::Null;
    live.carry_out(request, &mut |reply| {
        match reply {
            Reply::Changed { count, to } => answer = json!({"count": count, "to": to}),
            Reply::Replayed { id, uuid, to } => answer = json!({"id": id, "uuid": uuid, "to": to}),
            Reply::Lineage(lineage) => answer = serde_json::to_value(lineage)?,
            Reply::Count(count) => {
                let all = counted(count as usize, "FlowFile");
                bail!(Failure::unconfirmed(&format!("deletes {all}")));
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(Json(answer))
}
