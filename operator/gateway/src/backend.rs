//! What the gateway needs from the place where workspaces live.

use agentws_auth::User;
use agentws_proto::Client;
use agentws_proto::tool::{Failure, cut_middle};
use agentws_proto::v1::Secret;
use async_trait::async_trait;
use serde::Serialize;
use tokio::time::Instant;

use crate::{Shared, Sharing};

const MAX_QUOTED_ID_BYTES: usize = 128;

/// A workspace, as its user sees it.
#[derive(Clone, Debug, Default, Serialize)]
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fork_of: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<String>,
    /// What a running workspace would get, or run into, at its next start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_change: Option<String>,
    /// Why the latest restore left the files as they were.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_restore_failure: Option<String>,
    /// Set for an attached machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<crate::machines::Presence>,
    /// Set where the user is a guest.
    #[serde(flatten)]
    pub shared: Option<Shared>,
}

/// A running workspace's agent.
pub struct Connection {
    pub client: Client,
    pub workspace: String,
    /// Set where the user is a guest.
    pub shared: Option<Shared>,
}

/// A copy of a workspace's whole volume: a snapshot, or a volume that a restore replaced.
#[derive(Clone, Debug, Default, Serialize)]
pub struct VolumeSnapshot {
    pub snapshot_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub created_at: String,
    /// Whether it can be restored yet.
    pub ready: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_until: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl VolumeSnapshot {
    /// The one with this id, or else the first with this name.
    pub fn find(mut snapshots: Vec<Self>, wanted: &str) -> Result<Self, Failure> {
        let wanted = wanted.trim();
        let by_id = snapshots.iter().position(|snapshot| snapshot.snapshot_id == wanted);
        let found = by_id.or_else(|| snapshots.iter().position(|snapshot| snapshot.name.as_deref() == Some(wanted)));
        found.map(|position| snapshots.swap_remove(position)).ok_or_else(|| {
            let wanted = cut_middle(wanted.to_owned(), MAX_QUOTED_ID_BYTES);
            Failure::new(format!(
                "This workspace has no volume snapshot `{wanted}`. list_snapshots shows those it has."
            ))
        })
    }
}

/// What came of asking for a snapshot.
pub enum Taken {
    Snapshot(VolumeSnapshot),
    /// Why this volume cannot have any.
    Unsupported(String),
}

/// How far a restore got in the time of one call.
pub enum Restored {
    /// With the id that brings back the files as they were before.
    Finished {
        undo: Option<VolumeSnapshot>,
    },
    UnderWay,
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

    /// A connection to its agent, once it is running. It wakes one that is asleep.
    async fn connect(&self, user: &User, name: Option<&str>, deadline: Instant) -> Result<Connection, Failure>;

    /// The secrets that the administrator gives it. Those in `wanted` are read now, and the others only named.
    async fn secrets(
        &self,
        user: &User,
        name: Option<&str>,
        wanted: &[String],
        deadline: Instant,
    ) -> Result<Vec<Secret>, Failure>;

    /// Ends its processes and starts it again. Returns once calls can no longer reach the old agent.
    async fn restart(&self, user: &User, name: Option<&str>, deadline: Instant) -> Result<(), Failure>;

    /// `None` where there is only one user.
    fn sharing(&self) -> Option<&dyn Sharing> {
        None
    }

    /// `None` where workspaces have no volumes of their own.
    fn volumes(&self) -> Option<&dyn Volumes> {
        None
    }

    /// `None` where there is no cluster to deploy to.
    fn rollouts(&self) -> Option<&dyn crate::Rollouts> {
        None
    }

    /// `None` where no machine can be attached.
    fn machines(&self) -> Option<&dyn crate::machines::Machines> {
        None
    }

    /// `None` where the one workspace never sleeps.
    fn overview(&self) -> Option<&dyn crate::Overview> {
        None
    }

    fn counts(&self) -> Counts;
}

/// Whose call it is, which workspace it names, and when it must be answered.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub user: &'a User,
    pub workspace: Option<&'a str>,
    pub deadline: Instant,
}

/// Copies of whole volumes. A snapshot's id must be one that [`Self::snapshots`] gives for the same workspace.
#[async_trait]
pub trait Volumes: Send + Sync {
    /// Newest first. It does not wake the workspace.
    async fn snapshots(&self, target: Target<'_>) -> Result<Vec<VolumeSnapshot>, Failure>;

    async fn create_snapshot(&self, target: Target<'_>, name: Option<&str>) -> Result<Taken, Failure>;

    async fn restore(&self, target: Target<'_>, snapshot_id: &str) -> Result<Restored, Failure>;

    async fn delete_snapshot(&self, target: Target<'_>, snapshot_id: &str) -> Result<(), Failure>;

    /// Makes a workspace from a snapshot, or from the files as they are now. It may still be starting.
    async fn fork(
        &self,
        target: Target<'_>,
        name: Option<&str>,
        snapshot_id: Option<&str>,
    ) -> Result<Workspace, Failure>;

    /// Deletes a fork with its files, and returns its name.
    async fn delete_fork(&self, target: Target<'_>) -> Result<String, Failure>;
}
