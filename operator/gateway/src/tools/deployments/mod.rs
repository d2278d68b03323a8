//! The deployment tools. A call that names a deploy target or a rollout is about the cluster, and any other is about a
//! Compose project in the sandbox.

mod rollout;
mod snapshot;
mod status;

use std::collections::BTreeMap;

use agentws_backend::{Change, Rollouts};
use agentws_proto::halves::{ComposeApply, ComposePreflight, ComposeRollback, Half, Unread};
use agentws_proto::tool::{
    Callers, Effect, Failure, Layout, Needs, Outcome, Output, Profile, Returns, Scope, Spec, Tool,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::gateway::Call;

pub(super) use status::DeploymentStatus;

const DEPLOYS: Needs =
    Needs::scopes(&[Scope::DeployRun, Scope::WorkspaceRead, Scope::WorkspaceWrite]).network().programs();

impl Call {
    fn rollouts(&self) -> Result<&dyn Rollouts, Failure> {
        self.gateway.workspaces.rollouts().ok_or_else(|| {
            Failure::new(
                "This server has no deploy targets, which need agentws on Kubernetes. For a Compose project, leave \
                 out `target` and `rollout_id`.",
            )
        })
    }

    /// `selector` is the argument that would have made the call one about a deploy target.
    async fn on_compose(&self, workspace: Option<&str>, half: impl Half<Reply = Unread>, selector: &str) -> Outcome {
        let failure = match self.call_half(workspace, half).await {
            Err(failure) => failure,
            Ok(record) => return Ok(Output::Record(record)),
        };
        let Some(rollouts) = self.gateway.workspaces.rollouts() else { return Err(failure) };
        if rollouts.deploy_targets(self.target(workspace)).await.unwrap_or_default().is_empty() {
            return Err(failure);
        }
        Err(Failure::new(format!(
            "{failure}\nWithout `{selector}`, this call was about a Compose project. deployment_status lists the \
             deploy targets and their rollouts."
        )))
    }
}

/// What a tool returns that may bring a Compose project up.
const DEPLOYED: Returns = Returns::RECORD.shown_as(Layout { arrange: lift_compose_output, ..Layout::STREAMS });

/// Compose's report is a record inside the record, where its output would stay escaped.
fn lift_compose_output(record: &mut Map<String, Value>) {
    if let Some(Value::Object(report)) = record.shift_remove("apply") {
        for (name, value) in report {
            record.entry(name).or_insert(value);
        }
    }
}

/// Plan a change to a deploy target: dry-runs it, snapshots the workspace, and returns a `rollout_id`, a diff and an
/// `approval_url` to show the user. Deploys nothing. Without `target`, checks a Compose project.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DeploymentPreflight {
    /// A target from deployment_status.
    target: Option<String>,
    /// New image, already pushed.
    image: Option<String>,
    /// New images by container name.
    #[serde(default)]
    images: BTreeMap<String, String>,
    /// Variables to set. No secrets.
    #[serde(default)]
    environment: BTreeMap<String, String>,
    /// Which container gets `image` and `environment`.
    container: Option<String>,
    /// New replica count.
    replicas: Option<u16>,
    /// Replace the pods.
    restart: Option<bool>,
    /// Compose: the project's folder.
    cwd: Option<String>,
    /// Default: your own.
    workspace: Option<String>,
}

impl Tool<Call> for DeploymentPreflight {
    const SPEC: Spec =
        DEPLOYS.tool("deployment_preflight", Effect::Adds, Callers::OWNER, &[]).profiles(&[Profile::Chatgpt]);

    async fn run(self, call: &Call) -> Outcome {
        let Self { target, image, images, environment, container, replicas, restart, cwd, workspace } = self;
        let trim = |text: String| text.trim().to_owned();
        let change = Change {
            container: container.map(trim),
            image: image.map(trim),
            images: images.into_iter().map(|(container, image)| (container, trim(image))).collect(),
            environment,
            replicas,
            restart: restart.unwrap_or_default(),
        };
        let workspace = workspace.as_deref();
        match target {
            Some(target) => rollout::preflight(call, workspace, &target, change).await,
            None if change == Change::default() => call.on_compose(workspace, ComposePreflight { cwd }, "target").await,
            None => Err(Failure::new(
                "That change needs a `target`; deployment_status lists them. A Compose project is changed in its file.",
            )),
        }
    }
}

