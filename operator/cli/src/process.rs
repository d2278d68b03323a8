//! What every long-running command needs: logging, tracing, a runtime, and a signal to stop.

use std::io::IsTerminal;

use agentws_sandbox_core::os;
use anyhow::{Context, Result};
use futures::future::LocalBoxFuture;
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use crate::options::LogFormat;
use crate::traces;

/// rmcp logs several lines for each request at `info`, and a warning for each error that a client causes.
const QUIET_LIBRARIES: &str = "rmcp=error";

pub fn run(service: &'static str, log_format: LogFormat, command: impl Future<Output = Result<()>>) -> Result<()> {
    start_log(log_format);
    agentws_proto::tls::install_provider();
    let _exporter = traces::start(service)?;
    run_quietly(command)
}

fn start_log(format: LogFormat) {
    let wanted = std::env::var(EnvFilter::DEFAULT_ENV).unwrap_or_else(|_| "info".to_owned());
    // Last, so that no log level loses the audit record.
    let audit = format!("{}=info", agentws_auth::audit::LOG_TARGET);
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::builder().parse_lossy(format!("{QUIET_LIBRARIES},{wanted},{audit}")))
        .with_writer(std::io::stderr);
    match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}

/// For a person's command, which keeps no log.
pub fn run_quietly<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    block_on(Box::pin(command))
}

/// The box keeps each command's state off the stack, and the runtime's code from being compiled again for each.
fn block_on<T>(command: LocalBoxFuture<'_, Result<T>>) -> Result<T> {
    agentws_proto::tls::install_provider();
    let runtime = tokio::runtime::Runtime::new().context("cannot start the runtime")?;
    let ended = runtime.block_on(command);
    // A DNS look-up that hangs must not keep the process alive.
    runtime.shutdown_background();
    ended
}

/// Cancelled on Ctrl-C or SIGTERM.
pub fn shutdown_signal() -> Result<CancellationToken> {
    let (shutdown, signal) = (CancellationToken::new(), os::stop_signal(false).context("cannot listen for signals")?);
    let cancels = shutdown.clone().drop_guard();
    tokio::spawn(async move { (signal.await, drop(cancels)) });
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
