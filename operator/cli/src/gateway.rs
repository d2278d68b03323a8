//! `agentws gateway`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentws_auth::Authenticator;
use agentws_cluster::ClusterWorkspaces;
use agentws_gateway::PublicUrl;
use anyhow::{Context, Result};

use crate::options::{Log, Oidc, Sites, Tools, read_yaml, tidy_list};
use crate::{admin, process, server};

/// Added to the wait limit, for the last answers to leave.
const DRAIN_MARGIN: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    /// Where to serve MCP.
    #[arg(long, value_name = "ADDR", env = "AGENTWS_LISTEN", default_value = "[::]:8080")]
    listen: SocketAddr,
    /// The URL that clients are given: https://HOST or https://HOST/mcp.
    #[arg(long, value_name = "URL", env = "AGENTWS_PUBLIC_URL")]
    public_url: PublicUrl,
    /// The namespace that holds the workspaces.
    #[arg(long, value_name = "NAME", env = "AGENTWS_WORKSPACE_NAMESPACE", default_value = "agentws-workspaces")]
    workspace_namespace: String,
    /// The classes from which a first call may create a workspace, in order of preference.
    #[arg(long = "self-service-class", value_name = "NAME", env = "AGENTWS_SELF_SERVICE_CLASSES")]
    #[arg(value_delimiter = ',', default_value = agentws_api::DEFAULT_CLASS)]
    self_service_classes: Vec<String>,
    /// The spec of the class `default`, in YAML. Without it, that class admits nobody.
    #[arg(long, value_name = "FILE", env = "AGENTWS_DEFAULT_CLASS_FILE")]
    default_class: Option<PathBuf>,
    /// The folder with the client certificate that the operator issues.
    #[arg(long, value_name = "DIR", env = "AGENTWS_TLS_DIR", default_value = "/run/agentws/tls")]
    tls_dir: PathBuf,
    #[command(flatten)]
    admin: admin::Options,
    #[command(flatten)]
    pub log: Log,
    #[command(flatten)]
    sites: Sites,
    #[command(flatten)]
    tools: Tools,
    #[command(flatten)]
    oidc: Oidc,
}

pub async fn run(options: Options) -> Result<()> {
    let oidc = options.oidc.config(&options.public_url)?;
    let config = agentws_cluster::Config {
        namespace: options.workspace_namespace,
        default_issuer: oidc.issuer.clone(),
        self_service_classes: tidy_list(&options.self_service_classes),
        default_class: options.default_class.as_deref().map(read_yaml).transpose()?.unwrap_or_default(),
        tls_dir: options.tls_dir,
        approvals_url: None,
    };
    let authenticator = Authenticator::oidc(oidc)?;
    let tools = options.tools.load()?;
    agentws_proto::tls::client_config(&config.tls_dir)
        .context("the gateway needs the operator's client certificate")?;

    let shutdown = process::shutdown_signal()?;
    let readiness = admin::start(&options.admin).await?;
    let starting = ClusterWorkspaces::start(process::kubernetes().await?, config);
    let Some(workspaces) = shutdown.run_until_cancelled(starting).await else { return Ok(()) };

    let listener = server::bind(options.listen, "--listen").await?;
    tracing::info!(url = %options.public_url, "serving MCP");
    let drain = tools.limits.max_wait + DRAIN_MARGIN;
    let http = options.sites.http_config(options.public_url, authenticator, &options.oidc);
    let router = agentws_gateway::router(tools.gateway(Arc::new(workspaces)), http);
    readiness.set_ready();
    server::serve(listener, router, shutdown, drain).await;
    Ok(())
}
