//! Decides what to do about a workspace. A plan is a pure function of what was observed.

use std::collections::BTreeMap;

use agentws_api::{AgentWorkspace, AgentWorkspaceStatus, LastExit, Mode, Phase, Reason, UP_TO_DATE, keys};
use k8s_openapi::{
    api::{
        core::v1::{PersistentVolumeClaim, Pod},
        networking::v1::NetworkPolicy,
    },
    apimachinery::pkg::api::resource::Quantity,
    jiff::Timestamp,
};
use kube::ResourceExt;
use serde::Serialize;

use super::{
    Observed, diagnose, exit,
    pod::{self, Blueprint},
    report::{self, Report},
    settings::{self, Resolved},
    volume::{self, Choice},
};
use crate::{
    Config, authority,
    objects::{self, Seen},
    shared::network,
};

/// The writes that a workspace needs.
#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    /// To be made in order, stopping at the first that fails.
    pub actions: Vec<Action>,
    /// The status once they have all been made.
    pub status: AgentWorkspaceStatus,
    /// When to plan again even if nothing changes.
    pub recheck_at: Option<Timestamp>,
}

/// One write.
#[derive(Clone, Debug, Serialize)]
pub enum Action {
    ApplyPolicy(Box<NetworkPolicy>),
    CreateClaim(Box<PersistentVolumeClaim>),
    /// Adopts a claim, or records who accepted an invitation.
    RecordOnClaim {
        claim: Seen,
        record: String,
    },
    ExpandClaim {
        claim: String,
        size: Quantity,
    },
    DeleteClaim(Seen),
    /// Creates the pod, and then its certificate, which the pod owns.
    CreatePod(Box<Pod>),
    LabelPod {
        pod: Seen,
        labels: BTreeMap<String, Option<String>>,
    },
    /// Gives the observed pod a new certificate.
    IssueCertificate,
    DeletePod(Seen),
    SetFinalizers(Vec<String>),
}

/// Plans for one workspace. `sandbox_id` is a fresh random id, for a pod if one is to be made.
pub fn plan(observed: &Observed, config: &Config, sandbox_id: &str) -> Plan {
    let workspace = &observed.workspace;
    let owner = &workspace.spec.owner;
    let mut status = AgentWorkspaceStatus::default();
    status.observed_generation = workspace.metadata.generation;
    status.owner = owner.subject.clone().or(owner.email.clone());
    status.mode = Some(settings::mode(observed, config));
    status.last_exit = workspace.status.as_ref().and_then(|status| status.last_exit.clone());
    status.claim_name = volume::held(workspace, &observed.claims).map(|(claim, _)| claim.name_any());

    let plan = Plan { actions: vec![], status, recheck_at: None };
    let mut planner = Planner { observed, workspace, config, sandbox_id, plan };
    let (Ok(report) | Err(report)) = planner.steps();
    planner.keep_or_delete_volume();

    let mut plan = planner.plan;
    plan.status.phase = Some(report.phase);
    plan.status.conditions.insert(0, report.condition(workspace, observed.now));
    plan
}

/// A step gives `Err` when the plan goes no further, with the reason.
type Step<T = ()> = Result<T, Report>;

struct Planner<'a> {
    observed: &'a Observed,
    workspace: &'a AgentWorkspace,
    config: &'a Config,
    sandbox_id: &'a str,
    plan: Plan,
}

impl<'a> Planner<'a> {
    fn steps(&mut self) -> Step<Report> {
        let pod = self.own_pod();
        self.stop_if_unwanted(pod.as_ref().ok().copied().flatten())?;
        let pod = pod?;
        let resolved = settings::resolve(self.observed, self.config);
        self.stop_if_privilege_is_withdrawn(pod, &resolved)?;

        let choice = self.choose_volume(pod)?;
        match (pod, choice) {
            (Some(pod), Choice::Existing(claim, record)) => {
                self.record_on_claim(claim, record);
                self.tend(pod, claim, resolved)
            }
            (_, choice) => self.start(choice, &resolved?),
        }
    }

