//! `worker_run`.

use std::path::Path;
use std::time::Duration;

use agentws_sandbox_core::named;
use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::report::RAN;
use agentws_sandbox_core::process::{Console, Task};
use bollard::errors::Error;
use bollard::models::{ContainerCreateBody, HostConfig};
use bollard::query_parameters::{
    AttachContainerOptions, CreateContainerOptions, RemoveContainerOptions, WaitContainerOptions,
};
use futures::StreamExt;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::options::{self, Volume};
use super::{Terms, converse, images};
use crate::READS_FILES;
use crate::containers::{OWNER_LABEL, SECRETS_LABEL};
use crate::engine::{Engine, cannot, has_status};

/// As for any other process that is stopped.
const STOP_GRACE_SECONDS: i32 = 2;
/// A detached worker is followed for this long, so that one that fails at once says why.
const FIRST_WORDS_TIME: Duration = Duration::from_secs(2);
const KILLED_EXIT_CODE: i32 = 137;
const COPIED: &str = "The engine does not see this workspace's files, so the folder was copied, not mounted. To fetch \
                      results, pass `remove: false` and use worker_copy.";

/// Run a Docker container with the project mounted, pulling its image if needed. Returns its output as run_command
/// does, with a `process_id` if it outlasts the call. For a server, use `detach`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Run {
    /// Such as python:3.13.
    image: String,
    /// The program, then each argument; no shell reads them. Default: the image's command.
    #[serde(default)]
    argv: Vec<String>,
    /// A name for the container, of two characters or more.
    name: Option<String>,
    /// The folder to mount. Default: the project.
    cwd: Option<String>,
    /// Where to mount it, and start. Default: /workspace.
    workspace_destination: Option<String>,
    /// More mounts.
    #[serde(default)]
    volumes: Vec<Volume>,
    /// Ports to publish, such as 8080:80. Without an address, they are on the workspace's localhost.
    #[serde(default)]
    ports: Vec<String>,
    /// Devices, such as /dev/fuse.
    #[serde(default)]
    devices: Vec<String>,
    /// Give it every capability and device.
    #[serde(default)]
    privileged: bool,
    /// bridge (the default), host, none, or a network's name.
    network: Option<String>,
    /// all, a number, or like device=0,1.
    gpus: Option<String>,
    /// Answer with its first two seconds of output and its `state`, and leave it running with no timeout.
    #[serde(default)]
    detach: bool,
    /// Remove the container, with its log, when it ends. Default true.
    remove: Option<bool>,
    #[serde(flatten)]
    terms: Terms,
}

impl Tool<Context> for Run {
    const SPEC: Spec =
        READS_FILES.programs().network().tool("worker_run", Destructive, Callers::WRITERS, &[Subject::Text("argv")]);
    const RETURNS: Returns = RAN;

    async fn run(self, context: &Context) -> Outcome {
        let name = self.name.as_deref().map_or_else(unused_name, |name| name.trim().to_owned());
        named::check_name("name", &name)?;
        let engine = Engine::connect(context).await?;
        let start = Start {
            body: self.body(&engine)?,
            engine: engine.clone(),
            context: context.within(self.cwd.as_deref())?,
            name: name.clone(),
            is_detached: self.detach,
            removes: self.remove != Some(false),
        };
        let label = format!("worker_run {} {}", self.image, self.argv.join(" "));
        let mut task = Task::new(label, self.terms.timeout_seconds, &start.context)?;
        task.takes_input = self.terms.interactive && !self.detach;
        let mut report = context.jobs().run_task(task, |console| start.run(console)).await?;
        report.add("container", name.as_str());
        report.note = report.note.take().or((!engine.shares_files).then(|| COPIED.to_owned()));
        if !self.detach || report.running {
            return report.into_outcome(context);
        }
        let started = engine.workers().await?.into_iter().find(|worker| worker.name == name);
        let Some(started) = started.filter(|worker| worker.state == "running") else {
            report.add("state", "exited");
            return report.into_outcome(context);
        };
        // Its exit code would be that of starting it, and read as if the container had ended.
        let mut record = json!(report);
        record["exit_code"] = Value::Null;
        record["running"] = true.into();
        record["state"] = started.state.into();
        record["ports"] = json!(started.ports);
        if self.remove != Some(false) {
            record["next"] =
                "If it ends, it is removed with its log. To see why one ends, run it with `remove: false`.".into();
        }
        Output::record(record)
    }
}

fn unused_name() -> String {
    format!("worker-{:08x}", fastrand::u32(..))
}

