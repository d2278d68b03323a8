//! The sandbox's half of the deployment tools, for a Compose project.
//!
//! Every deployment is made from a file snapshot, and the last one that worked is remembered, so there is always one
//! to name in a rollback.

use std::path::Path;

use agentws_proto::halves::{ComposeApply, ComposePreflight, ComposeRollback, FileSnapshot, Half};
use agentws_proto::tool::Size;
use agentws_sandbox_core::KeyGuard;
use agentws_sandbox_core::named::Named;
use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::{Console, Task};
use url::Url;

use super::project::Project;
use super::readiness;
use crate::DockerTools;

const DEPLOYS: Needs =
    Needs::scopes(&[Scope::DeployRun, Scope::WorkspaceRead, Scope::WorkspaceWrite]).programs().network();
const APPLY_PHRASE: &str = "I_APPROVE_DEPLOYMENT";
const ROLLBACK_PHRASE: &str = "I_APPROVE_ROLLBACK";
const SNAPSHOT_NAME: &str = "predeploy";

fn lock(project: &Project) -> Result<KeyGuard, Failure> {
    project.context.family::<DockerTools>().deploying.try_lock(&project.path()).ok_or_else(|| {
        failure!(Conflict, "Nothing was done: this project is being deployed.")
            .advise("list_processes shows that; wait for its end.")
    })
}

/// By folder, the snapshot of the last deployment that worked.
fn working_snapshots(context: &Context) -> Named<String> {
    Named::new(context.state(), "compose-deployments.json")
}

/// The snapshot to go back to, unless it has expired.
async fn last_working(project: &Project) -> Result<Option<String>, Failure> {
    let path = project.path();
    let looking = project.context.blocking(move |context| {
        let id = working_snapshots(context).read()?.remove(&path);
        Ok(id.filter(|id| context.snapshots().get(id).is_ok()))
    });
    looking.await
}

async fn take_snapshot(project: &Project) -> Result<FileSnapshot, Failure> {
    project.context.blocking(|context| context.snapshots().create(Some(SNAPSHOT_NAME.to_owned()))).await
}

