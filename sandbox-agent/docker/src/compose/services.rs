//! `compose_status`, `compose_logs` and `compose_restart`.

use std::collections::BTreeSet;

use agentws_sandbox_core::named;
use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::report::RAN;
use agentws_sandbox_core::process::{Console, Task};

use super::project::Project;
use crate::containers::Container;
use crate::engine::Engine;
use crate::{READS_FILES, WRITES_FILES};

const DEFAULT_TAIL_LINES: u32 = 200;

/// List the containers of a Compose project, with their state, health and ports.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Status {
    /// The folder with the Compose file. Default: the project.
    cwd: Option<String>,
}

impl Tool<Context> for Status {
    const SPEC: Spec = READS_FILES.tool("compose_status", ReadOnly, Callers::WRITERS, &[]);

    async fn run(self, context: &Context) -> Outcome {
        let project = Project::open(self.cwd.as_deref(), context).await?;
        Output::record(json!({"project": project.path(), "containers": project.containers().await?}))
    }
}

/// Get the latest output of a Compose project's containers. Long output loses its middle.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Logs {
    /// Only this service.
    service: Option<String>,
    /// How many lines of each container. Default 200.
    tail: Option<u32>,
    /// The folder with the Compose file. Default: the project.
    cwd: Option<String>,
}

impl Tool<Context> for Logs {
    const SPEC: Spec = READS_FILES.tool("compose_logs", ReadOnly, Callers::WRITERS, &[]);
    const RETURNS: Returns = RAN;

    async fn run(self, context: &Context) -> Outcome {
        let project = Project::open(self.cwd.as_deref(), context).await?;
        let mut containers = started(&project).await?;
        if let Some(wanted) = self.service.as_deref().map(str::trim) {
            let known: BTreeSet<_> = containers.iter().filter_map(|container| container.service.clone()).collect();
            containers.retain(|container| container.service.as_deref() == Some(wanted));
            if containers.is_empty() {
                return Err(named::unknown("started service", wanted, known));
            }
        }
        let task = Task::new("compose_logs".to_owned(), None, &project.context)?;
        let tail = self.tail.unwrap_or(DEFAULT_TAIL_LINES);
        let work = move |console: Console| async move {
            print_logs(&project.engine, &containers, tail, &console).await.map(|()| 0)
        };
        context.jobs().run_task(task, work).await?.into_outcome(context)
    }
}

async fn started(project: &Project) -> Result<Vec<Container>, Failure> {
    Some(project.containers().await?)
        .filter(|containers| !containers.is_empty())
        .ok_or_else(|| failure!("The project in {} has no containers. deployment_apply starts it.", project.path()))
}

/// Prints each container's name, and under it both of its streams.
pub(super) async fn print_logs(
    engine: &Engine,
    containers: &[Container],
    tail: u32,
    console: &Console,
) -> Result<(), Failure> {
    for container in containers {
        console.stdout(format!("\n== {}: {} ==\n", container.name, container.status)).await;
        engine.print_log(&container.id, tail, 0, &console.merged()).await?;
    }
    Ok(())
}

/// Restart a Compose project's containers as they are. To pick up changed files, use deployment_apply.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Restart {
    /// Only these services.
    #[serde(default)]
    services: Vec<String>,
    /// The folder with the Compose file. Default: the project.
    cwd: Option<String>,
}

impl Tool<Context> for Restart {
    const SPEC: Spec = WRITES_FILES.programs().network().tool("compose_restart", Destructive, Callers::WRITERS, &[]);
    const RETURNS: Returns = RAN;

    async fn run(self, context: &Context) -> Outcome {
        let project = Project::open(self.cwd.as_deref(), context).await?;
        project.check(&self.services).await?;
        started(&project).await?;
        context.jobs().run(project.launch(&["restart"], &self.services)?).await?.into_outcome(context)
    }
}
