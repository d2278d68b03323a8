//! Changes to one repository take turns.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use agentws_proto::tool::Failure;
use agentws_sandbox_core::Context;
use agentws_sandbox_core::process::{Job, Launch, State};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OwnedMutexGuard;

use crate::developer::programs;

/// The job that last had a turn, which may have outlasted its call.
type Queue = Arc<tokio::sync::Mutex<Weak<Job>>>;

static QUEUES: Mutex<BTreeMap<PathBuf, Queue>> = Mutex::new(BTreeMap::new());

/// The sole right to change something whose own lock fails instead of waiting, such as a repository.
pub(super) struct Turn(OwnedMutexGuard<Weak<Job>>);

impl Turn {
    pub(super) async fn take(subject: &Path, context: &Context) -> Result<Self, Failure> {
        let queue = {
            let mut queues = QUEUES.lock();
            let has_job = |queue: &Queue| queue.try_lock().is_ok_and(|last| last.strong_count() > 0);
            queues.retain(|_, queue| Arc::strong_count(queue) > 1 || has_job(queue));
            queues.entry(subject.to_owned()).or_default().clone()
        };
        let busy = |what: &str| {
            Failure::new(format!("Nothing was run: {what} is still changing {}. Wait for it.", subject.display()))
        };
        let last = tokio::time::timeout_at(context.deadline().into(), queue.lock_owned()).await;
        let last = last.map_err(|_| busy("another call"))?;
        if let Some(job) = last.upgrade() {
            job.wait(context, None, |_| false).await;
            if job.inspect(State::is_running) {
                return Err(busy(&format!("the process {}", job.id())));
            }
        }
        Ok(Self(last))
    }

    /// As [`programs::run`]. If the command goes on, so does the turn.
    pub(super) async fn run(mut self, launch: Launch, context: &Context) -> Result<Value, Failure> {
        let report = programs::run(launch, context).await?;
        let job = report["process_id"].as_str().and_then(|id| context.job(id).ok());
        *self.0 = job.as_ref().map_or_else(Weak::new, Arc::downgrade);
        Ok(report)
    }
}
