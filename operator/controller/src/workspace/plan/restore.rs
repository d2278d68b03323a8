//! Restoring a snapshot, and going back to a volume that a restore replaced.
//!
//! ```text
//! make a trial claim ─▶ stop the pod ─▶ start one on the trial ─┬▶ its agent answers: the trial becomes the volume
//!                                                               └▶ it cannot: the old claim records the failure
//! ```
//!
//! Either end is one write to one claim's record, which names the restore's id. Until then the old claim is still the
//! workspace's, and the trial's pod gets no calls.

use agentws_api::{Answer, Phase, Reason, Request, Restore};
use agentws_proto::format::Format;
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;

use super::{Planner, Step};
use crate::objects::ObjectVersion;
use crate::workspace::action::Action;
use crate::workspace::report::Report;
use crate::workspace::settings::{self, Resolved};
use crate::workspace::snapshot::{self, Unusable};
use crate::workspace::volume::{self, VolumeRecord};
use crate::workspace::{Activity, Agent, diagnose, exit, pod};

const DEFAULT_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
/// Each is a whole volume, and none is deleted before its time.
const MAX_REPLACED_CLAIMS: usize = 5;
const ASK_INTERVAL: SignedDuration = SignedDuration::from_millis(200);

/// A restore that has not ended, and the volume that it is to replace.
struct Job<'a> {
    request: &'a Restore,
    claim: &'a PersistentVolumeClaim,
    record: VolumeRecord,
}

impl<'a> Planner<'a> {
    /// Goes no further while a restore has the pod.
    pub(super) fn restore(&mut self, pod: Option<&Pod>, resolved: &Step<Resolved>) -> Step {
        let Some(job) = self.restore_job() else { return Ok(()) };
        let trial = volume::trial(self.workspace, &self.observed.claims, &job.request.id);
        let outcome = match (resolved, trial, &job.request.claim) {
            (Err(report), ..) => Err(report.message.clone()),
            (Ok(resolved), Some(trial), _) => self.try_out(&job, trial, pod, resolved).map(Some),
            (Ok(_), None, Some(name)) => self.go_back(&job, name, pod).map(Some),
            (Ok(resolved), None, None) => self.begin(&job, resolved),
        };
        match outcome {
            Ok(Some(report)) => {
                self.plan.status.sleeping_since = None;
                Err(report)
            }
            Ok(None) => Ok(()),
            Err(failure) => {
                let record = job.record.having_ended(&job.request.id, Some(&failure));
                self.record_on_claim(job.claim, Some(record));
                Ok(())
            }
        }
    }

    /// Answers a restore that has ended, and shows one that has not.
    pub(super) fn in_light_of_restore(&mut self, report: Report) -> Report {
        let held = volume::held(self.workspace, &self.observed.claims);
        let Some((id, (_, record))) = self.workspace.open_request(Request::Restore).zip(held) else { return report };
        if let Some(ended) = record.restores.iter().find(|ended| ended.id == id) {
            self.plan.status.answers.restore = Some(match &ended.failure {
                Some(failure) => Answer::refused(id, Reason::RestoreFailed, failure),
                None => Answer::done(id),
            });
        } else if report.reason == Reason::Restarting && self.trial_in_use().is_some() {
            return stopping();
        }
        report
    }

