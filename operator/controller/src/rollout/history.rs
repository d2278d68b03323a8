//! Which finished rollouts to forget.

use std::cmp::Reverse;
use std::sync::Arc;

use agentws_api::rollout::AgentRollout;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

const KEPT_STARTED: usize = 50;
/// Counted apart, so that refused plans cannot push out the rollout that a rollback needs.
const KEPT_UNSTARTED: usize = 20;
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(90 * 24);

/// Those of one workspace's rollouts that are to be deleted.
pub fn surplus(rollouts: &[Arc<AgentRollout>], now: Timestamp) -> Vec<Arc<AgentRollout>> {
    let ended = |rollout: &Arc<AgentRollout>| Some((rollout.status.as_ref()?.finished_at.as_ref()?.0, rollout.clone()));
    let mut finished: Vec<_> = rollouts.iter().filter_map(ended).collect();
    finished.sort_by_key(|(time, rollout)| Reverse((*time, rollout.name_any())));
    let (started, unstarted): (Vec<_>, Vec<_>) = finished.into_iter().partition(|(_, rollout)| rollout.has_started());
    let beyond = |(group, kept): (Vec<(Timestamp, _)>, usize)| {
        group.into_iter().enumerate().filter(move |(position, (time, _))| *position >= kept || *time + KEPT_FOR < now)
    };
    let groups = [(started, KEPT_STARTED), (unstarted, KEPT_UNSTARTED)];
    groups.into_iter().flat_map(beyond).map(|(_, (_, rollout))| rollout).collect()
}
