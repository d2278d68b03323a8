//! The tools that run in the gateway, because they are about workspaces and not inside one.

mod deployments;
mod history;
mod lifecycle;
mod links;
mod snapshots;
mod workspace;

use std::sync::Arc;

use agentws_auth::User;
use agentws_proto::tool::{Arguments, Outcome, Toolbox, WORKSPACE_ARGUMENT};
use serde_json::Value;
use tokio::sync::mpsc;

use crate::dispatch::{Call, Deadlines};
use crate::observe::Observed;
use crate::{Gateway, Workspaces};

pub(crate) struct Context {
    pub user: Arc<User>,
    pub workspaces: Arc<dyn Workspaces>,
    pub deadlines: Deadlines,
    pub gateway: Arc<Gateway>,
    pub conversation: Option<String>,
    pub progress: Option<mpsc::Sender<String>>,
    pub observed: Arc<Observed>,
}

impl Context {
    /// Runs one of the agent's tools, listed or not, as this call's user and within its time. `arguments` is an
    /// object, in which null means absent.
    pub async fn call_sandbox(&self, workspace: Option<&str>, tool: &str, arguments: Value) -> Outcome {
        let mut arguments = if let Value::Object(fields) = arguments { fields } else { Arguments::new() };
        arguments.insert(WORKSPACE_ARGUMENT.to_owned(), workspace.into());
        let (user, conversation, progress) = (self.user.clone(), self.conversation.clone(), self.progress.clone());
        let call =
            Call { user, tool: tool.to_owned(), arguments, conversation, progress, observed: self.observed.clone() };
        self.gateway.call_inner(call, self.deadlines).await
    }
}

pub(crate) fn toolbox() -> Toolbox<Context> {
    let mut tools = Toolbox::default();
    tools.add::<workspace::WorkspaceStatus>().add::<workspace::WorkspaceList>();
    tools.add::<history::AuditEvents>().add::<history::GetSessionToolUsage>();
    tools.add::<lifecycle::WorkspaceRestart>().add::<lifecycle::WorkspaceFork>().add::<lifecycle::WorkspaceDelete>();
    tools.add::<snapshots::CreateSnapshot>().add::<snapshots::ListSnapshots>();
    tools.add::<snapshots::RestoreSnapshot>().add::<snapshots::DeleteSnapshot>();
    tools.add::<deployments::DeploymentPreflight>().add::<deployments::DeploymentApply>();
    tools.add::<deployments::DeploymentStatus>().add::<deployments::DeploymentRollback>();
    tools.add::<links::ImportFile>().add::<links::ExportFile>().add::<links::PortPreview>();
    tools
}
