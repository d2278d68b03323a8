//! The tools that run in the gateway, because they are about workspaces and not inside one.

mod workspace;

use std::sync::Arc;

use agentws_auth::User;
use agentws_proto::tool::Toolbox;

use crate::Workspaces;
use crate::dispatch::Deadlines;

pub(crate) struct Context {
    pub user: Arc<User>,
    pub workspaces: Arc<dyn Workspaces>,
    pub deadlines: Deadlines,
}

pub(crate) fn toolbox() -> Toolbox<Context> {
    let mut tools = Toolbox::default();
    tools.add::<workspace::WorkspaceStatus>().add::<workspace::WorkspaceList>();
    tools
}
