//! Planning, applying and undoing a rollout, and telling a model what comes next.

use agentws_backend::{Approval, Change, Proposal, Rollout, Stage};
use agentws_proto::tool::{Failure, Outcome, Output, cut_middle};
use serde::Serialize;

use super::snapshot;
use crate::gateway::Call;

const DEPLOYMENT_PHRASE: &str = "I_APPROVE_DEPLOYMENT";
const ROLLBACK_PHRASE: &str = "I_APPROVE_ROLLBACK";
const MAX_QUOTED_NAME_BYTES: usize = 128;

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    rollout: Rollout,
    /// Whether the workload came to run the change.
    deployed: bool,
    finished: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

pub(super) fn show(rollout: Rollout) -> Outcome {
    let finished = matches!(rollout.stage, Stage::Succeeded | Stage::Unsuccessful | Stage::Dropped);
    Output::record(Shown { deployed: rollout.stage == Stage::Succeeded, finished, next: next_step(&rollout), rollout })
}

fn phrase(rollout: &Rollout) -> &'static str {
    if rollout.rollback_of.is_some() { ROLLBACK_PHRASE } else { DEPLOYMENT_PHRASE }
}

fn next_step(rollout: &Rollout) -> Option<String> {
    let apply = format!("call deployment_apply with `rollout_id: {}`", rollout.rollout_id);
    Some(match (rollout.stage, &rollout.approval_url) {
        (Stage::AwaitingApproval, Some(url)) => format!(
            "Show the user the diff, any warnings, and {url}, where an approver ({}) must sign in and approve. You \
             cannot approve it, so do not open the link yourself. Once they say that it is approved, {apply}.",
            rollout.approvers.join(", ")
        ),
        (Stage::AwaitingApproval, None) => "This target needs a person's approval, but this install has no browser \
             sign-in, so nobody can give it. Tell the user that the administrator must set the chart's oidc.clientId, \
             or choose another `approval` for the target."
            .to_owned(),
        (Stage::Ready, _) if rollout.approval == Some(Approval::Phrase) => {
            format!(
                "Show the user the diff and any warnings. If they agree, {apply} and `approval: {}`.",
                phrase(rollout)
            )
        }
        (Stage::Ready, _) => format!("To carry it out, {apply}."),
        (Stage::Pending | Stage::UnderWay, _) => "Follow it with deployment_status and this `rollout_id`.".to_owned(),
        (Stage::Succeeded | Stage::Unsuccessful | Stage::Dropped, _) => return None,
    })
}

/// The rollout, unless it can never be applied.
fn alive(rollout: Rollout) -> Result<Rollout, Failure> {
    if rollout.stage != Stage::Dropped {
        return Ok(rollout);
    }
    let Rollout { rollout_id, phase, message, .. } = rollout;
    Err(Failure::new(format!("Nothing was deployed: {rollout_id} is {}. {message}", phase.to_lowercase())))
}

/// Target names are lower case.
pub(super) fn target_name(given: &str) -> String {
    given.trim().to_lowercase()
}

impl Call {
    pub(super) async fn follow(&self, workspace: Option<&str>, id: &str) -> Result<Rollout, Failure> {
        let report = |message: &str| _ = self.progress.as_ref().map(|progress| progress.try_send(message.to_owned()));
        self.rollouts()?.follow(self.target(workspace), id, &report).await
    }
}

pub(super) async fn preflight(call: &Call, workspace: Option<&str>, target: &str, change: Change) -> Outcome {
    let rollouts = call.rollouts()?;
    let proposal = Proposal::Change(change);
    // The plan comes first, so that a refused change costs no snapshot.
    let mut rollout = alive(rollouts.propose(call.target(workspace), &target_name(target), proposal).await?)?;
    if rollout.snapshot_id.is_none() && matches!(rollout.stage, Stage::AwaitingApproval | Stage::Ready) {
        match snapshot::take(call, workspace, &rollout.rollout_id).await {
            Ok(id) => rollout.snapshot_id = Some(id),
            Err(failure) => rollout.warnings.push(format!(
                "The workspace has no snapshot for this rollout, which can be rolled back all the same. {failure}"
            )),
        }
    }
    show(rollout)
}

