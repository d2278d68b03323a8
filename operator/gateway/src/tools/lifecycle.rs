//! Tools that restart, fork and delete workspaces.

use agentws_proto::tool::{Effect, Failure, Outcome, Output, Profile, Scope, Spec, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Context;
use super::workspace::status;
use crate::{Target, Volumes};

impl Context {
    pub(super) fn target<'a>(&'a self, workspace: Option<&'a str>) -> Target<'a> {
        Target { user: &self.user, workspace, deadline: self.deadlines.connect }
    }

    fn forks(&self) -> Result<&dyn Volumes, Failure> {
        self.workspaces.volumes().ok_or_else(|| {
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

impl Tool for WorkspaceRestart {
    type Context = Context;
    const SPEC: Spec = Spec {
        name: "workspace_restart",
        scopes: &[Scope::WorkspaceWrite],
        effect: Effect::Destructive,
        open_world: false,
        starts_programs: false,
        profiles: &[Profile::Chatgpt],
    };

    async fn run(self, context: &Context) -> Outcome {
        let name = self.workspace.as_deref();
        context.workspaces.restart(&context.user, name, context.deadlines.connect).await?;
        status(context, name).await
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

impl Tool for WorkspaceFork {
    type Context = Context;
    const SPEC: Spec = Spec {
        name: "workspace_fork",
        scopes: &[Scope::WorkspaceRead, Scope::WorkspaceWrite],
        effect: Effect::Adds,
        open_world: false,
        starts_programs: false,
        profiles: &[Profile::Chatgpt],
    };

    async fn run(self, context: &Context) -> Outcome {
        let target = context.target(self.workspace.as_deref());
        let fork = context.forks()?.fork(target, self.name.as_deref(), self.snapshot_id.as_deref()).await?;
        status(context, Some(&fork.name)).await
    }
}

/// Delete a fork, with its files and snapshots, for good. Other workspaces cannot be deleted.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WorkspaceDelete {
    /// The fork's name, from workspace_list.
    #[schemars(extend("x-aliases" = ["name"]))]
    workspace: String,
}

impl Tool for WorkspaceDelete {
    type Context = Context;
    const SPEC: Spec = Spec {
        name: "workspace_delete",
        scopes: &[Scope::WorkspaceWrite],
        effect: Effect::Overwrites,
        open_world: false,
        starts_programs: false,
        profiles: &[],
    };

    async fn run(self, context: &Context) -> Outcome {
        let deleted = context.forks()?.delete_fork(context.target(Some(&self.workspace))).await?;
        Output::record(json!({"deleted": deleted}))
    }
}