fn require_phrase(given: Option<&str>, phrase: &str) -> Result<(), Failure> {
    if given.map(str::trim) == Some(phrase) {
        return Ok(());
    }
    Err(failure!("Nothing was done. Ask the user, and if they agree, pass `approval`: {phrase}."))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Preflight(ComposePreflight);

impl Tool<Context> for Preflight {
    const SPEC: Spec = DEPLOYS.tool(ComposePreflight::NAME, Adds, Callers::OWNER.only_gateway(), &[]);

    async fn run(self, context: &Context) -> Outcome {
        let project = Project::open(self.0.cwd.as_deref(), context).await?;
        let config = project.check(&[]).await?;
        Output::record(json!({
            "ready": true,
            "project": project.path(),
            "config": {"name": config.name, "services": config.services, "warnings": config.warnings},
            "status": project.containers().await?,
            "snapshot": take_snapshot(&project).await?,
            "rollback_snapshot_id": last_working(&project).await?,
            "next": "Nothing was deployed. Tell the user what will change, and if they agree, call deployment_apply.",
        }))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Apply(ComposeApply);

impl Tool<Context> for Apply {
    const SPEC: Spec = DEPLOYS.tool(ComposeApply::NAME, Destructive, Callers::OWNER.only_gateway(), &[]);
    const RETURNS: Returns = Returns::RECORD.sized(Size::Brief);

    async fn run(self, context: &Context) -> Outcome {
        require_phrase(self.0.approval.as_deref(), APPLY_PHRASE)?;
        let parse = |text: &str| {
            let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            url.ok_or_else(|| Failure::new("Nothing was done: `health_url` must start with http:// or https://."))
        };
        let health_url = self.0.health_url.as_deref().map(parse).transpose()?;
        let project = Project::open(self.0.cwd.as_deref(), context).await?;
        let lock = lock(&project)?;
        let config = project.check(&self.0.services).await?;
        let snapshot = take_snapshot(&project).await?;
        let previous = last_working(&project).await?;
        let advice = match previous.as_ref().filter(|previous| **previous != snapshot.snapshot_id) {
            Some(id) => format!(
                "Nothing was undone. Fix it and apply again, or ask the user and call deployment_rollback with \
                 `snapshot_id` {id}, the last that worked."
            ),
            None => "No other version is known to have worked. Fix it and apply again.".to_owned(),
        };
        let has_stale_mounts = config.mounts_own_files && previous.as_ref() != Some(&snapshot.snapshot_id);
        let mut result = json!({
            "deployed": false,
            "preflight": {"project": project.path(), "warnings": config.warnings, "snapshot": snapshot},
            "rollback_snapshot_id": previous,
        });
        let deployment = Deployment {
            project,
            // With no names, services that the files no longer have are removed.
            flags: match (self.0.services.is_empty(), has_stale_mounts) {
                (true, true) => &["--remove-orphans", "--force-recreate"],
                (true, false) => &["--remove-orphans"],
                (false, true) => &["--force-recreate"],
                (false, false) => &[],
            },
            named: self.0.services,
            watched: config.services,
            health_url: health_url.clone(),
            snapshot_id: snapshot.snapshot_id,
            advice,
            _lock: lock,
        };
        let has_worked = deployment.follow("deployed", &mut result).await?;
        if let Some(url) = health_url.filter(|_| has_worked) {
            result["health"] = json!({"url": url, "healthy": true});
        }
        Output::record(result)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Rollback(ComposeRollback);

impl Tool<Context> for Rollback {
    const SPEC: Spec = DEPLOYS.tool(ComposeRollback::NAME, Destructive, Callers::OWNER.only_gateway(), &[]);
    const RETURNS: Returns = Returns::RECORD.sized(Size::Brief);

    async fn run(self, context: &Context) -> Outcome {
        require_phrase(self.0.approval.as_deref(), ROLLBACK_PHRASE)?;
        let wanted = self.0.snapshot_id.trim().to_owned();
        let inside = context.within(self.0.cwd.as_deref())?;
        let snapshot = inside.blocking(move |context| context.snapshots().get(&wanted)).await?;
        if inside.project_path() != Path::new(&snapshot.project) {
            bail!(
                "Nothing was done: that snapshot is of {}. If that is the Compose project, name it in `cwd`. Otherwise \
                 choose a snapshot that deployment_preflight or deployment_apply gave.",
                snapshot.project
            );
        }
        let cwd = self.0.cwd.as_deref();
        let mut project = Project::at(cwd, context).await?;
        // A project may have lost its Compose file, but any other folder must not be restored by this tool.
        if project.containers().await?.is_empty() && last_working(&project).await?.is_none() {
            project = Project::open(cwd, context).await?;
        }
        let lock = lock(&project)?;
        project.stop().await?;
        let id = snapshot.snapshot_id.clone();
        let restored = inside.blocking(move |context| context.snapshots().restore(&id)).await;
        let stopped = "\nThe project is stopped; deployment_apply starts it.";
        let restored = restored.map_err(|failure| failure.followed_by(stopped))?;
        let advice = format!(
            "The files were restored all the same, and the earlier containers stopped. Those from before are in the snapshot {}.",
            restored.value.previous_snapshot_id
        );
        let checked = async { Project::open(cwd, context).await?.check(&[]).await };
        let config = checked.await.map_err(|failure| failure.followed_by(&format!("\n{advice}")))?;
        let mut result = json!({"rolled_back": false, "restored": restored});
        let deployment = Deployment {
            project,
            // A container that mounts a restored file would otherwise keep the one that was replaced.
            flags: &["--remove-orphans", "--force-recreate"],
            named: Vec::new(),
            watched: config.services,
            health_url: None,
            snapshot_id: snapshot.snapshot_id,
            advice,
            _lock: lock,
        };
        deployment.follow("rolled_back", &mut result).await?;
        Output::record(result)
    }
}

/// Bringing a project up, which may outlast the call.
struct Deployment {
    project: Project,
    flags: &'static [&'static str],
    /// The services that were asked for, and those that must then work.
    named: Vec<String>,
    watched: Vec<String>,
    health_url: Option<Url>,
    snapshot_id: String,
    advice: String,
    _lock: KeyGuard,
}

impl Deployment {
    /// Adds to `result` how it stands, with whether it has worked as `verdict`, and returns that too.
    async fn follow(self, verdict: &str, result: &mut Value) -> Result<bool, Failure> {
        let project = self.project.clone();
        let context = &project.context;
        let work = move |console: Console| async move {
            let worked = self.bring_up(&console).await;
            worked.map(|()| 0).map_err(|cause| failure!("The deployment failed: {cause} {}", self.advice))
        };
        let report = context.jobs().run_task(Task::new("compose up".to_owned(), None, context)?, work).await?;
        result[verdict] = (report.exit_code == Some(0)).into();
        if report.running {
            result["process_id"] = json!(report.process_id);
            result["next"] = "It goes on. Wait with get_process_output: `exit_code` 0 means that it has worked.".into();
        } else {
            result["status"] = json!(project.containers().await?);
        }
        result["apply"] = json!(report);
        Ok(report.exit_code == Some(0))
    }

    async fn bring_up(&self, console: &Console) -> Result<(), Failure> {
        let project = &self.project;
        let launch = project.launch(&[&["up", "--detach", "--build"], self.flags].concat(), &self.named)?;
        let exit_code = console.merged().run(launch, &project.context).await?;
        if exit_code != 0 {
            let is_ailing = |state: &str, status: &str| state != "running" || status.contains("unhealthy");
            readiness::show(project, |container| is_ailing(&container.state, &container.status), console).await;
            bail!("Compose exited with code {exit_code}.");
        }
        readiness::await_containers(project, &self.watched, console).await?;
        if let Some(url) = &self.health_url {
            readiness::await_url(project, url, console).await?;
        }
        let path = project.path();
        let id = self.snapshot_id.clone();
        let remember = move |context: &Context| working_snapshots(context).change(|all| Ok(all.insert(path, id)));
        // With only some services started, the rest of the snapshot is untried.
        if self.named.is_empty()
            && let Err(failure) = project.context.blocking(remember).await
        {
            console.stderr(format!("This deployment will not be offered for a rollback. {failure}\n")).await;
        }
        console.stdout(format!("The project is up, from the snapshot {}.\n", self.snapshot_id)).await;
        Ok(())
    }
}
