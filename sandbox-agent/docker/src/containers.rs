//! Finding the workspace's own containers, and reading them.

use std::collections::{BTreeSet, HashMap};

use agentws_sandbox_core::named;
use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::Console;
use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::models::{ContainerInspectResponse, ContainerSummary, PortSummary};
use bollard::query_parameters::{ListContainersOptions, LogsOptions, StopContainerOptions};
use futures::{Stream, StreamExt};

use crate::engine::{Engine, cannot, has_status};

pub(crate) const OWNER_LABEL: &str = "dev.agentws.workspace";
/// The names of the variables that hold secrets. A worker can outlive the agent, and what that knew to mask.
pub(crate) const SECRETS_LABEL: &str = "dev.agentws.secrets";
const SERVICE_LABEL: &str = "com.docker.compose.service";
const MAX_LISTED: i32 = 200;
const MAX_SUGGESTED: usize = 20;
const SHORT_ID_BYTES: usize = 12;

#[derive(Serialize)]
pub(crate) struct Container {
    pub(crate) name: String,
    pub(crate) id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) service: Option<String>,
    image: String,
    pub(crate) state: String,
    pub(crate) status: String,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) ports: BTreeSet<String>,
    #[serde(skip)]
    pub(crate) labels: HashMap<String, String>,
}

impl From<ContainerSummary> for Container {
    fn from(summary: ContainerSummary) -> Self {
        let labels = summary.labels.unwrap_or_default();
        let published = |port: PortSummary| {
            let protocol = port.typ.map(|protocol| protocol.to_string()).unwrap_or_default();
            Some(format!("{}:{}->{}/{protocol}", port.ip?, port.public_port?, port.private_port))
        };
        let name = summary.names.unwrap_or_default().into_iter().min_by_key(String::len).unwrap_or_default();
        Self {
            name: name.trim_start_matches('/').to_owned(),
            id: summary.id.unwrap_or_default().chars().take(SHORT_ID_BYTES).collect(),
            service: labels.get(SERVICE_LABEL).cloned(),
            image: summary.image.unwrap_or_default(),
            state: summary.state.map(|state| state.to_string()).unwrap_or_default(),
            status: summary.status.unwrap_or_default(),
            ports: summary.ports.into_iter().flatten().filter_map(published).collect(),
            labels,
        }
    }
}

pub(crate) struct Worker {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) is_running: bool,
    pub(crate) exit_code: Option<i64>,
    pub(crate) removes_itself: bool,
}

impl Engine {
    /// The newest containers that have a label, by name.
    pub(crate) async fn labelled(&self, label: &str, value: &str) -> Result<Vec<Container>, Failure> {
        let filters = Some([("label".to_owned(), vec![format!("{label}={value}")])].into());
        let options = ListContainersOptions { all: true, limit: Some(MAX_LISTED), size: false, filters };
        let found = self.api.list_containers(Some(options)).await.map_err(cannot("list containers"))?;
        let mut containers: Vec<_> = found.into_iter().map(Container::from).collect();
        containers.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(containers)
    }

    pub(crate) async fn workers(&self) -> Result<Vec<Container>, Failure> {
        self.labelled(OWNER_LABEL, &self.owner).await
    }

    /// The only way from a caller's word to a container, so that nobody else's is ever touched.
    pub(crate) async fn worker(&self, name: &str) -> Result<Worker, Failure> {
        let name = name.trim().trim_start_matches('/');
        named::check_name("container", name)?;
        let is_own = |found: &ContainerInspectResponse| {
            found.config.as_ref().and_then(|config| config.labels.as_ref()?.get(OWNER_LABEL)) == Some(&self.owner)
        };
        match self.api.inspect_container(name, None).await {
            Ok(found) if is_own(&found) => {
                let config = found.config.unwrap_or_default();
                let names = config.labels.unwrap_or_default().remove(SECRETS_LABEL).unwrap_or_default();
                let variables = config.env.iter().flatten().filter_map(|variable| variable.split_once('='));
                self.context
                    .secrets()
                    .mask(variables.filter(|(name, _)| names.split(',').any(|secret| secret == *name)));
                let state = found.state.unwrap_or_default();
                let is_running = state.running == Some(true);
                Ok(Worker {
                    id: found.id.unwrap_or_default(),
                    name: found.name.unwrap_or_default().trim_start_matches('/').to_owned(),
                    is_running,
                    exit_code: state.exit_code.filter(|_| !is_running),
                    removes_itself: found.host_config.and_then(|host| host.auto_remove) == Some(true),
                })
            }
            Err(error) if !has_status(&error, 404) => Err(cannot(format!("inspect `{name}`"))(error)),
            _ => {
                let known = self.workers().await?.into_iter().take(MAX_SUGGESTED).map(|worker| worker.name);
                Err(named::unknown("worker", name, known).advise(
                    "Only what worker_run started here counts, and that goes when it ends unless `remove` is false.",
                ))
            }
        }
    }

    /// TERM, then KILL.
    pub(crate) async fn stop(&self, id: &str, grace_seconds: i32) -> Result<(), Error> {
        self.api.stop_container(id, Some(StopContainerOptions { t: Some(grace_seconds), signal: None })).await
    }

    /// Prints a container's last `tail` lines, of those after the Unix time `since`.
    pub(crate) async fn print_log(&self, id: &str, tail: u32, since: i32, console: &Console) -> Result<(), Failure> {
        let options = LogsOptions { stdout: true, stderr: true, since, tail: tail.to_string(), ..Default::default() };
        print(self.api.logs(id, Some(options)), console).await
    }
}

/// Passes a container's two streams on, until they end.
pub(crate) async fn print(
    output: impl Stream<Item = Result<LogOutput, Error>>,
    console: &Console,
) -> Result<(), Failure> {
    let mut output = std::pin::pin!(output);
    while let Some(chunk) = output.next().await {
        match chunk.map_err(cannot("read the container's output"))? {
            LogOutput::StdErr { message } => console.stderr(message).await,
            other => console.stdout(other.into_bytes()).await,
        }
    }
    Ok(())
}
