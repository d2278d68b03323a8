//! `compose_status`, `compose_logs` and `compose_restart`.

use std::collections::BTreeSet;

use agentws_proto::tool::{Callers, Effect, Failure, Outcome, Output, Spec, Tool};
use agentws_sandbox_core::process::Console;
use agentws_sandbox_core::process::report::Report;
use agentws_sandbox_core::{Context, named};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::project::Project;
use crate::containers::Container;
use crate::engine::Engine;
use crate::{READ_FILES, WRITE_FILES, follow, manages, runs, task};

const DEFAULT_TAIL_LINES: u32 = 200;

/// List the containers of a Compose project, with their state, health and ports.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Status {
    /// The folder with the Compose file. Default: the project.
    cwd: Option<String>,
}

impl Tool for Status {
    type Context = Context;
    const SPEC: Spec = manages("compose_status", READ_FILES, Effect::ReadOnly, Callers::WRITERS, &[]);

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

impl Tool for Logs {
    type Context = Context;
    const SPEC: Spec = manages("compose_logs", READ_FILES, Effect::ReadOnly, Callers::WRITERS, &[]);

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
        let task = task("compose_logs".to_owned(), None, &project.context)?;
        let tail = self.tail.unwrap_or(DEFAULT_TAIL_LINES);
        let work = move |console: Console| async move {
            print_logs(&project.engine, &containers, tail, &console).await.map(|()| 0)
        };
        follow(context.start_task(task, work).await?, None, context).await?.into_outcome()
    }
}

async fn started(project: &Project) -> Result<Vec<Container>, Failure> {
    Some(project.containers().await?).filter(|containers| !containers.is_empty()).ok_or_else(|| {
        Failure::new(format!("The project in {} has no containers. deployment_apply starts it.", project.path()))
    })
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

impl Tool for Restart {
    type Context = Context;
    const SPEC: Spec = runs("compose_restart", WRITE_FILES, Callers::WRITERS, &[]);

    async fn run(self, context: &Context) -> Outcome {
        let project = Project::open(self.cwd.as_deref(), context).await?;
        project.check(&self.services).await?;
        started(&project).await?;
        let job = context.start(project.launch(&["restart"], &self.services)?).await?;
        Report::await_end(&job, None, context).await.into_outcome()
    }
}
