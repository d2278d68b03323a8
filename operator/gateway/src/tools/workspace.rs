//! Tools that describe workspaces.

use agentws_proto::tool::{Effect, Failure, Outcome, Output, Profile, Scope, Spec, Tool};
use agentws_proto::v1::DescribeResponse;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout_at;

use super::Context;
use crate::Workspace;

const DESCRIBE_ATTEMPTS: usize = 3;

/// Show a workspace's state, system, project folder, free disk space and what its tools may reach. Waits for it to
/// start; if it cannot, `problem` says why.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WorkspaceStatus {
    /// Default: your own.
    workspace: Option<String>,
}

#[derive(Serialize)]
struct Status {
    #[serde(flatten)]
    workspace: Workspace,
    ready: bool,
    #[serde(flatten)]
    sandbox: Option<Sandbox>,
}

#[derive(Serialize)]
struct Sandbox {
    hostname: String,
    os: String,
    architecture: String,
    root: String,
    confinement: String,
    disk_total_bytes: u64,
    disk_available_bytes: u64,
    agent_version: String,
}

impl From<DescribeResponse> for Sandbox {
    fn from(described: DescribeResponse) -> Self {
        Self {
            hostname: described.hostname,
            os: described.os,
            architecture: described.architecture,
            root: described.root,
            confinement: described.confinement,
            disk_total_bytes: described.disk_total_bytes,
            disk_available_bytes: described.disk_available_bytes,
            agent_version: described.version,
        }
    }
}

impl Tool for WorkspaceStatus {
    type Context = Context;
    const SPEC: Spec = Spec {
        name: "workspace_status",
        scopes: &[Scope::WorkspaceRead],
        effect: Effect::ReadOnly,
        open_world: false,
        starts_programs: false,
        profiles: &[Profile::Chatgpt, Profile::Minimal],
    };

    async fn run(self, context: &Context) -> Outcome {
        status(context, self.workspace.as_deref()).await
    }
}

pub(super) async fn status(context: &Context, name: Option<&str>) -> Outcome {
    let sandbox = describe(context, name).await;
    // Looked up afterwards, so that it shows the state that the wait ended in.
    let mut workspace = context.workspaces.find(&context.user, name, context.deadlines.answer).await?;
    match &sandbox {
        // The agent answers a moment before the cluster records that it does.
        Ok(_) => (workspace.phase, workspace.problem) = ("Running".to_owned(), None),
        Err(failure) => _ = workspace.problem.get_or_insert_with(|| failure.to_string()),
    }
    Output::record(Status { workspace, ready: sandbox.is_ok(), sandbox: sandbox.ok() })
}

async fn describe(context: &Context, name: Option<&str>) -> Result<Sandbox, Failure> {
    let mut attempts = 0;
    loop {
        let client = context.workspaces.connect(&context.user, name, context.deadlines.connect).await?.client;
        attempts += 1;
        return match timeout_at(context.deadlines.work, client.describe()).await {
            Ok(Ok(described)) => Ok(described.into()),
            // It may have been falling asleep just then.
            Ok(Err(_)) if attempts < DESCRIBE_ATTEMPTS => continue,
            Ok(Err(error)) => Err(Failure::new(format!("Its agent did not answer ({error}). Try again shortly."))),
            Err(_) => Err(Failure::new("Its agent did not answer in time. Try again shortly.")),
        };
    }
}

/// List the workspaces that you can use, with the state of each. Pass a name as `workspace` to any tool to work there.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WorkspaceList {}

impl Tool for WorkspaceList {
    type Context = Context;
    const SPEC: Spec = Spec {
        name: "workspace_list",
        scopes: &[Scope::WorkspaceRead],
        effect: Effect::ReadOnly,
        open_world: false,
        starts_programs: false,
        profiles: &[Profile::Chatgpt],
    };

    async fn run(self, context: &Context) -> Outcome {
        let workspaces = context.workspaces.list(&context.user, context.deadlines.work).await?;
        Output::record(json!({"workspaces": workspaces}))
    }
}
