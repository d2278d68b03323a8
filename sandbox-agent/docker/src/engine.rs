//! Reaching the workspace's engine, and the words for what can go wrong with it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use agentws_proto::{DOCKER_OWNER_VARIABLE, DOCKER_SIDECAR_VARIABLE};
use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::{http, os};
use bollard::Docker;
use bollard::errors::Error;
use tokio::time::{sleep, timeout};

use crate::client_config::ClientConfig;

/// A build's context may take this long to send. Calls and tasks have limits of their own.
const REQUEST_TIME: Duration = Duration::from_secs(86_400);
const GREETING_TIME: Duration = Duration::from_secs(10);
const SIDECAR_POLL: Duration = Duration::from_millis(200);
/// What is left of a call when it stops waiting for a sidecar.
const SIDECAR_MARGIN: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Engine {
    pub(crate) api: Docker,
    pub(crate) context: Context,
    pub(crate) config: Arc<ClientConfig>,
    /// What marks this workspace's containers.
    pub(crate) owner: String,
    /// Whether a path means the same to the engine as to the workspace.
    pub(crate) shares_files: bool,
    /// Whether it ends with the workspace's pod.
    pub(crate) is_sidecar: bool,
}

impl Engine {
    pub(crate) async fn connect(context: &Context) -> Result<Self, Failure> {
        let variables = context.environment().variables();
        let wants_tls = variables.get("DOCKER_TLS_VERIFY").is_some_and(|value| !value.is_empty());
        let config = Arc::new(context.blocking(move |_| Ok(ClientConfig::load(&variables))).await?);
        let host = &config.host;
        let is_socket = host.starts_with("unix://");
        if !is_socket && (wants_tls || !host.starts_with("tcp://")) {
            bail!(
                "These tools reach a Docker engine by unix:// or plain tcp://, and this one is at {host}. Forward its \
                 socket and name that in DOCKER_HOST, or use the `docker` program in run_command."
            );
        }
        let is_sidecar = std::env::var_os(DOCKER_SIDECAR_VARIABLE).is_some();
        let api = loop {
            match greet(host).await {
                Ok(api) => break api,
                // A sidecar starts together with the agent, and takes longer.
                Err(_) if is_sidecar && Instant::now() + SIDECAR_MARGIN < context.deadline() => {
                    sleep(SIDECAR_POLL).await;
                }
                Err(cause) => return Err(absent(host, &cause, is_sidecar)),
            }
        };
        let given = std::env::var(DOCKER_OWNER_VARIABLE).ok();
        let shares_files = is_sidecar || (is_socket && given.is_none());
        let root = context.at_root().project_path().display().to_string();
        let owner = given.unwrap_or_else(|| if shares_files { root } else { format!("{}:{root}", os::hostname()) });
        Ok(Self { api, context: context.clone(), config, owner, shares_files, is_sidecar })
    }
}

async fn greet(host: &str) -> Result<Docker, String> {
    let api = Docker::connect_with_host(host).map_err(|error| cause_of(&error))?;
    let greeted = timeout(GREETING_TIME, api.with_timeout(REQUEST_TIME).negotiate_version()).await;
    greeted.map_err(|_| "it does not answer".to_owned())?.map_err(|error| cause_of(&error))
}

fn absent(host: &str, cause: &str, is_sidecar: bool) -> Failure {
    let advice = if is_sidecar {
        "It may still be starting, so try again. If this lasts, an administrator can read the log of the pod's \
         container `docker`."
    } else if os::is_in_pod() {
        "Tell the user that an administrator can give this workspace one, with `mode: Privileged` and \
         `docker: {mode: Sidecar}` on the workspace or its class. Until then, run programs with run_command."
    } else {
        "Tell the user to install and start Docker, and to let their account use it; or to name another engine in \
         DOCKER_HOST and start agentws again."
    };
    failure!("There is no Docker engine at {host}: {cause}. {advice}")
}

fn cause_of(error: &Error) -> String {
    let cause = match error {
        Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
            message.clone()
        }
        Error::SocketNotFoundError(_) => "there is no such socket".to_owned(),
        _ => http::root_cause(error),
    };
    cause.trim().trim_end_matches('.').to_owned()
}

/// For `map_err`. `action` follows "cannot".
pub(crate) fn cannot(action: impl AsRef<str>) -> impl FnOnce(Error) -> Failure {
    move |error| failure!("Docker cannot {}: {}.", action.as_ref(), cause_of(&error))
}

pub(crate) fn has_status(error: &Error, status: u16) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code, .. } if *status_code == status)
}
