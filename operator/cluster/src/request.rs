//! Asking the operator for something, and waiting for its answer.
//!
//! A workspace has room for one open request of each kind. A write is a compare-and-swap on a version in which that
//! room was free, so no replica overwrites another's request, and writing again after a lost reply is safe.

use std::sync::Arc;

use agentws_api::{Answer, Request, keys};
use agentws_backend::Target;
use agentws_proto::tool::Failure;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::ClusterWorkspaces;
use crate::provision::{WriteError, settle};
use crate::record::Record;
use crate::workspaces::REWRITE_PAUSE;

pub(crate) enum Reply {
    Answered(Answer, Arc<Record>),
    /// The request stands, and the call's time is up.
    Waiting(Arc<Record>),
}

impl ClusterWorkspaces {
    /// The token is the version that was seen asleep, so every call that sees it asks for the same thing.
    pub(crate) async fn wake(&self, record: &Record) -> Result<(), WriteError> {
        let patch = json!({"metadata": {"annotations": {keys::WAKE_ANNOTATION: record.resource_version}}});
        settle(self.patch(record, patch).await)
    }

    /// Makes a request that an annotation holds. `subject` is the name of a snapshot, where the request takes one.
    pub(crate) async fn ask(
        &self,
        target: Target<'_>,
        request: Request,
        subject: Option<&str>,
    ) -> Result<Reply, Failure> {
        let token = subject.into_iter().fold(random_token()?, |token, subject| format!("{token}/{subject}"));
        let patch = json!({"metadata": {"annotations": {request.annotation().unwrap_or_default(): token}}});
        self.ask_with(target, request, &token, patch).await
    }

    pub(crate) async fn ask_with(
        &self,
        target: Target<'_>,
        request: Request,
        token: &str,
        patch: Value,
    ) -> Result<Reply, Failure> {
        let mut is_made = false;
        let mut tried_version = None;
        loop {
            let changed = self.seen.changed.notified();
            let record = self.writable(target).await?;
            if let Some(answer) = record.answers.get(request).filter(|answer| answer.token == token) {
                return Ok(Reply::Answered(answer.clone(), record));
            }
            let open = record.open_request(request);
            is_made |= open == Some(token);
            if Instant::now() >= target.deadline {
                return if is_made { Ok(Reply::Waiting(record)) } else { Err(not_made(open.is_some(), &record)) };
            }
            if !is_made && open.is_none() && tried_version.as_ref() != Some(&record.resource_version) {
                let Ok(written) = timeout_at(target.deadline, self.patch(&record, patch.clone())).await else {
                    continue;
                };
                is_made = written.is_ok();
                match settle(written) {
                    Ok(()) => tried_version = Some(record.resource_version.clone()),
                    Err(WriteError::Refused(cause)) => return Err(refused("change", &cause)),
                    Err(WriteError::Unavailable(_)) => {}
                }
            }
            timeout_at(target.deadline.min(Instant::now() + REWRITE_PAUSE), changed).await.ok();
        }
    }

    pub(crate) async fn patch(&self, record: &Record, mut patch: Value) -> kube::Result<()> {
        patch["metadata"]["resourceVersion"] = record.resource_version.as_str().into();
        self.api.patch(&record.name, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
    }
}

pub(crate) fn random_token() -> Result<String, Failure> {
    let number =
        getrandom::u64().map_err(|error| Failure::new(format!("The gateway has no random numbers: {error}.")))?;
    Ok(format!("{number:016x}"))
}

pub(crate) fn refused(verb: &str, cause: &str) -> Failure {
    Failure::new(format!("The cluster refused to {verb} the workspace: {cause}. Tell the administrator."))
}

fn not_made(is_behind_another: bool, record: &Record) -> Failure {
    Failure::new(match is_behind_another {
        true => format!(
            "Nothing was done: an earlier request of this kind is not over ({}). Try again shortly.",
            record.obstacle()
        ),
        false => {
            "The cluster's API server did not confirm the request. Check its effect before you repeat it.".to_owned()
        }
    })
}