/// Apply an approved rollout and follow it. A failed one is undone, with its cause and log. Safe to repeat. Without
/// `rollout_id`, builds and starts a Compose project. Ask the user first.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DeploymentApply {
    /// From deployment_preflight.
    #[schemars(extend("x-aliases" = ["id", "rollout"]))]
    rollout_id: Option<String>,
    /// For Compose and `Phrase` targets, once the user agrees: I_APPROVE_DEPLOYMENT.
    approval: Option<String>,
    /// Compose: only these services.
    services: Option<Vec<String>>,
    /// Compose: a URL that must answer afterwards.
    health_url: Option<String>,
    /// Compose: the project's folder.
    cwd: Option<String>,
    /// Default: your own.
    workspace: Option<String>,
}

impl Tool<Call> for DeploymentApply {
    const SPEC: Spec =
        DEPLOYS.tool("deployment_apply", Effect::Overwrites, Callers::OWNER, &[]).profiles(&[Profile::Chatgpt]);
    const RETURNS: Returns = DEPLOYED;

    async fn run(self, call: &Call) -> Outcome {
        let Self { rollout_id, approval, services, health_url, cwd, workspace } = self;
        let workspace = workspace.as_deref();
        let Some(id) = rollout_id else {
            let half = ComposeApply { approval, services: services.unwrap_or_default(), health_url, cwd };
            return call.on_compose(workspace, half, "rollout_id").await;
        };
        if health_url.is_some() || services.is_some_and(|services| !services.is_empty()) {
            return Err(Failure::new(
                "Nothing was applied: `services` and `health_url` are for Compose. A rollout does what its plan says, \
                 and checks the URL that its target defines. Leave them out.",
            ));
        }
        rollout::apply(call, workspace, id.trim(), approval.as_deref()).await
    }
}

/// Bring back what a rollout replaced, or a Compose project's snapshot. It needs approval as a deployment does. Safe
/// to repeat. Ask the user first.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DeploymentRollback {
    /// The rollout to undo.
    #[schemars(extend("x-aliases" = ["id", "rollout"]))]
    rollout_id: Option<String>,
    /// Or: undo this target's latest.
    target: Option<String>,
    /// For Compose and `Phrase` targets, once the user agrees: I_APPROVE_ROLLBACK.
    approval: Option<String>,
    /// Compose: the snapshot from before.
    snapshot_id: Option<String>,
    /// Compose: the project's folder.
    cwd: Option<String>,
    /// Default: your own.
    workspace: Option<String>,
}

impl Tool<Call> for DeploymentRollback {
    const SPEC: Spec =
        DEPLOYS.tool("deployment_rollback", Effect::Overwrites, Callers::OWNER, &[]).profiles(&[Profile::Chatgpt]);
    const RETURNS: Returns = DEPLOYED;

    async fn run(self, call: &Call) -> Outcome {
        let Self { rollout_id, target, approval, snapshot_id, cwd, workspace } = self;
        let workspace = workspace.as_deref();
        match (rollout_id.is_some() || target.is_some(), snapshot_id) {
            (true, None) => {
                let id = rollout_id.as_deref().map(str::trim);
                rollout::roll_back(call, workspace, id, target.as_deref(), approval.as_deref()).await
            }
            (false, Some(snapshot_id)) => {
                call.on_compose(workspace, ComposeRollback { snapshot_id, approval, cwd }, "rollout_id").await
            }
            _ => Err(Failure::new(
                "Pass `rollout_id` or `target` for a deploy target, or else `snapshot_id` for a Compose project.",
            )),
        }
    }
}
