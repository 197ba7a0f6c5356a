//! The one asynchronous runtime that all servers and clients share, and serving HTTP on it.
//!
//! It starts when it is first asked for. Nothing on its threads may wait for the store or a disk:
//! such work goes through `spawn_blocking` or `block_in_place`.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

const THREADS: usize = 2;
/// The most connections of one server. More wait, so that clients cannot use up the file
/// descriptors that the store needs.
const MAX_CONNECTIONS: usize = 128;
/// How long a connection may go without a whole request head.
const HEAD_TIME: Duration = Duration::from_secs(10);
/// How long a server waits after the system has refused it a connection.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) fn runtime() -> io::Result<Handle> {
    static RUNTIME: Mutex<Option<Runtime>> = Mutex::new(None);
    let build = || {
        Builder::new_multi_thread().worker_threads(THREADS).thread_name("net").enable_all().build()
    };
    let mut slot = RUNTIME.lock();
    let runtime = slot.take().map_or_else(build, Ok)?;
    Ok(slot.insert(runtime).handle().clone())
}

/// Answers on `listener` until the task is aborted.
pub(crate) fn serve(listener: std::net::TcpListener, routes: Router) -> io::Result<JoinHandle<()>> {
    let runtime = runtime()?;
    let _inside = runtime.enter();
    listener.set_nonblocking(true)?;
    Ok(runtime.spawn(accept(TcpListener::from_std(listener)?, routes)))
}

async fn accept(listener: TcpListener, routes: Router) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME);
    while let Ok(place) = places.clone().acquire_owned().await {
        let (stream, _) = next_connection(&listener).await;
        let service = TowerToHyperService::new(routes.clone());
        let connection = http.serve_connection(TokioIo::new(stream), service);
        // A client that goes away is no trouble of ours.
        tokio::spawn(async move { drop((connection.await, place)) });
    }
}

/// Waits out a lack of file descriptors. Nothing is lost if it is cancelled.
pub(crate) async fn next_connection(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        if let Ok((stream, peer)) = listener.accept().await {
            drop(stream.set_nodelay(true));
            return (stream, peer);
        }
        tokio::time::sleep(ACCEPT_PAUSE).await;
    }
}
