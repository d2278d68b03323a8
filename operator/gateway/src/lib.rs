//! Internal to agentws: the stateless MCP gateway. It knows nothing of Kubernetes.
//!
//! ```text
//! http (host, token, limits) ─▶ mcp (revisions) ─▶ dispatch (scopes, arguments, time) ─┬▶ tools (the gateway's own)
//!                                                                                      └▶ Workspaces ─▶ a sandbox
//! ```
//!
//! Nothing here outlives a request or matters if lost, so any replica can serve any call.

mod attachments;
mod backend;
mod catalogue;
mod console;
mod dispatch;
mod guests;
mod history;
mod http;
mod instructions;
pub mod links;
mod listing;
pub mod machines;
mod mcp;
mod observe;
mod peers;
mod reference;
mod rollouts;
mod stdio;
mod streams;
mod tools;
pub mod websocket;

pub use attachments::Attachments;
pub use backend::{Connection, Counts, Restored, Taken, Target, VolumeSnapshot, Volumes, Workspace, Workspaces};
pub use catalogue::{Catalogue, Selection, SelectionError};
pub use console::{Overview, Pool, Unseen};
pub use dispatch::{Gateway, Limits};
pub use guests::{Access, Guest, Share, Shared, Sharing};
pub use history::History;
pub use http::{Fairness, HttpConfig, PublicUrl, router};
pub use observe::register_metrics;
pub use peers::Peers;
pub use reference::tool_reference;
pub use rollouts::{Approval, Change, DeployTarget, Proposal, Review, Rollout, RolloutFailure, Rollouts, Stage};
pub use stdio::serve_stdio;
pub use streams::{MAX_STALL, Stream, StreamError, Uploaded};
