//! `worker_list`, `worker_logs`, `worker_stop` and `worker_remove`.

use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::report::RAN;
use agentws_sandbox_core::process::{Console, Task};
use bollard::query_parameters::{RemoveContainerOptions, WaitContainerOptions};
use futures::StreamExt;
use jiff::Timestamp;

use crate::MANAGES;
use crate::engine::{Engine, cannot};

const DEFAULT_TAIL_LINES: u32 = 1000;
const DEFAULT_STOP_SECONDS: u16 = 10;

/// List the containers that worker_run has started in this workspace.
#[derive(Deserialize, JsonSchema)]
pub(super) struct List {
    /// Also those that have stopped. Default true.
    #[schemars(extend("x-aliases" = ["all"]))]
    all_containers: Option<bool>,
}

impl Tool<Context> for List {
    const SPEC: Spec = MANAGES.tool("worker_list", ReadOnly, Callers::WRITERS, &[]);

    async fn run(self, context: &Context) -> Outcome {
        let mut containers = Engine::connect(context).await?.workers().await?;
        containers.retain(|worker| self.all_containers != Some(false) || worker.state == "running");
        Output::record(json!({"containers": containers}))
    }
}

/// Get a worker's latest output. Long output loses its middle.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Logs {
    /// The worker's name or id.
    container: String,
    /// How many lines. Default 1000.
    tail: Option<u32>,
    /// Only since then: such as 10m, 1h30m, 2030-01-31T13:45:00Z, or a Unix time.
    since: Option<String>,
}

impl Tool<Context> for Logs {
    const SPEC: Spec = MANAGES.tool("worker_logs", ReadOnly, Callers::WRITERS, &[]);
    const RETURNS: Returns = RAN;

    async fn run(self, context: &Context) -> Outcome {
        let since = self.since.as_deref().map_or(Some(0), |since| unix_time(since.trim()));
        let since = since.ok_or_else(|| Failure::new("`since` is like 10m, 2030-01-31T13:45:00Z or 1896097500."))?;
        let engine = Engine::connect(context).await?;
        let worker = engine.worker(&self.container).await?;
        let task = Task::new(format!("worker_logs {}", worker.name), None, context)?;
        let tail = self.tail.unwrap_or(DEFAULT_TAIL_LINES);
        let work = move |console: Console| async move {
            engine.print_log(&worker.id, tail, since, &console).await.map(|()| 0)
        };
        let mut report = context.jobs().run_task(task, work).await?;
        report.add("container_running", worker.is_running);
        report.add("container_exit_code", worker.exit_code);
        report.into_outcome(context)
    }
}

fn unix_time(text: &str) -> Option<i32> {
    let moment = ["", "Z", "T00:00:00Z"].iter().find_map(|rest| format!("{text}{rest}").parse().ok());
    let ago = || {
        text.split_inclusive(char::is_alphabetic).try_fold(Timestamp::now().as_second(), |time, part| {
            let units = [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)];
            let (number, unit) = units.iter().find_map(|(name, unit)| Some((part.strip_suffix(name)?, unit)))?;
            Some(time - i64::from(number.trim().parse::<u32>().ok()?) * unit)
        })
    };
    let seconds = text.parse().ok().or(moment.map(Timestamp::as_second)).or_else(ago)?;
    seconds.max(0).try_into().ok()
}

/// Stop a worker: TERM, then KILL. Unless it was run with `remove: false`, it is removed too.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Stop {
    /// The worker's name or id.
    container: String,
    /// How long to wait before KILL. Default 10.
    timeout_seconds: Option<u16>,
}

impl Tool<Context> for Stop {
    const SPEC: Spec = MANAGES.tool("worker_stop", Overwrites, Callers::WRITERS, &[]);
    const RETURNS: Returns = RAN;

    async fn run(self, context: &Context) -> Outcome {
        let engine = Engine::connect(context).await?;
        let worker = engine.worker(&self.container).await?;
        let grace = self.timeout_seconds.unwrap_or(DEFAULT_STOP_SECONDS);
        let task = Task::new(format!("worker_stop {}", worker.name), None, context)?;
        let work = move |console: Console| async move {
            engine.stop(&worker.id, grace.into()).await.map_err(cannot("stop it"))?;
            if worker.removes_itself {
                // Its name is not free until then. It may have gone already.
                let removed = WaitContainerOptions { condition: "removed".to_owned() };
                engine.api.wait_container(&worker.id, Some(removed)).next().await;
            }
            let fate = if worker.removes_itself { "Stopped and removed" } else { "Stopped" };
            console.stdout(format!("{fate} {}.\n", worker.name)).await;
            Ok(0)
        };
        context.jobs().run_task(task, work).await?.into_outcome(context)
    }
}

/// Remove a worker, with its log and the files that are only in it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Remove {
    /// The worker's name or id.
    container: String,
    /// Kill it if it is running.
    #[serde(default)]
    force: bool,
    /// Also remove its unnamed volumes.
    #[serde(default)]
    volumes: bool,
}

impl Tool<Context> for Remove {
    const SPEC: Spec = MANAGES.tool("worker_remove", Overwrites, Callers::WRITERS, &[]);

    async fn run(self, context: &Context) -> Outcome {
        let engine = Engine::connect(context).await?;
        let worker = engine.worker(&self.container).await?;
        if worker.is_running && !self.force {
            bail!("`{}` is running. Use worker_stop first, or pass `force`.", worker.name);
        }
        let options = RemoveContainerOptions { force: self.force, v: self.volumes, link: false };
        engine.api.remove_container(&worker.id, Some(options)).await.map_err(cannot("remove it"))?;
        Output::record(json!({"container": worker.name, "removed": true}))
    }
}
