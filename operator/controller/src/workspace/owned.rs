//! A claim's record, as an administrator needs it.

use agentws_api::{AgentWorkspace, Identity, keys};
use agentws_proto::format::Format;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::volume::{self, VolumeRecord};

/// A claim that holds somebody's files.
pub struct OwnedVolume {
    /// As it was read.
    pub claim: PersistentVolumeClaim,
    record: VolumeRecord,
}

impl OwnedVolume {
    /// Nothing for a claim that is not agentws's, waits in a pool, or is being deleted.
    pub fn of(claim: PersistentVolumeClaim) -> Option<Self> {
        let record = VolumeRecord::of(&claim).filter(|_| claim.metadata.deletion_timestamp.is_none())?;
        Some(Self { claim, record })
    }

    /// Nothing if it was made for an invitation that nobody accepted.
    pub fn owner(&self) -> Option<Identity> {
        self.record.identity()
    }

    /// The name of the workspace that had it last.
    pub fn workspace(&self) -> &str {
        &self.record.workspace
    }

    /// As Kubernetes spells it.
    pub fn size(&self) -> &str {
        volume::capacity(&self.claim).map_or("", |size| &size.0)
    }

    /// Whether its workspace is gone. One of the same name and owner would be about to take it back.
    pub fn is_orphan(&self, workspaces: &[AgentWorkspace], default_issuer: &str) -> bool {
        let is_owners = |workspace: &AgentWorkspace| {
            workspace.effective_owner(default_issuer).is_ok_and(|owner| owner.identity() == self.owner().as_ref())
        };
        !workspaces.iter().any(|workspace| {
            workspace.uid().as_ref() == Some(&self.record.workspace_uid)
                || (workspace.name_any() == self.record.workspace && is_owners(workspace))
        })
    }

    /// The merge patch that keeps it for a workspace of this name and owner. It fails if the claim has changed.
    pub fn reassignment(&self, workspace: &str, owner: &Identity) -> Value {
        let record = VolumeRecord {
            workspace: workspace.to_owned(),
            workspace_uid: String::new(),
            issuer: owner.issuer.clone(),
            subject: Some(owner.subject.clone()),
            email: None,
            retain: true,
            expires_at: None,
            trial: None,
            replaced: None,
            ..self.record.clone()
        };
        json!({"metadata": {
            "resourceVersion": self.claim.resource_version(),
            "labels": {keys::WORKSPACE_LABEL: workspace},
            "annotations": {keys::VOLUME_RECORD_ANNOTATION: record.to_json()},
        }})
    }
}
