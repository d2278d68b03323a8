//! The tools that run in the gateway, because they are about workspaces and not inside one.

mod deployments;
mod history;
mod lifecycle;
mod links;
mod snapshots;
mod workspace;

use agentws_proto::tool::{Profile, Toolbox};

use crate::gateway::Call;

pub(crate) fn toolbox() -> Toolbox<Call> {
    let mut tools = Toolbox::default();
    tools.add::<workspace::WorkspaceStatus>().add::<workspace::WorkspaceList>();
    tools.alias::<workspace::WorkspaceList>("list_agents", &[Profile::Semantic]);
    tools.add::<history::AuditEvents>().add::<history::GetSessionToolUsage>();
    tools.add::<lifecycle::WorkspaceRestart>().add::<lifecycle::WorkspaceFork>().add::<lifecycle::WorkspaceDelete>();
    tools.add::<snapshots::CreateSnapshot>().add::<snapshots::ListSnapshots>();
    tools.add::<snapshots::RestoreSnapshot>().add::<snapshots::DeleteSnapshot>();
    tools.add::<deployments::DeploymentPreflight>().add::<deployments::DeploymentApply>();
    tools.add::<deployments::DeploymentStatus>().add::<deployments::DeploymentRollback>();
    tools.add::<links::ImportFile>().add::<links::ExportFile>().add::<links::PortPreview>();
    tools
}