impl Run {
    fn body(&self, engine: &Engine) -> Result<ContainerCreateBody, Failure> {
        let context = &engine.context;
        let folder = context.resolve_folder(self.cwd.as_deref())?.path().display().to_string();
        let destination = self.workspace_destination.as_deref().unwrap_or("/workspace");
        let destination = options::inner_path("workspace_destination", destination)?;
        let mounts = self.volumes.iter().map(|volume| volume.mount(engine));
        let mut mounts = mounts.collect::<Result<Vec<_>, _>>()?;
        if engine.shares_files && mounts.iter().all(|mount| mount.target.as_ref() != Some(&destination)) {
            mounts.push(options::bind(folder, destination.clone()));
        }
        // Docker's own default would open a laptop's port to its whole network.
        let ports = options::ports(&self.ports, if engine.shares_files { "127.0.0.1" } else { "" })?;
        let interactive = Some(self.terms.interactive);
        Ok(ContainerCreateBody {
            image: Some(images::reference("image", &self.image)?),
            cmd: Some(self.argv.clone()).filter(|argv| !argv.is_empty()),
            env: Some(self.terms.variables(context)?),
            working_dir: Some(destination),
            labels: Some(
                [
                    (OWNER_LABEL.to_owned(), engine.owner.clone()),
                    (SECRETS_LABEL.to_owned(), self.terms.secret_refs.join(",")),
                ]
                .into(),
            ),
            open_stdin: interactive,
            stdin_once: interactive.filter(|_| !self.detach),
            exposed_ports: Some(ports.keys().cloned().collect()),
            host_config: Some(HostConfig {
                mounts: Some(mounts),
                port_bindings: Some(ports),
                devices: Some(self.devices.iter().map(|device| options::device(device)).collect::<Result<_, _>>()?),
                device_requests: self.gpus.as_deref().map(options::gpus).transpose()?.map(|gpus| vec![gpus]),
                privileged: Some(self.privileged),
                network_mode: self.network.as_deref().map(|network| network.trim().to_owned()),
                // One that is followed is removed here, once its exit code has been read.
                auto_remove: Some(self.detach && self.remove != Some(false)),
                ..HostConfig::default()
            }),
            ..ContainerCreateBody::default()
        })
    }
}

struct Start {
    engine: Engine,
    /// Within the folder to mount.
    context: Context,
    name: String,
    body: ContainerCreateBody,
    is_detached: bool,
    removes: bool,
}

impl Start {
    async fn run(self, console: Console) -> Result<i32, Failure> {
        let id = self.create(&console).await?;
        let engine = self.engine.clone();
        let stopped = id.clone();
        let removes = self.removes;
        console.if_stopped(async move {
            engine.stop(&stopped, STOP_GRACE_SECONDS).await.ok();
            if removes {
                discard(&engine, &stopped).await;
            }
        });
        let ended = self.see_through(&id, &console).await;
        // One that could not start would only keep its name from the next attempt.
        if ended.is_err() || (self.removes && !self.is_detached) {
            discard(&self.engine, &id).await;
        }
        ended
    }

    async fn create(&self, console: &Console) -> Result<String, Failure> {
        let options = CreateContainerOptions { name: Some(self.name.clone()), ..CreateContainerOptions::default() };
        let create = || self.engine.api.create_container(Some(options.clone()), self.body.clone());
        let mut created = create().await;
        if created.as_ref().is_err_and(|error| has_status(error, 404) && error.to_string().contains("image")) {
            images::pull(&self.engine, self.body.image.as_deref().unwrap_or_default(), console).await?;
            created = create().await;
        }
        match created {
            Err(error) if has_status(&error, 409) => Err(failure!(
                "There is a container `{}` already. Choose another `name`, or if it is yours, use worker_remove.",
                self.name
            )),
            created => Ok(created.map_err(cannot("create the container"))?.id),
        }
    }

    async fn see_through(&self, id: &str, console: &Console) -> Result<i32, Failure> {
        let api = &self.engine.api;
        if !self.engine.shares_files {
            let destination = self.body.working_dir.as_deref().unwrap_or_default().trim_start_matches('/');
            let folder = self.context.resolve_folder(None)?;
            self.engine.upload(id, folder, "/", Path::new(destination)).await?;
        }
        // Asked first, since a container that removes itself is gone as soon as it ends.
        let ending = self.is_detached.then(|| self.stay_awake_for(id));
        let stdin = self.body.stdin_once == Some(true);
        let options = AttachContainerOptions { stream: true, stdin, stdout: true, stderr: true, ..Default::default() };
        let attached = api.attach_container(id, Some(options)).await.map_err(cannot("attach to the container"))?;
        api.start_container(id, None).await.map_err(cannot("start the container"))?;
        let conversing = converse(attached.output, attached.input, console);
        let Some(ending) = ending else {
            conversing.await?;
            return exit_code(&self.engine, id, "not-running").await;
        };
        let early_end = timeout(FIRST_WORDS_TIME, async { (conversing.await, ending.await).1 });
        Ok(early_end.await.ok().and_then(|ended| ended.ok()?).unwrap_or(0))
    }

    /// A workspace that slept would take its engine with it. Gives the exit code, if that comes in time.
    fn stay_awake_for(&self, id: &str) -> JoinHandle<Option<i32>> {
        let engine = self.engine.clone();
        let id = id.to_owned();
        let awake = self.context.jobs().stay_awake();
        let most = self.context.limits().process_idle_ttl.unwrap_or(Duration::MAX);
        tokio::spawn(async move {
            let _awake = awake;
            timeout(most, exit_code(&engine, &id, "next-exit")).await.ok()?.ok()
        })
    }
}

async fn exit_code(engine: &Engine, id: &str, condition: &str) -> Result<i32, Failure> {
    let options = WaitContainerOptions { condition: condition.to_owned() };
    let code = match engine.api.wait_container(id, Some(options)).next().await {
        Some(Ok(ended)) => ended.status_code,
        Some(Err(Error::DockerContainerWaitError { code, .. })) => code,
        Some(Err(error)) if !has_status(&error, 404) => return Err(cannot("wait for the container")(error)),
        // Somebody has removed it by force.
        _ => return Ok(KILLED_EXIT_CODE),
    };
    Ok(code.try_into().unwrap_or(KILLED_EXIT_CODE))
}

async fn discard(engine: &Engine, id: &str) {
    engine.api.remove_container(id, Some(RemoveContainerOptions { force: true, v: true, link: false })).await.ok();
}
