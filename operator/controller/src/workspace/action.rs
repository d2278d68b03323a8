//! What a plan is made of.

use std::collections::BTreeMap;

use agentws_api::{AgentWorkspace, AgentWorkspaceStatus, Phase, snapshot::VolumeSnapshot};
use k8s_openapi::{
    api::{
        core::v1::{PersistentVolumeClaim, Pod},
        networking::v1::NetworkPolicy,
    },
    apimachinery::pkg::api::resource::Quantity,
    jiff::{SignedDuration, Timestamp},
};
use kube::api::ObjectMeta;
use serde::Serialize;

use super::Agent;
use crate::objects::Seen;

/// The writes that a workspace needs.
#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    /// To be made in order, stopping at the first that fails.
    pub actions: Vec<Action>,
    /// The status once they have all been made.
    pub status: AgentWorkspaceStatus,
    /// When to plan again even if nothing changes.
    pub recheck_at: Option<Timestamp>,
    /// An agent to ask what it is doing. Its answer leads to another plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ask_agent: Option<Agent>,
}

impl Plan {
    /// Whether the plan may be carried out only if it was made from live reads, because it does something that a
    /// later one would not take back.
    pub fn needs_live_facts(&self, workspace: &AgentWorkspace) -> bool {
        let (before, after) = (workspace.status.clone().unwrap_or_default(), &self.status);
        // Calls fail at once on `Failed`, so a class that is a moment behind its workspace must not cause it.
        let newly_failed = after.phase == Some(Phase::Failed) && before != *after;
        // A call is waiting for this write, and a workspace whose wake is answered too soon starts all the same.
        let mut answers = after.answers.clone();
        if after.phase == Some(Phase::Running) {
            answers.wake.clone_from(&before.answers.wake);
        }
        newly_failed
            || !self.actions.is_empty()
            || before.answers != answers
            || before.sleeping_since != after.sleeping_since
    }
}

/// One write.
#[derive(Clone, Debug, Serialize)]
pub enum Action {
    ApplyPolicy(Box<NetworkPolicy>),
    CreateClaim(Box<PersistentVolumeClaim>),
    /// Creates the claim that a restore tries out. If that is refused, the plan is made again, knowing why.
    CreateTrialClaim(Box<PersistentVolumeClaim>),
    /// Changes whose files a claim holds, or what part it plays for them.
    RecordOnClaim {
        claim: Seen,
        record: String,
    },
    /// Takes a claim out of a warm pool. Of all who try, one succeeds.
    AdoptClaim {
        claim: Seen,
        workspace: String,
        record: String,
    },
    ExpandClaim {
        claim: String,
        size: Quantity,
    },
    DeleteClaim(Seen),
    /// Creates the pod, and then its certificate, which the pod owns.
    CreatePod(Box<Pod>),
    /// Takes the pod of an adopted claim out of the pool, and gives it these labels, annotations and owner.
    AdoptPod {
        pod: Seen,
        metadata: Box<ObjectMeta>,
    },
    LabelPod {
        pod: Seen,
        labels: BTreeMap<String, Option<String>>,
    },
    /// Tells autoscalers whether they may evict the pod.
    SetEvictable {
        pod: Seen,
        evictable: bool,
    },
    /// Gives the observed pod a new certificate.
    IssueCertificate,
    /// Asks the agent to exit if it has been idle for so long. Its answer leads to another plan.
    Drain {
        agent: Agent,
        min_idle: SignedDuration,
    },
    DeletePod(Seen),
    /// Has the agent sync the volume, and then creates the snapshot. If either is refused, the plan is made again,
    /// knowing why.
    TakeSnapshot {
        snapshot: Box<VolumeSnapshot>,
        sync: Option<Agent>,
    },
    /// Says whose files a snapshot holds that somebody else took.
    RecordOnSnapshot {
        snapshot: Seen,
        record: String,
    },
    DeleteSnapshot(Seen),
    SetFinalizers(Vec<String>),
    DeleteWorkspace(Seen),
}
