//! What can be deployed to, and what has been.

use agentws_backend::Rollout;
use agentws_proto::tool::{Callers, Effect, Failure, Needs, Outcome, Output, Profile, Scope, Spec, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::rollout;
use crate::gateway::Call;

const MAX_HISTORY: usize = 10;

/// List the deploy targets with their images and recent rollouts, or wait for one rollout and report it.
#[derive(Deserialize, JsonSchema)]
pub(in crate::tools) struct DeploymentStatus {
    /// The rollout to follow.
    #[schemars(extend("x-aliases" = ["id", "rollout"]))]
    rollout_id: Option<String>,
    /// List only this target.
    target: Option<String>,
    /// Default: your own.
    workspace: Option<String>,
}

impl Tool<Call> for DeploymentStatus {
    const SPEC: Spec = Needs::scopes(&[Scope::DeployRun, Scope::WorkspaceRead])
        .network()
        .tool("deployment_status", Effect::ReadOnly, Callers::OWNER, &[])
        .profiles(&[Profile::Chatgpt]);
    const NEEDS_CLUSTER: bool = true;

    async fn run(self, call: &Call) -> Outcome {
        let workspace = self.workspace.as_deref();
        if let Some(id) = &self.rollout_id {
            return rollout::show(call.follow(workspace, id.trim()).await?);
        }
        let mut targets = match call.gateway.workspaces.rollouts() {
            Some(rollouts) => rollouts.deploy_targets(call.target(workspace)).await?,
            None => vec![],
        };
        if targets.is_empty() {
            let note = "This workspace has no deploy targets. On Kubernetes, the administrator lists them in its \
                        spec.deployTargets; a fork inherits none. A Compose project needs no target.";
            return Output::record(json!({"targets": [], "note": note}));
        }
        if let Some(wanted) = self.target.as_deref().map(rollout::target_name) {
            let names = targets.iter().map(|target| target.target.as_str()).collect::<Vec<_>>().join(", ");
            targets.retain(|target| target.target == wanted);
            if targets.is_empty() {
                return Err(Failure::new(format!("This workspace has no such deploy target. It has: {names}.")));
            }
        }
        let history = call.rollouts()?.history(call.target(workspace)).await?;
        let listed = targets.iter().map(|target| {
            let own = history.iter().filter(|rollout| rollout.target == target.target && !rollout.diff.is_empty());
            let mut listed = json!(target);
            listed["history"] = own.take(MAX_HISTORY).map(in_brief).collect();
            listed
        });
        Output::record(json!({"targets": listed.collect::<Vec<_>>()}))
    }
}

fn in_brief(rollout: &Rollout) -> Value {
    let Rollout { rollout_id, phase, created_at, diff, approved_by, rollback_of, .. } = rollout;
    let mut brief = json!({"rollout_id": rollout_id, "phase": phase, "created_at": created_at, "diff": diff});
    for (name, value) in [("approved_by", approved_by), ("rollback_of", rollback_of)] {
        if let Some(value) = value {
            brief[name] = value.as_str().into();
        }
    }
    brief
}
