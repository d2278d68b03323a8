//! Internal to agentws: the stateless MCP gateway. It knows nothing of Kubernetes.
//!
//! ```text
//! http (host, origin, token) ─▶ mcp (revisions) ─▶ dispatch (scopes, arguments, time) ─┬▶ tools (the gateway's own)
//!                                                                                      └▶ Workspaces ─▶ a sandbox
//! ```
//!
//! Nothing here outlives a request or matters if lost, so any replica can serve any call.

mod backend;
mod catalogue;
mod dispatch;
mod http;
mod instructions;
mod listing;
mod mcp;
mod reference;
mod rollouts;
mod tools;

pub use backend::{Counts, Restored, Taken, Target, VolumeSnapshot, Volumes, Workspace, Workspaces};
pub use catalogue::{Catalogue, Selection, SelectionError};
pub use dispatch::{Gateway, Limits};
pub use http::{HttpConfig, PublicUrl, router};
pub use reference::tool_reference;
pub use rollouts::{Approval, Change, DeployTarget, Proposal, Review, Rollout, RolloutFailure, Rollouts, Stage};
