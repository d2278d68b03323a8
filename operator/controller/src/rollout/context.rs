//! What the reconciles of rollouts share.

use std::sync::Arc;

use agentws_api::rollout::AgentRollout;
use agentws_api::watch::Watchable;
use kube::{Api, Client};

use crate::Config;
use crate::cache::Grouped;

pub(super) struct Context {
    pub(super) client: Client,
    pub(super) config: Arc<Config>,
    /// Grouped by workspace.
    pub(super) rollouts: Arc<Grouped<AgentRollout>>,
}

impl Context {
    pub(super) fn api<K: Watchable>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.config.workspace_namespace)
    }
}
