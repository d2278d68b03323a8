//! Serves HTTP until told to stop, then lets calls in flight finish.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use axum::serve::Listener;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

const MAX_CONNECTIONS: u32 = 16 * 1024;
/// For a connection to send its next request's headers. It is above the ten minutes for which Google's load
/// balancers keep a connection, since closing one first fails the request that is being sent on it.
const HEADER_TIMEOUT: Duration = Duration::from_secs(620);

pub async fn bind(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    let bound = match TcpListener::bind(address).await {
        // `[::]` takes IPv4 too, but some machines have no IPv6 at all.
        Err(error) if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        bound => bound,
    };
    bound.with_context(|| format!("cannot listen on {address} (choose another with {flag})"))
}

/// How a server stops.
#[derive(Clone, Copy)]
pub struct Drain {
    /// How long an idle connection may still bring one request. Closing it at once would fail one that is on its way.
    pub idle: Duration,
    /// How long requests get to finish.
    pub busy: Duration,
}

impl Drain {
    /// For a server that no other takes over from, so that a late request fails anyway.
    pub fn of(busy: Duration) -> Self {
        Self { idle: Duration::ZERO, busy }
    }
}

pub async fn serve(mut listener: TcpListener, router: Router, shutdown: CancellationToken, drain: Drain) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
    let accepting = async {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            // axum's version waits out errors, such as a lack of descriptors.
            let (stream, _) = Listener::accept(&mut listener).await;
            let serving = serve_connection(stream, router.clone(), shutdown.clone(), drain.idle);
            tokio::spawn(async move { (serving.await, slot) });
        }
    };
    shutdown.run_until_cancelled(accepting).await;
    drop(listener);
    if tokio::time::timeout(drain.busy, slots.acquire_many(MAX_CONNECTIONS)).await.is_err() {
        tracing::warn!("stopping with requests unanswered");
    }
}

async fn serve_connection(
    stream: TcpStream,
    router: Router,
    shutdown: CancellationToken,
    idle: Duration,
) -> hyper::Result<()> {
    stream.set_nodelay(true).ok();
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let stopping = shutdown.clone();
    let service =
        ServiceExt::<hyper::Request<hyper::body::Incoming>>::map_response(router, move |mut response: Response| {
            if stopping.is_cancelled() && response.status() != StatusCode::SWITCHING_PROTOCOLS {
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            response
        });
    let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service));
    let mut connection = pin!(connection.with_upgrades());
    if let Some(ended) = shutdown.run_until_cancelled(connection.as_mut()).await {
        return ended;
    }
    if let Ok(ended) = tokio::time::timeout(idle, connection.as_mut()).await {
        return ended;
    }
    connection.as_mut().graceful_shutdown();
    connection.await
}
