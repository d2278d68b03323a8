//! Rollouts to deploy targets.

use std::collections::BTreeMap;

use serde::Serialize;

/// A workload that a workspace may roll out to.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct DeployTarget {
    pub target: String,
    pub workload: String,
    pub approval: Approval,
    /// By container.
    pub images: BTreeMap<String, String>,
    pub image_prefixes: Option<Vec<String>>,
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
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct Rollout {
    pub rollout_id: String,
    pub target: String,
    pub workload: Option<String>,
    /// The resource's own word, to show. Code decides by `stage`.
    pub phase: String,
    #[serde(skip)]
    pub stage: Stage,
    pub message: String,
    pub diff: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    pub approval: Option<Approval>,
    /// Only while an approval is awaited, and only where people can sign in.
    pub approval_url: Option<String>,
    /// Only while an approval is awaited.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<String>,
    pub approved_by: Option<String>,
    pub rollback_of: Option<String>,
    pub snapshot_id: Option<String>,
    pub created_at: String,
    pub expires_at: Option<String>,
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
