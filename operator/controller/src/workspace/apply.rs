//! Carries out a plan, and reports the outcome in the status and in Events.

use std::time::Duration;

use agentws_api::{AgentWorkspace, AgentWorkspaceStatus, READY, Reason, UP_TO_DATE, keys};
use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim, Pod, Secret},
    jiff::Timestamp,
};
use kube::{
    Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::events::{Event, EventType},
};
use serde_json::json;

use super::{Action, Context, Observed, Plan, diagnose, pod, report};
use crate::{
    Error,
    authority::Holder,
    objects::{self, Seen},
};

/// A settled workspace is planned again this often, from the caches and without a write.
const RESYNC: Duration = Duration::from_secs(3600);
/// Nothing announces that a quota has room again, so a refusal is retried: soon at first, and then less often.
const SHORTEST_REFUSAL_RETRY: Duration = Duration::from_secs(2);
const LONGEST_REFUSAL_RETRY: Duration = Duration::from_secs(60);
/// For a refusal that will last until someone changes something.
const SLOW_RETRY: Duration = Duration::from_secs(300);
const EVENT_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns how long to wait before planning again.
pub(super) async fn apply(plan: Plan, mut observed: Observed, context: &Context) -> Result<Duration, Error> {
    let Plan { actions, mut status, recheck_at } = plan;
    let until = |time: Timestamp| time.duration_since(observed.now).unsigned_abs();
    let mut wait = recheck_at.map_or(RESYNC, until).min(RESYNC);

    for action in &actions {
        let Err(error) = perform(action, &mut observed, context).await else { continue };
        let Some((what, answer)) = error.rejected_write() else { return Err(error) };
        let Some(refusal) = diagnose::refusal(what, answer) else { return Err(error) };
        if let Action::ExpandClaim { .. } = action {
            // The sandbox works all the same.
            let message = format!("The volume keeps its size. Kubernetes said: {}", answer.message);
            let condition =
                report::condition(UP_TO_DATE, Reason::VolumeNotExpanded, &message, &observed.workspace, observed.now);
            status.conditions.iter_mut().filter(|own| own.type_ == UP_TO_DATE).for_each(|own| *own = condition.clone());
            wait = wait.min(SLOW_RETRY);
            continue;
        }
        wait = wait.min(show_refusal(&refusal, &mut status, &observed));
        break;
    }

    write_status(status, &observed.workspace, context).await?;
    Ok(wait)
}

/// Lets a deleted workspace go, and leaves its volume alone.
pub(super) async fn release(workspace: &AgentWorkspace, context: &Context) -> Result<(), Error> {
    let mut finalizers = workspace.finalizers().to_vec();
    finalizers.retain(|finalizer| finalizer != keys::DELETE_VOLUME_FINALIZER);
    if finalizers != workspace.finalizers() {
        tracing::warn!(workspace = workspace.name_any(), "the operator's Role is gone, so it cannot delete the volume");
        set_finalizers(workspace, &finalizers, context).await?;
    }
    Ok(())
}

async fn set_finalizers(
    workspace: &AgentWorkspace,
    finalizers: &[String],
    context: &Context,
) -> Result<AgentWorkspace, Error> {
    let patch = json!({"metadata": {"finalizers": finalizers}});
    Seen::of(workspace).patch(&context.api(), patch).await.map_err(Error::write("the workspace's finalizer"))
}

/// Takes back what the status promised, and returns how long to wait before trying again.
fn show_refusal(refusal: &report::Report, status: &mut AgentWorkspaceStatus, observed: &Observed) -> Duration {
    let condition = refusal.condition(&observed.workspace, observed.now);
    let unready_for = observed.now.duration_since(condition.last_transition_time.0).unsigned_abs();
    status.phase = Some(refusal.phase);
    status.conditions = vec![condition];
    (status.pod_ip, status.sandbox_id) = (None, None);
    status.pod_name.take_if(|_| observed.pod.is_none());
    status.claim_name.take_if(|name| observed.claims.iter().all(|claim| claim.name_any() != *name));
    match refusal.reason {
        Reason::InvalidSpec => SLOW_RETRY,
        _ => (unready_for / 2).clamp(SHORTEST_REFUSAL_RETRY, LONGEST_REFUSAL_RETRY),
    }
}

