//! A FlowFile's content, streamed at any size, and never with a type that a browser would render.

use std::task::Poll;

use anyhow::anyhow;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tokio::sync::mpsc;

use super::api::Params;
use super::{ApiError, Workers};
use crate::control::{Filter, Reply, Request};

/// How many chunks are read ahead of the client.
const READ_AHEAD: usize = 2;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ContentQuery {
    queue: String,
    id: String,
    /// The most bytes to send.
    limit: Option<u64>,
}

pub(super) async fn download(
    State(workers): State<Workers>,
    params: Params<ContentQuery>,
) -> Result<Response, ApiError> {
    let ContentQuery { queue, id, limit } = params?.0;
    let missing = ApiError::new(StatusCode::NOT_FOUND, format!("{queue} holds no FlowFile {id}"));
    let filter = Filter { ids: vec![id], condition: None };
    let content = limit.unwrap_or(u64::MAX);
    let request = Request::List { queue, filter, offset: 0, limit: 1, content };

    let (sender, mut replies) = mpsc::channel(READ_AHEAD);
    let reading = tokio::spawn(workers.run(move |live, _| {
        live.carry_out(&request, &mut |reply| {
            sender.blocking_send(reply).map_err(|_| anyhow!("the client has gone"))
        })
    }));
    let failed = |why| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, why);
    let Some(Reply::FlowFile(flowfile)) = replies.recv().await else {
        reading.await.map_err(|bug| failed(bug.to_string()))??;
        return Err(missing);
    };
    let length = flowfile.size.min(content);
    // Damage in the first chunk gives an error message. Later damage cuts the response short.
    let mut first = if length > 0 { replies.recv().await } else { None };
    if let Some(Reply::Damaged(why)) = first {
        return Err(failed(why));
    }
    let chunks = futures_util::stream::poll_fn(move |cx| {
        let next = first.take().map_or_else(|| replies.poll_recv(cx), |it| Poll::Ready(Some(it)));
        next.map(|reply| match reply? {
            Reply::Content(chunk) => Some(Ok(chunk)),
            Reply::Damaged(why) => Some(Err(why)),
            _ => None,
        })
    });
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".into()),
        (CONTENT_DISPOSITION, format!("attachment; filename={}", flowfile.uuid)),
        (CONTENT_LENGTH, length.to_string()),
    ];
    Ok((headers, Body::from_stream(chunks)).into_response())
}