    /// The trial claim of the restore that is under way. Any other is left over.
    pub(super) fn trial_in_use(&self) -> Option<&'a PersistentVolumeClaim> {
        let id = self.workspace.open_request(Request::Restore)?;
        let held = volume::held(self.workspace, &self.observed.claims);
        let has_ended = held.is_some_and(|(_, record)| record.restores.iter().any(|ended| ended.id == id));
        volume::trial(self.workspace, &self.observed.claims, id).filter(|_| !has_ended).map(|(claim, _)| claim)
    }

    fn restore_job(&self) -> Option<Job<'a>> {
        let request = self.workspace.open_restore()?;
        let (claim, record, _) = self.owned_volume()?;
        record.restores.iter().all(|ended| ended.id != request.id).then_some(Job { request, claim, record })
    }

    /// The claim is made while the pod still runs, so that a full quota disturbs nothing.
    fn begin(&mut self, job: &Job<'_>, resolved: &Resolved) -> Result<Option<Report>, String> {
        let contents = match self.restorable(job) {
            Ok(contents) => contents,
            Err(Unusable::NotYet(_)) => {
                self.recheck_at(self.observed.now + snapshot::LOOK_AGAIN_AFTER);
                return Ok(None);
            }
            Err(Unusable::Never(why)) => return Err(why),
        };
        if self.replaced_claims().len() >= MAX_REPLACED_CLAIMS {
            return Err(format!(
                "{MAX_REPLACED_CLAIMS} volumes from earlier restores are still kept. Delete one, and try again."
            ));
        }
        if self.is_taking_a_snapshot() {
            return Ok(None);
        }
        let record = VolumeRecord {
            generation: volume::next_generation(self.observed),
            trial: Some(job.request.id.clone()),
            ..job.record.clone()
        };
        let claim = volume::build(&record, resolved, Some(contents));
        if let Some(refusal) = self.refusal_of(&claim.name_any()) {
            return Err(refusal.into());
        }
        self.plan.actions.push(Action::CreateTrialClaim(claim.into()));
        Ok(Some(stopping()))
    }

    fn restorable(&self, job: &Job<'_>) -> Result<volume::Contents, Unusable> {
        let name = job.request.snapshot.as_deref().unwrap_or_default();
        snapshot::contents(name, job.record.identity().as_ref(), self.observed)
    }

    fn try_out(
        &mut self,
        job: &Job<'_>,
        (trial, record): volume::Recorded<'_>,
        pod: Option<&Pod>,
        resolved: &Resolved,
    ) -> Result<Report, String> {
        let on_trial = pod.filter(|pod| pod::is_on(pod, trial));
        let reported = on_trial.and_then(|pod| self.activity_of(pod)).copied();
        if on_trial.is_some_and(pod::is_running)
            && reported.is_some_and(|reported| reported.activity != Activity::Unknown)
        {
            let record = VolumeRecord { trial: None, ..record.having_ended(&job.request.id, None) };
            self.record_on_claim(trial, Some(record));
            return Ok(restoring("The restored volume works."));
        }
        if let (false, Err(Unusable::Never(why))) = (volume::is_bound(trial), self.restorable(job)) {
            return Err(why);
        }

        let waiting_for = match on_trial {
            Some(pod) if pod::has_ended(pod) => {
                return Err(format!("The sandbox does not run on the restored volume. {}", exit::describe(pod)));
            }
            Some(pod) if pod::is_running(pod) => Report::starting("The sandbox's agent has not answered."),
            Some(pod) => diagnose::of_pod(pod, trial, self.observed),
            None if pod.is_some() => stopping(),
            None => diagnose::starting(),
        };
        let configured = settings::snapshots(self.observed, self.config).restore_timeout;
        let timeout = configured.and_then(|timeout| timeout.unless_zero()).unwrap_or(DEFAULT_TIMEOUT);
        let deadline = trial.creation_timestamp().map_or(self.observed.now, |created| created.0) + timeout;
        if waiting_for.phase == Phase::Failed {
            return Err(waiting_for.message);
        } else if self.observed.now >= deadline {
            return Err(format!("It was given up after {timeout:#}. {}", waiting_for.message));
        }
        self.recheck_at(deadline);

        match on_trial {
            Some(pod) => {
                self.renew_certificate();
                if let Some(time) = diagnose::patience_ends(pod) {
                    self.recheck_at(time);
                }
                if let Some(agent) = Agent::of(pod).filter(|_| pod::is_running(pod)) {
                    self.ask_at(agent, reported.map_or(self.observed.now, |reported| reported.at + ASK_INTERVAL));
                }
            }
            None if pod.is_some() => self.stop(pod, "to restore a snapshot"),
            // A claim may not be bound until a pod uses it, so this does not wait for that.
            None => {
                self.apply_policies(Some(resolved));
                self.create_pod(&trial.name_any(), resolved);
            }
        }
        Ok(restoring(format!("A snapshot is being restored. {}", waiting_for.message)))
    }

    fn go_back(&mut self, job: &Job<'_>, name: &str, pod: Option<&Pod>) -> Result<Report, String> {
        let wanted = self.replaced_claims().into_iter().find(|(claim, _)| claim.name_any() == name);
        let (claim, _) = wanted.ok_or_else(|| format!("This workspace keeps no replaced volume named {name}."))?;
        let generation = volume::next_generation(self.observed);
        let record = VolumeRecord { generation, ..job.record.clone().having_ended(&job.request.id, None) };
        self.plan.actions.push(Action::RecordOnClaim { claim: ObjectVersion::of(claim), record: record.to_json() });
        self.stop(pod, "to undo a restore");
        Ok(restoring("The workspace is going back to an earlier volume."))
    }
}

fn restoring(message: impl Into<String>) -> Report {
    Report::new(Phase::Restoring, Reason::Restoring, message)
}

fn stopping() -> Report {
    restoring("The pod is stopping, so that another can start on the restored volume.")
}
