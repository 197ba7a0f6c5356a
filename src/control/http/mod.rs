//! What `--listen` serves: health, metrics, the JSON API, and the page that uses it.
//!
//! Every request passes the `guard`. Whatever touches the engine runs on a thread that may block.

mod api;
mod content;
mod error;
mod graph;
mod guard;
mod history;
mod metrics;
mod page;
mod selection;
mod status;

use std::net::TcpListener;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use tokio::sync::Semaphore;

use self::error::ApiError;
pub(crate) use self::guard::{Access, Token};
use super::LiveEngine;
use crate::engine::{self, Flows};

/// How many requests may use the engine at once. Requests that need no token have their own limit,
/// so that neither kind can block the other.
const OPEN_WORKERS: usize = 2;
const API_WORKERS: usize = 16;

/// Gives handlers access to the engine.
#[derive(Clone)]
struct Workers {
    live: Arc<LiveEngine>,
    permits: Arc<Semaphore>,
    selections: Arc<selection::Selections>,
}

/// Answers on `listener` for as long as the process lives.
pub(crate) fn serve(
    listener: TcpListener,
    access: Access,
    live: Arc<LiveEngine>,
) -> std::io::Result<()> {
    let workers = |count| {
        let permits = Arc::new(Semaphore::new(count));
        Workers { live: live.clone(), permits, selections: Arc::default() }
    };
    let routes = Router::new()
        .route("/healthz", get(health))
        .route("/metrics", get(metrics::scrape))
        .with_state(workers(OPEN_WORKERS))
        .nest("/api", api::routes().with_state(workers(API_WORKERS)))
        .merge(page::routes())
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "there is nothing at this path"))
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this path needs another HTTP method")
        })
        .layer(from_fn_with_state(Arc::new(access), guard::guard));
    crate::net::serve(listener, routes).map(drop)
}

impl Workers {
    async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&LiveEngine, &Flows) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, ApiError> {
        let permit = self.permits.acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || {
            // The permit is held here, because the work continues if the client disconnects.
            let _permit = permit;
            work(&self.live, &*self.live.engine.flows().ok_or(engine::Error::Stopping)?)
        });
        Ok(done.await.map_err(|bug| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, bug))??)
    }
}

async fn health(State(workers): State<Workers>) -> Result<&'static str, ApiError> {
    let is_stopping = workers.run(|_, flows| Ok(flows.is_stopping())).await?;
    if is_stopping { Err(anyhow::Error::from(engine::Error::Stopping).into()) } else { Ok("ok\n") }
}
