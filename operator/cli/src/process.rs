//! What every long-running command needs: logging, tracing, a runtime, and a signal to stop.

use std::io::IsTerminal;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use crate::options::LogFormat;
use crate::traces;

/// rmcp logs several lines for each request at `info`, and a warning for each error that a client causes.
const QUIET_LIBRARIES: &str = "rmcp=error";

pub fn run(service: &'static str, log_format: LogFormat, command: impl Future<Output = Result<()>>) -> Result<()> {
    let wanted = std::env::var(EnvFilter::DEFAULT_ENV).unwrap_or_else(|_| "info".to_owned());
    // Last, so that no log level loses the audit record.
    let audit = format!("{}=info", agentws_auth::audit::LOG_TARGET);
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::builder().parse_lossy(format!("{QUIET_LIBRARIES},{wanted},{audit}")))
        .with_writer(std::io::stderr);
    match log_format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    agentws_proto::tls::install_provider();
    let _exporter = traces::start(service)?;
    run_quietly(command)
}

/// For a person's command, which keeps no log.
pub fn run_quietly<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    agentws_proto::tls::install_provider();
    let runtime = tokio::runtime::Runtime::new().context("cannot start the runtime")?;
    let ended = runtime.block_on(command);
    // A DNS look-up that hangs must not keep the process alive.
    runtime.shutdown_background();
    ended
}

/// Cancelled on Ctrl-C or SIGTERM.
pub fn shutdown_signal() -> Result<CancellationToken> {
    use tokio::signal::unix::{SignalKind, signal};

    let shutdown = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let mut signals = signal(kind).context("cannot listen for signals")?;
        let shutdown = shutdown.clone();
        tokio::spawn(async move {
            signals.recv().await;
            shutdown.cancel();
        });
    }
    Ok(shutdown)
}

/// A client for the cluster that this pod is in, or the one in the kubeconfig.
pub async fn kubernetes() -> Result<kube::Client> {
    let mut config = kube::Config::infer()
        .await
        .context("found no cluster; run this in a pod or set KUBECONFIG, or use `agentws local`, which needs none")?;
    // HTTPS_PROXY is set for the identity provider, not for the API server.
    config.proxy_url = None;
    config.try_into().context("cannot set up the Kubernetes client")
}
