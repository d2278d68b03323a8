//! `agentws operator`.

use std::path::PathBuf;

use agentws_runtime::{Log, probes, process, read_yaml};
use anyhow::Result;

#[derive(clap::Args)]
pub struct Options {
    /// The operator's settings, in YAML. The Helm chart writes them from its values.
    #[arg(long, value_name = "FILE", env = "AGENTWS_CONFIG")]
    config: PathBuf,
    #[command(flatten)]
    probes: probes::Options,
    #[command(flatten)]
    pub log: Log,
}

pub async fn run(options: Options) -> Result<()> {
    let config = read_yaml(&options.config)?;
    let shutdown = process::shutdown_signal()?;
    let client = process::kubernetes().await?;
    let mut registry = probes::registry();
    agentws_controller::register_metrics(&mut registry);
    let set_ready = probes::start(&options.probes, registry, axum::Router::new()).await?;
    // A replica that waits for the lease is ready too, or a rolling upgrade could never replace the leader.
    set_ready();
    Ok(agentws_controller::run(client, config, shutdown).await?)
}