/// Makes one write, and notes in `observed` what later ones depend on.
async fn perform(action: &Action, observed: &mut Observed, context: &Context) -> Result<(), Error> {
    let (claims, pods) = (context.api::<PersistentVolumeClaim>(), context.api::<Pod>());
    let workspace = observed.workspace.name_any();
    match action {
        Action::ApplyPolicy(policy) => {
            objects::overwrite(&context.api(), &**policy).await.map_err(Error::write("the NetworkPolicy"))?;
        }
        Action::CreateClaim(claim) => {
            let claim = claims.create(&objects::post_params(), claim).await.map_err(Error::write("the claim"))?;
            tracing::info!(workspace, claim = claim.name_any(), "created a claim");
            observed.claims.push(claim);
        }
        Action::RecordOnClaim { claim, record } => {
            let patch = json!({"metadata": {"annotations": {keys::VOLUME_RECORD_ANNOTATION: record}}});
            claim.patch(&claims, patch).await.map_err(Error::write("the claim's record"))?;
            tracing::info!(workspace, claim = claim.name, record, "recorded a claim's owner");
        }
        Action::ExpandClaim { claim, size } => {
            let patch = Patch::Merge(json!({"spec": {"resources": {"requests": {"storage": size}}}}));
            claims.patch(claim, &PatchParams::default(), &patch).await.map_err(Error::write("the claim's size"))?;
        }
        Action::DeleteClaim(claim) => {
            claim.delete(&claims).await.map_err(Error::write("the claim's deletion"))?;
            tracing::info!(workspace, claim = claim.name, "deleted a claim");
        }
        Action::CreatePod(pod) => {
            let pod = pods.create(&objects::post_params(), pod).await.map_err(Error::write("the pod"))?;
            tracing::info!(workspace, "created a pod");
            issue_certificate(observed.pod.insert(pod), context).await?;
        }
        Action::LabelPod { pod, labels } => {
            pod.patch(&pods, json!({"metadata": {"labels": labels}}))
                .await
                .map_err(Error::write("the pod's labels"))?;
        }
        Action::IssueCertificate => {
            let Some(pod) = &observed.pod else { return Ok(()) };
            let secret = issue_certificate(pod, context).await?;
            // Any change to a pod makes its kubelet refresh the mounted files now, instead of within a minute or two.
            let patch = Patch::Merge(json!({"metadata": {"annotations": secret.annotations()}}));
            pods.patch(&workspace, &PatchParams::default(), &patch)
                .await
                .map_err(Error::write("the pod's annotations"))?;
        }
        Action::DeletePod(pod) => {
            pod.delete(&pods).await.map_err(Error::write("the pod's deletion"))?;
            tracing::info!(workspace, "deleted a pod");
        }
        Action::SetFinalizers(finalizers) => {
            observed.workspace = set_finalizers(&observed.workspace, finalizers, context).await?;
        }
    }
    Ok(())
}

async fn issue_certificate(pod: &Pod, context: &Context) -> Result<Secret, Error> {
    let (Some(name), Some(id)) = (pod::certificate_name(pod), pod::sandbox_id(pod)) else {
        return Err(Error::Issue(format!("the pod has no {} label", keys::SANDBOX_ID_LABEL)));
    };
    let mut metadata = objects::of_workspace(&name, &pod.name_any());
    metadata.owner_references = Some(pod.owner_ref(&()).into_iter().collect());
    let authorities = context.authorities.borrow().clone();
    let secret =
        authorities.issue(Holder::Sandbox(id), metadata, Timestamp::now(), context.config.certificates.lifetime)?;
    objects::apply(&context.api(), &secret).await.map_err(Error::write("the certificate"))?;
    Ok(secret)
}

/// The write carries the workspace's resourceVersion, so a status that was planned from a stale copy is refused.
async fn write_status(status: AgentWorkspaceStatus, before: &AgentWorkspace, context: &Context) -> Result<(), Error> {
    let gone = before.metadata.deletion_timestamp.is_some() && before.finalizers().is_empty();
    if gone || before.status.as_ref() == Some(&status) {
        return Ok(());
    }
    let after = AgentWorkspace { status: Some(status), ..before.clone() };
    let written = context.api().replace_status(&after.name_any(), &objects::post_params(), &after).await;
    written.map_err(Error::write("the status"))?;

    for event in events(before, &after) {
        let (recorder, about) = (context.recorder.clone(), after.object_ref(&()));
        // Best effort, and off the path of the next step: a namespace that is being deleted refuses Events.
        tokio::spawn(tokio::time::timeout(EVENT_TIMEOUT, async move {
            if let Err(error) = recorder.publish(&event, &about).await {
                tracing::debug!(%error, "cannot record an Event");
            }
        }));
    }
    Ok(())
}

/// An Event for each condition that has a new reason, except for the routine ones.
fn events(before: &AgentWorkspace, after: &AgentWorkspace) -> Vec<Event> {
    let is_any = |reason: &str, reasons: &[Reason]| reasons.iter().any(|known| known.to_string() == reason);
    let changed = [READY, UP_TO_DATE].into_iter().filter_map(|type_| {
        after.condition(type_).filter(|new| before.condition(type_).is_none_or(|old| old.reason != new.reason))
    });
    let expected =
        [Reason::Running, Reason::Restarting, Reason::Suspended, Reason::AwaitingOwner, Reason::RestartRequired];
    changed
        .filter(|condition| !is_any(&condition.reason, &[Reason::Starting, Reason::Current, Reason::Deleting]))
        .map(|condition| Event {
            type_: if is_any(&condition.reason, &expected) { EventType::Normal } else { EventType::Warning },
            reason: condition.reason.clone(),
            note: Some(condition.message.clone()),
            action: "Reconcile".into(),
            secondary: None,
        })
        .collect()
}
