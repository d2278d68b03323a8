//! Copies of whole volumes.

use agentws_proto::failure;
use agentws_proto::tool::{Failure, cut_middle};
use serde::Serialize;

const MAX_QUOTED_ID_BYTES: usize = 128;

/// A copy of a workspace's whole volume: a snapshot, or a volume that a restore replaced.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
pub struct VolumeSnapshot {
    pub snapshot_id: String,
    pub name: Option<String>,
    pub created_at: String,
    /// Whether it can be restored yet.
    pub ready: bool,
    pub keep_until: Option<String>,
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
            failure!(NotFound, "This workspace has no volume snapshot `{wanted}`.")
                .advise("list_snapshots shows those it has.")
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
