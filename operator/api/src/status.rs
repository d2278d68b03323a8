//! What the operator reports about a workspace.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Answers, DeployTargetStatus, Mode};

/// The condition that says whether the sandbox is running, and if not, what to do about it.
pub const READY: &str = "Ready";
/// The condition that says whether a running sandbox has the current settings. It is absent while none is running.
pub const UP_TO_DATE: &str = "UpToDate";

/// What the operator last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentWorkspaceStatus {
    /// The state in a word. `Failed` means that waiting is unlikely to help, though the operator keeps trying.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,

    /// The mode of the pod, or while there is none, the mode that the next one would have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,

    /// The owner's subject or email address, for display.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,

    /// The name of the pod, while there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_name: Option<String>,

    /// The address that the gateway dials. It is absent while the sandbox must not be called.
    #[serde(rename = "podIP", skip_serializing_if = "Option::is_none")]
    pub pod_ip: Option<String>,

    /// The random id in the pod's certificate. Each pod has a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox_id: Option<String>,

    /// The PersistentVolumeClaim that holds the workspace's files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim_name: Option<String>,

    /// The claims that restores have replaced, newest first. `spec.restore.claim` goes back to one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaced_claims: Vec<ReplacedClaim>,

    /// When the workspace fell asleep, while it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sleeping_since: Option<Time>,

    /// When the workspace will be deleted, if it expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,

    /// The latest answer to each kind of request. Each has the request's `token`, and a `reason` and `message` if it
    /// was not carried out.
    #[serde(default, skip_serializing_if = "Answers::is_empty")]
    pub answers: Answers,

    /// The deploy targets, its own and its class's, with the images that they run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deploy_targets: Vec<DeployTargetStatus>,

    /// How the previous pod ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_exit: Option<LastExit>,

    /// The `metadata.generation` that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// `Ready`, with a reason that a person can act on, and `UpToDate` while a sandbox is running.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// A claim that holds the files as they were before a restore.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReplacedClaim {
    /// The name of the PersistentVolumeClaim.
    pub name: String,
    /// When it was replaced.
    pub replaced_at: Time,
    /// When it will be deleted.
    pub keep_until: Time,
}

impl ReplacedClaim {
    pub fn new(name: impl Into<String>, replaced_at: Time, keep_until: Time) -> Self {
        Self { name: name.into(), replaced_at, keep_until }
    }
}

/// How a pod ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LastExit {
    /// The id of the pod that ended.
    pub sandbox_id: String,
    /// When the operator saw it end.
    pub time: Time,
    /// Why it ended, in a sentence.
    pub message: String,
    /// How many pods in a row have ended by themselves soon after starting.
    pub crashes: i32,
}

impl LastExit {
    pub fn new(sandbox_id: impl Into<String>, time: Time, message: impl Into<String>) -> Self {
        Self { sandbox_id: sandbox_id.into(), time, message: message.into(), crashes: 0 }
    }
}

/// A workspace's state in a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Pending,
    Starting,
    Running,
    Sleeping,
    Suspended,
    Restoring,
    Failed,
}

/// The reason of a condition, and of the Event that announces it. `Display` gives the name that Kubernetes shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Reason {
    /// The sandbox is running.
    Running,
    /// The pod is being made, scheduled or started.
    Starting,
    /// The previous pod has to go before the next can start.
    Restarting,
    /// The pod is gone until the next call.
    Sleeping,
    /// The workspace is changing to a restored volume.
    Restoring,
    /// A restore was refused or given up, and the workspace has the files that it had before.
    RestoreFailed,
    /// A fork cannot be made from `spec.source`, or the workspace that it takes its settings from is gone.
    SourceUnusable,
    /// The cluster cannot take snapshots of this volume.
    NoSnapshotClass,
    /// A snapshot could not be taken or deleted.
    SnapshotFailed,
    /// `spec.suspended` is set.
    Suspended,
    /// The workspace is being deleted.
    Deleting,
    /// A retained volume may belong to the invited person, who has to call first.
    AwaitingOwner,
    /// No class has the name in `spec.className`.
    UnknownClass,
    /// The workspace asks for `Privileged`, and the install does not allow it.
    PrivilegedNotAllowed,
    /// The workspace or its class has a value that cannot be used.
    InvalidSpec,
    /// The image cannot be pulled.
    ImagePullFailed,
    /// A ResourceQuota has no room for the pod, the volume or the certificate, or the class's quota is used up.
    QuotaExceeded,
    /// The API server refuses one of the workspace's objects for another reason.
    Refused,
    /// Something that the operator did not make has the name of the pod or claim.
    NameTaken,
    /// No node can take the pod.
    Unschedulable,
    /// The claim has no volume.
    VolumeUnbound,
    /// The claim's record names another owner, or cannot be read.
    VolumeRecordMismatch,
    /// The node cannot set up the pod's volumes, network or container.
    StartFailed,
    /// Several pods in a row ended soon after starting.
    CrashLoop,
    /// The pod's node has stopped reporting.
    NodeUnreachable,
    /// The running sandbox has the current settings.
    Current,
    /// Changed settings apply when the pod is next replaced.
    RestartRequired,
    /// The volume could not be given its new size.
    VolumeNotExpanded,
    /// The workspace is an attached machine. Only the gateway knows whether that is online.
    Machine,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
