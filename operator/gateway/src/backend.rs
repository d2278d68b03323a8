//! What the gateway needs from the place where workspaces live.

use agentws_auth::User;
use agentws_proto::Client;
use agentws_proto::tool::Failure;
use agentws_proto::v1::Secret;
use async_trait::async_trait;
use serde::Serialize;
use tokio::time::Instant;

/// A workspace, as its user sees it.
#[derive(Clone, Debug, Serialize)]
pub struct Workspace {
    pub name: String,
    /// Whether calls that name no workspace go here.
    pub default: bool,
    pub phase: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<String>,
    /// Why it is not running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// When and how its previous sandbox ended, such as for lack of memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_exit: Option<String>,
}

/// What `/health` tells anyone who asks.
#[derive(Clone, Copy, Debug)]
pub struct Counts {
    pub workspaces: usize,
    pub running: usize,
}

/// The workspaces, and who may use which. Failures are worded for a model.
///
/// Where a user has no workspace and names none, each method first makes one for them if they may have one.
/// All of them return by `deadline`.
#[async_trait]
pub trait Workspaces: Send + Sync {
    /// Those that `user` may use, the default first.
    async fn list(&self, user: &User, deadline: Instant) -> Result<Vec<Workspace>, Failure>;

    /// The one named, or the default.
    async fn find(&self, user: &User, name: Option<&str>, deadline: Instant) -> Result<Workspace, Failure>;

    /// A connection to its agent, once it is running.
    async fn connect(&self, user: &User, name: Option<&str>, deadline: Instant) -> Result<Client, Failure>;

    /// The secrets that the administrator gives it. Those in `wanted` are read now, and the others only named.
    async fn secrets(
        &self,
        user: &User,
        name: Option<&str>,
        wanted: &[String],
        deadline: Instant,
    ) -> Result<Vec<Secret>, Failure>;

    fn counts(&self) -> Counts;
}
