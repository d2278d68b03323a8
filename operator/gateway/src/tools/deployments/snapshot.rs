//! The snapshot of the workspace that goes with a plan.

use std::time::Duration;

use agentws_backend::{Taken, Target, Volumes};
use agentws_proto::halves::CreateFileSnapshot;
use agentws_proto::tool::Failure;
use tokio::time::{Instant, timeout_at};

use crate::gateway::Call;

/// Without a limit, ten plans would use up a workspace's default quota of volume snapshots.
const KEPT_VOLUME_SNAPSHOTS: usize = 3;
/// Leaves time for a file snapshot instead.
const VOLUME_PATIENCE: Duration = Duration::from_secs(20);

/// Takes one of the volume, or failing that of the open project, and returns its id.
pub(super) async fn take(call: &Call, workspace: Option<&str>, rollout_id: &str) -> Result<String, Failure> {
    let name = format!("predeploy-{rollout_id}");
    let target = call.target(workspace);
    let sooner = Target { deadline: target.deadline.min(Instant::now() + VOLUME_PATIENCE), ..target };
    let volumes = call.volumes_for(None)?;
    let of_volume = match volumes {
        Some(volumes) => volumes.create_snapshot(sooner, Some(&name)).await.ok(),
        None => None,
    };
    let id = match of_volume {
        Some(Taken::Snapshot(snapshot)) => snapshot.snapshot_id,
        _ => call.call_half(workspace, CreateFileSnapshot { name: Some(name) }).await?.snapshot_id,
    };
    call.rollouts()?.record_snapshot(target, rollout_id, &id).await?;
    if let Some(volumes) = volumes
        && let Ok(Err(failure)) = timeout_at(target.deadline, prune(call, volumes, target)).await
    {
        tracing::warn!(%failure, "cannot delete an earlier plan's snapshot");
    }
    Ok(id)
}

/// Goes by the rollouts' records, not by names, which a user may also choose.
async fn prune(call: &Call, volumes: &dyn Volumes, target: Target<'_>) -> Result<(), Failure> {
    let history = call.rollouts()?.history(target).await?;
    let mut snapshots = volumes.snapshots(target).await?;
    snapshots.retain(|snapshot| {
        history.iter().any(|rollout| {
            rollout.snapshot_id.as_ref() == Some(&snapshot.snapshot_id)
                && snapshot.name.as_ref().is_some_and(|name| name.ends_with(&rollout.rollout_id))
        })
    });
    for surplus in snapshots.iter().skip(KEPT_VOLUME_SNAPSHOTS) {
        volumes.delete_snapshot(target, &surplus.snapshot_id).await?;
    }
    Ok(())
}
