//! What the gateway needs from the place where rollouts are carried out.

use std::collections::BTreeMap;

use agentws_auth::User;
use agentws_proto::tool::Failure;
use async_trait::async_trait;
use serde::Serialize;
use tokio::time::Instant;

use crate::Target;

/// A workload that a workspace may roll out to.
#[derive(Clone, Debug, Serialize)]
pub struct DeployTarget {
    pub target: String,
    pub workload: String,
    pub approval: Approval,
    /// By container.
    pub images: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_prefixes: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Approval {
    Human,
    Phrase,
    None,
}

/// What to do to a deploy target.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Change {
    pub container: Option<String>,
    pub image: Option<String>,
    pub images: BTreeMap<String, String>,
    pub environment: BTreeMap<String, String>,
    pub replicas: Option<u16>,
    pub restart: bool,
}

pub enum Proposal {
    Change(Change),
    /// Bring back what the rollout with this id replaced.
    RollbackOf(String),
}

/// A rollout's phase, as far as the next step depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The operator has yet to plan it, or to take note of a decision.
    Pending,
    AwaitingApproval,
    Ready,
    UnderWay,
    Succeeded,
    /// The workload was patched, and does not run the change.
    Unsuccessful,
    /// The workload was not touched, and will not be.
    Dropped,
}

/// A rollout, as its requester and its approvers see it.
#[derive(Clone, Debug, Serialize)]
pub struct Rollout {
    pub rollout_id: String,
    pub target: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    pub phase: String,
    #[serde(skip)]
    pub stage: Stage,
    pub message: String,
    pub diff: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// Only while an approval is awaited, and only where people can sign in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_url: Option<String>,
    /// Only while an approval is awaited.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollback_of: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_id: Option<String>,
    pub created_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<RolloutFailure>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RolloutFailure {
    pub cause: String,
    pub pod: Option<String>,
    pub events: Vec<String>,
    pub log: Option<String>,
}

/// What the approval page shows.
pub struct Review {
    pub rollout: Rollout,
    pub workspace: String,
    pub requester: String,
    /// Identifies the plan that is shown.
    pub digest: String,
    pub may_decide: bool,
}

/// Rollouts to a workspace's deploy targets. Only its owner can make or see them, apart from a [`Review`].
#[async_trait]
pub trait Rollouts: Send + Sync {
    async fn deploy_targets(&self, target: Target<'_>) -> Result<Vec<DeployTarget>, Failure>;

    /// Newest first.
    async fn history(&self, target: Target<'_>) -> Result<Vec<Rollout>, Failure>;

    /// Has a plan made, which changes nothing. An unfinished rollout of the same proposal is returned instead.
    async fn propose(&self, target: Target<'_>, deploy_target: &str, proposal: Proposal) -> Result<Rollout, Failure>;

    /// Notes the snapshot that was taken for a rollout, unless it has one.
    async fn record_snapshot(&self, target: Target<'_>, id: &str, snapshot_id: &str) -> Result<(), Failure>;

    /// Asks for it to be applied once it is ready. Asking again changes nothing.
    async fn apply(&self, target: Target<'_>, id: &str) -> Result<(), Failure>;

    /// The rollout, once it is neither pending nor under way, or the call's time is up.
    async fn follow(
        &self,
        target: Target<'_>,
        id: &str,
        on_progress: &(dyn for<'a> Fn(&'a str) + Sync),
    ) -> Result<Rollout, Failure>;

    /// `None` if there is no such rollout, or `user` is neither its requester nor one of its approvers.
    async fn review(&self, user: &User, id: &str, deadline: Instant) -> Result<Option<Review>, Failure>;

    /// The latest that [`Self::review`] would show `user`, after those that await an approval.
    async fn reviews(&self, user: &User, deadline: Instant) -> Result<Vec<Review>, Failure>;

    /// Records a person's answer to the plan with this digest. `user` must come from a browser's fresh sign-in, and
    /// never from a token, so no tool may call this.
    async fn decide(
        &self,
        user: &User,
        id: &str,
        digest: &str,
        approved: bool,
        deadline: Instant,
    ) -> Result<(), Failure>;
}
