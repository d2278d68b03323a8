//! Internal to agentws: what tests on a real cluster share. Run them with `e2e/cluster exec`.

#![allow(clippy::unwrap_used)]

mod cluster;
mod kubectl;
mod queue;
mod release;
mod users;

pub use agentws_tests::{Mcp, Ran, eventually};
pub use cluster::{Cluster, RELEASE, RELEASE_NAMESPACE, WORKSPACE_NAMESPACE, setting, unique};
pub use kubectl::{helm, kubectl, try_kubectl};
pub use release::{in_release, leader, settled_leader};
pub use users::token;
