//! What `--listen` serves: health, metrics, the JSON API, and the page that uses it.
//!
//! Every request passes the `guard`. Whatever touches the engine runs on a thread that may block.

mod api;
mod content;
mod failure;
mod figures;
mod graph;
mod guard;
mod history;
mod metrics;
mod page;
mod selection;

use std::net::TcpListener;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use tokio::sync::Semaphore;

use self::failure::Failure;
pub(crate) use self::guard::{Access, Token};
use super::Live;
use crate::engine::{self, Flows};

/// How many requests work on the engine at once. Those that need no token have a share of their
/// own, so that neither kind holds up the other.
const OPEN_WORKERS: usize = 2;
const API_WORKERS: usize = 16;

/// The way from a handler to the engine.
#[derive(Clone)]
struct Workers {
    live: Arc<Live>,
    places: Arc<Semaphore>,
    selections: Arc<selection::Selections>,
}

/// Answers on `listener` for as long as the process lives.
pub(crate) fn serve(listener: TcpListener, access: Access, live: Arc<Live>) -> std::io::Result<()> {
    let workers = |count| Workers {
        live: live.clone(),
        places: Semaphore::new(count).into(),
        selections: Arc::default(),
    };
    let routes = Router::new()
        .route("/healthz", get(health))
        .route("/metrics", get(metrics::scrape))
        .with_state(workers(OPEN_WORKERS))
        .nest("/api", api::routes().with_state(workers(API_WORKERS)))
        .merge(page::routes())
        .fallback(async || Failure::new(StatusCode::NOT_FOUND, "there is nothing at this path"))
        .method_not_allowed_fallback(async || {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "this path takes another method")
        })
        .layer(from_fn_with_state(Arc::new(access), guard::guard));
    crate::net::serve(listener, routes).map(drop)
}

impl Workers {
    async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&Live, &Flows) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let place = self.places.acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || {
            // Held here, since the work goes on when its client has left.
            let _place = place;
            work(&self.live, &*self.live.engine.flows().ok_or(engine::Error::Stopping)?)
        });
        Ok(done.await.map_err(|bug| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, bug))??)
    }
}

async fn health(State(workers): State<Workers>) -> Result<&'static str, Failure> {
    let check = |_: &Live, flows: &Flows| match flows.is_stopping() {
        true => Err(engine::Error::Stopping.into()),
        false => Ok("ok\n"),
    };
    workers.run(check).await
}
