//! The probes and the metrics, on a port that no ingress exposes.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;

use crate::server;

const METRICS_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Where to serve /livez, /readyz and /metrics.
    #[arg(long, value_name = "ADDR", env = "AGENTWS_ADMIN_LISTEN", default_value = "[::]:9090")]
    pub admin_listen: SocketAddr,
}

#[derive(Clone, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    pub fn set_ready(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn status(&self) -> StatusCode {
        if self.0.load(Ordering::Relaxed) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
    }
}

pub fn registry() -> Registry {
    Registry::with_prefix("agentws")
}

/// Serves for as long as the process lives, so that draining is not mistaken for death.
pub async fn start(options: &Options, registry: Registry, more: Router) -> Result<Readiness> {
    let readiness = Readiness::default();
    let probed = readiness.clone();
    let registry = Arc::new(registry);
    let metrics = async move || {
        let mut text = String::new();
        let encoded = prometheus_client::encoding::prometheus_text::encode(&mut text, &registry);
        encoded.map(|()| ([(header::CONTENT_TYPE, METRICS_FORMAT)], text)).or(Err(StatusCode::INTERNAL_SERVER_ERROR))
    };
    let probes = more
        .route("/metrics", get(metrics))
        .route("/livez", get(StatusCode::OK))
        .route("/readyz", get(move || std::future::ready(probed.status())));
    let listener = server::bind(options.admin_listen, "--admin-listen").await?;
    tokio::spawn(server::serve(listener, probes, CancellationToken::new(), server::Drain::of(Duration::ZERO)));
    Ok(readiness)
}
