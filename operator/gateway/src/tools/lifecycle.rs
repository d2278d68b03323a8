//! Tools that restart, fork and delete workspaces.

use agentws_backend::Volumes;
use agentws_proto::tool::{
    Callers, ConsoleUse, Effect, Failure, Needs, Outcome, Output, Profile, Reach, Scope, Scopes, Spec, Tool,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::workspace::status;
use crate::gateway::{Call, Gateway};

impl Gateway {
    /// Whether the console lets someone with `scopes` end a workspace's processes, as sleep does too.
    pub fn offers_restart(&self, scopes: Scopes) -> bool {
        self.catalogue.console_tools(scopes).contains(&WorkspaceRestart::SPEC.name)
    }
}

impl Call {
    fn forks(&self) -> Result<&dyn Volumes, Failure> {
        self.gateway.workspaces.volumes().ok_or_else(|| {
            Failure::new(
                "This server has one workspace and no forks; those need agentws on a cluster. To try two approaches \
                 here, use a git worktree or a copy of the folder.",
            )
        })
    }
}

/// Restart a workspace, to get out of a stuck state or to apply a pending change. All its processes and terminals end;
/// files in the home folder are kept.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WorkspaceRestart {
    /// Default: your own.
    workspace: Option<String>,
}

impl Tool<Call> for WorkspaceRestart {
    const SPEC: Spec = Needs::scopes(&[Scope::WorkspaceWrite])
        .tool(
            "workspace_restart",
            Effect::Destructive,
            Callers::WRITERS.and_console(ConsoleUse::Action(&[Reach::Processes])),
            &[],
        )
        .profiles(&[Profile::Chatgpt]);

    async fn run(self, call: &Call) -> Outcome {
        let name = self.workspace.as_deref();
        call.gateway.workspaces.restart(call.target(name)).await?;
        status(call, name).await
    }
}

/// Make a second workspace with a copy of the home folder, to try something side by side. Processes are not copied.
/// Pass the returned `name` as `workspace` to any tool to work in it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WorkspaceFork {
    /// A short label for the fork, such as `try-postgres`.
    name: Option<String>,
    /// A volume snapshot to start from. Omit to copy the files as they are now.
    #[schemars(extend("x-aliases" = ["snapshot"]))]
    snapshot_id: Option<String>,
    /// The workspace to copy. Omit for your default one.
    workspace: Option<String>,
}

impl Tool<Call> for WorkspaceFork {
    const SPEC: Spec = Needs::scopes(&[Scope::WorkspaceRead, Scope::WorkspaceWrite])
        .tool("workspace_fork", Effect::Adds, Callers::OWNER.and_console(ConsoleUse::Action(&[])), &[])
        .profiles(&[Profile::Chatgpt])
        .reach(Reach::Forks);
    const NEEDS_CLUSTER: bool = true;

    async fn run(self, call: &Call) -> Outcome {
        let target = call.target(self.workspace.as_deref());
        let fork = call.forks()?.fork(target, self.name.as_deref(), self.snapshot_id.as_deref()).await?;
        status(call, Some(&fork.name)).await
    }
}

/// Delete a fork, with its files and snapshots, for good. Other workspaces cannot be deleted.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WorkspaceDelete {
    /// The fork's name, from workspace_list.
    #[schemars(extend("x-aliases" = ["name"]))]
    workspace: String,
}

impl Tool<Call> for WorkspaceDelete {
    const SPEC: Spec = Needs::scopes(&[Scope::WorkspaceWrite])
        .tool(
            "workspace_delete",
            Effect::Overwrites,
            Callers::OWNER.and_console(ConsoleUse::Action(&[Reach::Forks])),
            &[],
        )
        .profiles(&[Profile::Chatgpt]);
    const NEEDS_CLUSTER: bool = true;

    async fn run(self, call: &Call) -> Outcome {
        let deleted = call.forks()?.delete_fork(call.target(Some(&self.workspace))).await?;
        Output::record(json!({"deleted": deleted}))
    }
}