pub(super) async fn apply(call: &Call, workspace: Option<&str>, id: &str, approval: Option<&str>) -> Outcome {
    let rollout = alive(call.follow(workspace, id).await?)?;
    if needs_approval(&rollout, approval) {
        let next = next_step(&rollout).unwrap_or_default();
        return Err(Failure::new(format!("Nothing was deployed: {id} is not approved. {next}")));
    }
    carry_out(call, workspace, rollout).await
}

fn needs_approval(rollout: &Rollout, approval: Option<&str>) -> bool {
    let lacks_phrase = rollout.approval == Some(Approval::Phrase) && approval.map(str::trim) != Some(phrase(rollout));
    rollout.stage == Stage::AwaitingApproval || (rollout.stage == Stage::Ready && lacks_phrase)
}

async fn carry_out(call: &Call, workspace: Option<&str>, rollout: Rollout) -> Outcome {
    let id = &rollout.rollout_id;
    match rollout.stage {
        Stage::Ready => call.rollouts()?.apply(call.target(workspace), id).await?,
        Stage::Pending => {
            return Err(Failure::new(format!(
                "Nothing was deployed: the operator has not answered about {id}. Repeat the call shortly; if this \
                 goes on, tell the user to pass it on to their administrator."
            )));
        }
        _ => {}
    }
    show(alive(call.follow(workspace, id).await?)?)
}

pub(super) async fn roll_back(
    call: &Call,
    workspace: Option<&str>,
    id: Option<&str>,
    target: Option<&str>,
    approval: Option<&str>,
) -> Outcome {
    let rollouts = call.rollouts()?;
    let history = rollouts.history(call.target(workspace)).await?;
    let undone = to_undo(&history, id, target.map(target_name).as_deref())?;
    // A model may well pass the id that its first call returned.
    if undone.rollback_of.is_some() && undone.stage == Stage::Succeeded {
        return done_earlier(undone);
    } else if undone.rollback_of.is_some() {
        return apply(call, workspace, &undone.rollout_id, approval).await;
    }
    let has_undone_it =
        |other: &&Rollout| other.rollback_of.as_ref() == Some(&undone.rollout_id) && other.stage == Stage::Succeeded;
    if let Some(done) = history.iter().find(has_undone_it) {
        return done_earlier(done);
    }
    let proposal = Proposal::RollbackOf(undone.rollout_id.clone());
    let rollback = alive(rollouts.propose(call.target(workspace), &undone.target, proposal).await?)?;
    if needs_approval(&rollback, approval) { show(rollback) } else { carry_out(call, workspace, rollback).await }
}

fn done_earlier(rollback: &Rollout) -> Outcome {
    let next = "This rollback was done earlier, and nothing was changed now. deployment_status shows what runs; \
                deployment_preflight plans another change.";
    Output::record(Shown { rollout: rollback.clone(), deployed: true, finished: true, next: Some(next.to_owned()) })
}

/// A target's latest is never a rollback, or repeating the call would go back and forth. It may be one that
/// failed: skipping that would undo a good rollout in its place.
fn to_undo<'a>(history: &'a [Rollout], id: Option<&str>, target: Option<&str>) -> Result<&'a Rollout, Failure> {
    let mut candidates = history.iter().filter(|rollout| target.is_none_or(|target| rollout.target == target));
    let found = match id {
        Some(id) => candidates.find(|rollout| rollout.rollout_id == id),
        None => candidates.find(|rollout| {
            rollout.rollback_of.is_none()
                && matches!(rollout.stage, Stage::Succeeded | Stage::UnderWay | Stage::Unsuccessful)
        }),
    };
    found.ok_or_else(|| {
        let quote = |name: &str| cut_middle(name.to_owned(), MAX_QUOTED_NAME_BYTES);
        let which = id.map_or("that was applied".to_owned(), |id| format!("`{}`", quote(id)));
        let to = target.map(|target| format!(" on `{}`", quote(target))).unwrap_or_default();
        Failure::new(format!("This workspace has no rollout {which}{to}. deployment_status lists those it has."))
    })
}
