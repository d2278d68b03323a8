//! What a fork's first volume is made from.
//!
//! The gateway can name any source, so everything about one is checked here.

use agentws_api::{AgentWorkspace, Mode, Phase, Reason};
use jiff::SignedDuration;
use kube::ResourceExt;

use super::{Planner, Step};
use crate::objects;
use crate::workspace::action::Action;
use crate::workspace::report::Report;
use crate::workspace::settings::{self, Resolved};
use crate::workspace::snapshot::{self, Unusable};
use crate::workspace::volume::{self, Contents};
use crate::workspace::{Agent, diagnose};

const SHORTEST_RETRY: SignedDuration = SignedDuration::from_secs(1);

impl Planner<'_> {
    /// `None` for a volume that starts empty.
    pub(super) fn fork_contents(&mut self, resolved: &Resolved) -> Step<Option<Contents>> {
        let Some(source) = self.workspace.open_fork() else { return Ok(None) };
        let parent = settings::parent(self.observed, self.config);
        if let Some(parent) = parent {
            self.check_parent(parent, resolved)?;
        }
        let name = match (&source.snapshot, parent) {
            (Some(name), _) => name.clone(),
            (None, Some(parent)) => self.snapshot_parent(parent)?,
            (None, None) => return Err(unusable("spec.source names nothing.")),
        };
        self.recheck_at(self.observed.now + snapshot::LOOK_AGAIN_AFTER);
        match snapshot::contents(&name, self.owner().as_ref(), self.observed) {
            Ok(contents) => Ok(Some(contents)),
            Err(Unusable::NotYet(message)) => Err(Report::starting(message)),
            Err(Unusable::Never(message)) => Err(unusable(message)),
        }
    }

    fn check_parent(&self, parent: &AgentWorkspace, resolved: &Resolved) -> Step {
        let is_privileged = parent.status.as_ref().is_some_and(|status| status.mode == Some(Mode::Privileged));
        if is_privileged && resolved.mode != Mode::Privileged {
            return Err(unusable(
                "The parent's files belong to root, and a fork does not inherit its privilege. An administrator can \
                 create a fork with mode Privileged.",
            ));
        }
        let age = |fork: &AgentWorkspace| (fork.creation_timestamp(), fork.name_any());
        let has_volume = |fork: &AgentWorkspace| fork.status.as_ref().is_some_and(|status| status.claim_name.is_some());
        let ahead = self.observed.forks.iter().filter(|fork| {
            fork.name_any() != self.workspace.name_any()
                && !objects::is_deleted(&***fork)
                && (has_volume(fork) || age(fork) < age(self.workspace))
        });
        let limit = settings::class(self.observed, self.config).map_or(0, |class| class.max_forks());
        if ahead.count() >= limit {
            let message = format!("The workspace {} may have {limit} forks. Delete one first.", parent.name_any());
            return Err(Report::failed(Reason::QuotaExceeded, message));
        }
        Ok(())
    }

    /// The name of a snapshot of the parent as it is now, once there is one.
    fn snapshot_parent(&mut self, parent: &AgentWorkspace) -> Step<String> {
        let name = snapshot::name(self.workspace, "fork");
        if self.observed.snapshots.iter().any(|snapshot| snapshot.name_any() == name) {
            return Ok(name);
        }
        let status = parent.status.clone().unwrap_or_default();
        let claim = volume::held(parent, &self.observed.parents_claims).map(|(claim, _)| claim);
        let volume =
            claim.filter(|claim| volume::is_bound(claim)).and_then(|claim| Some((claim, snapshot::record_of(claim)?)));
        let sync = status.pod_ip.zip(status.sandbox_id).map(|(ip, sandbox_id)| Agent { ip, sandbox_id });
        let is_settled = sync.is_some() || status.pod_name.is_none() || status.phase == Some(Phase::Failed);
        let Some((claim, mut record)) = volume.filter(|_| is_settled) else {
            return Err(Report::starting("The fork is waiting for its parent to finish starting or stopping."));
        };
        if Some(&record.owner) != self.owner().as_ref() {
            return Err(unusable("The parent's volume is recorded for another owner."));
        }
        let named = settings::snapshots(self.observed, self.config).volume_snapshot_class_name;
        let class = snapshot::class_for(claim, named.as_deref(), self.observed).map_err(|message| {
            Report::failed(Reason::NoSnapshotClass, format!("A fork needs a snapshot. {message}"))
        })?;

        if let Some(refusal) = self.refusal_of(&name) {
            // The parent may have been falling asleep just then.
            let now = self.observed.now;
            let age =
                self.workspace.creation_timestamp().map_or(SignedDuration::ZERO, |time| now.duration_since(time.0));
            self.recheck_at(now + SHORTEST_RETRY.max(age / 2));
            let phase = if age < diagnose::PATIENCE { Phase::Starting } else { Phase::Failed };
            return Err(Report::new(phase, Reason::SnapshotFailed, refusal));
        }
        record.temporary = true;
        let snapshot = snapshot::build(&name, claim, class, record, self.observed).into();
        self.plan.actions.push(Action::TakeSnapshot { snapshot, sync });
        Err(Report::starting("The parent's files are being copied."))
    }
}

fn unusable(message: impl Into<String>) -> Report {
    Report::failed(Reason::SourceUnusable, message)
}