    /// The workspace's pod, unless it has none or another is in the way.
    fn own_pod(&mut self) -> Step<Option<&'a Pod>> {
        let Some(pod) = &self.observed.pod else { return Ok(None) };
        if !objects::is_managed(pod) {
            let message = format!(
                "A pod named {} exists that the operator did not make. Remove it, or give the workspace another name.",
                pod.name_any()
            );
            // No watch announces its removal.
            self.recheck_at(self.observed.now + diagnose::PATIENCE);
            return Err(Report::failed(Reason::NameTaken, message));
        }
        let ours = pod.owner_references().iter().any(|owner| Some(&owner.uid) == self.workspace.metadata.uid.as_ref());
        if !ours || pod::sandbox_id(pod).is_none() {
            self.delete(pod);
            return Err(restarting("The pod of an earlier workspace with this name is stopping."));
        }

        self.plan.status.pod_name = Some(pod.name_any());
        self.plan.status.mode = Some(pod::mode(pod));
        if pod.metadata.deletion_timestamp.is_some() {
            // A pod that never ran has nothing to tell the next one.
            if pod::is_running(pod) || self.workspace.condition(UP_TO_DATE).is_some() {
                self.record_exit(exit::stopped(pod, &exit::describe_deletion(pod), self.observed.now));
            }
            return Err(restarting("The previous pod is stopping, and a new one will follow."));
        }
        Ok(Some(pod))
    }

    fn stop_if_unwanted(&mut self, pod: Option<&Pod>) -> Step {
        if self.workspace.metadata.deletion_timestamp.is_some() {
            self.stop(pod, "because the workspace was deleted");
            return Err(Report::new(Phase::Pending, Reason::Deleting, "The workspace is being deleted."));
        }
        if self.workspace.spec.suspended {
            self.stop(pod, "because the workspace was suspended");
            let message = "An administrator has suspended this workspace. It starts when spec.suspended is unset.";
            return Err(Report::new(Phase::Suspended, Reason::Suspended, message));
        }
        Ok(())
    }

    /// The one change of settings that cannot wait for the next start.
    fn stop_if_privilege_is_withdrawn(&mut self, pod: Option<&Pod>, resolved: &Step<Resolved>) -> Step {
        let granted =
            self.config.sandbox.allow_privileged && settings::mode(self.observed, self.config) == Mode::Privileged;
        if granted || pod.is_none_or(|pod| pod::mode(pod) != Mode::Privileged) {
            return Ok(());
        }
        self.stop(pod, "because it may no longer be privileged");
        Err(resolved.as_ref().err().cloned().unwrap_or(restarting("The privileged pod is being replaced.")))
    }

    /// Where there is a pod, this succeeds only if the pod is on the chosen claim.
    fn choose_volume(&mut self, pod: Option<&Pod>) -> Step<Choice<'a>> {
        let owner = self.workspace.effective_owner(&self.config.issuer).map_err(|error| {
            Report::failed(Reason::InvalidSpec, format!("The owner is unknown: {error}. Create the workspace again."))
        })?;
        let choice = volume::choose(self.workspace, &owner, &self.observed.claims)?;
        let Some(pod) = pod else { return Ok(choice) };
        if !matches!(&choice, Choice::Existing(claim, _) if pod::claim_name(pod) == claim.metadata.name.as_deref()) {
            self.stop(Some(pod), "because its volume was deleted or replaced");
            return Err(restarting("The pod is being replaced, because its volume was."));
        }
        Ok(choice)
    }

    fn record_on_claim(&mut self, claim: &PersistentVolumeClaim, record: Option<volume::Record>) {
        let record = record.map(|record| Action::RecordOnClaim { claim: Seen::of(claim), record: record.to_json() });
        self.plan.actions.extend(record);
        self.plan.status.claim_name = Some(claim.name_any());
    }

    /// Goes from no pod to a pod in one plan: policies, volume, pod.
    fn start(&mut self, choice: Choice<'_>, resolved: &Resolved) -> Step<Report> {
        self.apply_policies(Some(resolved));
        let claim = match choice {
            Choice::Existing(claim, record) => {
                self.replace_if_empty_and_outdated(claim, resolved)?;
                self.record_on_claim(claim, record);
                claim.name_any()
            }
            Choice::New(record) => {
                let claim = volume::build(record, resolved);
                self.plan.status.claim_name = Some(claim.name_any());
                self.plan.actions.push(Action::CreateClaim(claim.clone().into()));
                claim.name_any()
            }
        };
        let previous_exit = self.plan.status.last_exit.as_ref().map(|exit| exit.message.as_str());
        let pod = self.blueprint(resolved, &claim).build(self.sandbox_id, previous_exit);
        self.plan.status.pod_name = Some(pod.name_any());
        self.plan.actions.push(Action::CreatePod(pod.into()));
        Ok(diagnose::starting())
    }

    /// Looks after an existing pod. Settings that have become unusable do not disturb one that is running.
    fn tend(&mut self, pod: &Pod, claim: &PersistentVolumeClaim, resolved: Step<Resolved>) -> Step<Report> {
        let claim_name = claim.name_any();
        let current = resolved.as_ref().is_ok_and(|resolved| self.blueprint(resolved, &claim_name).describes(pod));
        if pod::has_ended(pod) {
            return Err(self.replace_ended(pod, current));
        }
        if !pod::is_running(pod) {
            if !current {
                self.delete(pod);
                return Err(resolved.err().unwrap_or(restarting("The pod is being replaced, for its new settings.")));
            }
            if let Ok(resolved) = &resolved
                && let Err(report) = self.replace_if_empty_and_outdated(claim, resolved)
            {
                self.delete(pod);
                return Err(report);
            }
        }

        self.apply_policies(resolved.as_ref().ok());
        self.renew_certificate();
        if let Ok(resolved) = &resolved {
            self.relabel(pod, resolved);
            if volume::needs_expanding(claim, resolved) {
                self.plan.actions.push(Action::ExpandClaim { claim: claim_name, size: resolved.size.clone() });
            }
        }
        self.publish_address(pod);
        if pod::is_running(pod) {
            self.report_pending_changes(current, resolved.err());
        } else if let Some(time) = diagnose::patience_ends(pod) {
            self.recheck_at(time);
        }
        Ok(diagnose::pod(pod, claim, self.observed))
    }

    /// An ended pod stays during the back-off, so that its logs can be read. New settings are tried at once.
    fn replace_ended(&mut self, pod: &Pod, current: bool) -> Report {
        let exit = self.record_exit(exit::ended(pod, self.plan.status.last_exit.as_ref(), self.observed.now));
        let restart_time = exit::restart_time(&exit);
        if !current || self.observed.now >= restart_time {
            self.delete(pod);
            return restarting(format!("{} A new one is starting.", exit.message));
        }
        self.recheck_at(restart_time);
        let message = format!(
            "The sandbox has ended soon after starting {} times in a row. {} The next attempt is at \
             {restart_time:.0}. Check the image, the memory limit and the pod's logs.",
            exit.crashes, exit.message
        );
        Report::failed(Reason::CrashLoop, message)
    }

    fn replace_if_empty_and_outdated(&mut self, claim: &PersistentVolumeClaim, resolved: &Resolved) -> Step {
        if !volume::is_empty_and_outdated(claim, resolved) {
            return Ok(());
        }
        self.plan.actions.push(Action::DeleteClaim(Seen::of(claim)));
        self.plan.status.claim_name = None;
        Err(restarting("The claim never got a volume, and is being replaced for its new settings."))
    }

    fn apply_policies(&mut self, resolved: Option<&Resolved>) {
        let wanted = [
            Some(network::isolation(self.config)),
            resolved.and_then(|resolved| network::for_mode(resolved.egress, self.config)),
            resolved.and_then(|resolved| network::for_cidrs(&resolved.cidrs)),
        ];
        for wanted in wanted.into_iter().flatten() {
            let mut existing = self.observed.policies.iter();
            if !existing.any(|policy| policy.metadata.name == wanted.metadata.name && policy.spec == wanted.spec) {
                self.plan.actions.push(Action::ApplyPolicy(wanted.into()));
            }
        }
    }

    fn relabel(&mut self, pod: &Pod, resolved: &Resolved) {
        let labels = pod::egress_labels(resolved);
        if labels.iter().any(|(key, value)| objects::label(pod, key) != value.as_deref()) {
            self.plan.actions.push(Action::LabelPod { pod: Seen::of(pod), labels });
        }
    }

    fn renew_certificate(&mut self) {
        let Observed { certificate, trust_digest, now, .. } = self.observed;
        match certificate.as_ref().and_then(|certificate| authority::renewal_time(certificate, trust_digest, *now)) {
            Some(time) => self.recheck_at(time),
            None => self.plan.actions.push(Action::IssueCertificate),
        }
    }

    /// An open invitation's pod is not published, so nobody writes to a volume before its claim says whose it is.
    fn publish_address(&mut self, pod: &Pod) {
        let owned = self.workspace.effective_owner(&self.config.issuer).is_ok_and(|owner| owner.identity().is_some());
        if let Some(address) = pod.status.as_ref().and_then(|status| status.pod_ip.clone()).filter(|_| owned) {
            self.plan.status.pod_ip = Some(address);
            self.plan.status.sandbox_id = pod::sandbox_id(pod).map(String::from);
        }
    }

    fn report_pending_changes(&mut self, current: bool, unusable: Option<Report>) {
        let (reason, message) = match unusable {
            Some(report) => {
                (report.reason, format!("The sandbox runs on, but could not start again. {}", report.message))
            }
            None if current => (Reason::Current, "The sandbox has the current settings.".into()),
            None => (
                Reason::RestartRequired,
                "Changed settings apply at the next start. To start now, delete the pod.".into(),
            ),
        };
        let condition = report::condition(UP_TO_DATE, reason, &message, self.workspace, self.observed.now);
        self.plan.status.conditions.push(condition);
    }

    /// Only a workspace whose volume is to go with it has a finalizer, so that the choice is read from its final spec.
    fn keep_or_delete_volume(&mut self) {
        let retain = |settings: &agentws_api::Settings| settings.storage.as_ref()?.retain;
        let held = volume::held(self.workspace, &self.observed.claims);
        let class_still_agrees =
            settings::of_class(self.observed, self.config).is_none_or(|class| retain(class) == Some(false));
        let disposable = match retain(&self.workspace.spec.settings) {
            Some(explicit) => !explicit,
            None => class_still_agrees && held.as_ref().is_some_and(|(_, record)| !record.retain),
        };

        let deleting = self.workspace.metadata.deletion_timestamp.is_some();
        if deleting && disposable {
            self.plan.actions.extend(held.map(|(claim, _)| Action::DeleteClaim(Seen::of(claim))));
        }
        let mut finalizers = self.workspace.finalizers().to_vec();
        let present = finalizers.iter().position(|finalizer| finalizer == keys::DELETE_VOLUME_FINALIZER);
        match (present, disposable && !deleting) {
            (None, true) => {
                finalizers.push(keys::DELETE_VOLUME_FINALIZER.into());
                // First, since the writes after it may be refused.
                self.plan.actions.insert(0, Action::SetFinalizers(finalizers));
            }
            (Some(index), false) => {
                finalizers.remove(index);
                self.plan.actions.push(Action::SetFinalizers(finalizers));
            }
            _ => {}
        }
    }

    fn blueprint<'b>(&'b self, resolved: &'b Resolved, claim: &'b str) -> Blueprint<'b> {
        Blueprint { workspace: self.workspace, resolved, config: self.config, claim }
    }

    fn stop(&mut self, pod: Option<&Pod>, because: &str) {
        if let Some(pod) = pod {
            let sentence = format!("The previous sandbox was stopped {because}.");
            self.record_exit(exit::stopped(pod, &sentence, self.observed.now));
            self.delete(pod);
        }
    }

    fn delete(&mut self, pod: &Pod) {
        if pod.metadata.deletion_timestamp.is_none() {
            self.plan.actions.push(Action::DeletePod(Seen::of(pod)));
        }
    }

    /// The first account of a pod's end stands.
    fn record_exit(&mut self, exit: LastExit) -> LastExit {
        let recorded = self.plan.status.last_exit.take().filter(|recorded| recorded.sandbox_id == exit.sandbox_id);
        self.plan.status.last_exit.insert(recorded.unwrap_or(exit)).clone()
    }

    fn recheck_at(&mut self, time: Timestamp) {
        if time > self.observed.now {
            self.plan.recheck_at = Some(self.plan.recheck_at.map_or(time, |earlier| earlier.min(time)));
        }
    }
}

fn restarting(message: impl Into<String>) -> Report {
    Report::new(Phase::Starting, Reason::Restarting, message)
}
