//! A program that is running or has run.

use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::Log;
use crate::{Context, os};

/// How long a process has between TERM and KILL.
pub(super) const STOP_GRACE: Duration = Duration::from_secs(2);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// What is known about a job at one moment.
#[derive(Debug, Default)]
pub struct State {
    /// Its standard output.
    pub stdout: Log,
    /// Its standard error.
    pub stderr: Log,
    /// Set once it has finished. If a signal ended it, 128 and the signal's number.
    pub exit_code: Option<i32>,
    /// Whether it ran into its timeout.
    pub timed_out: bool,
    pub(super) reaped: bool,
    pub(super) finished_at: Option<Instant>,
}

impl State {
    /// Whether the program has yet to finish. Children that it left in the background do not count.
    pub fn is_running(&self) -> bool {
        self.finished_at.is_none()
    }
}

/// A program that is running or has run.
#[derive(Debug)]
pub struct Job {
    id: String,
    pid: u32,
    pub(super) summary: String,
    pub(super) state: watch::Sender<State>,
}

impl Job {
    pub(super) fn new(id: String, pid: u32, summary: String) -> Self {
        Self { id, pid, summary, state: watch::Sender::default() }
    }

    /// The handle that later calls name it by.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Looks at it. Its output is not read meanwhile, so be brief.
    pub fn inspect<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.borrow())
    }

    /// Waits until it finishes, `is_enough` holds, `patience` runs out, or the call must answer. The caller gets its
    /// latest line as progress.
    pub async fn wait(&self, context: &Context, patience: Option<Duration>, mut is_enough: impl FnMut(&State) -> bool) {
        let left = context.deadline().saturating_duration_since(Instant::now());
        let mut changes = self.state.subscribe();
        tokio::select! {
            biased;
            _ = changes.wait_for(|state| is_enough(state) || !state.is_running()) => {}
            () = tokio::time::sleep(patience.map_or(left, |patience| patience.min(left))) => {}
            () = self.report_progress(context) => {}
        }
    }

    /// Ends it and all that it started, even if only background children are left: TERM and then KILL, or with
    /// `force` KILL at once. That goes on even if the call must answer first.
    pub async fn stop(&self, context: &Context, force: bool) {
        let ended = self.end_tree(if force { Duration::ZERO } else { STOP_GRACE });
        tokio::time::timeout_at(context.deadline().into(), ended).await.ok();
        self.wait(context, Some(STOP_GRACE), |_| false).await;
    }

    pub(super) fn end_tree(&self, grace: Duration) -> tokio::task::JoinHandle<()> {
        let tree = os::Tree::of_job(&self.id, self.leader());
        tokio::task::spawn_blocking(move || tree.end(grace))
    }

    /// Its process id, for as long as that cannot be another's.
    pub(super) fn leader(&self) -> Option<u32> {
        self.inspect(|state| !state.reaped).then_some(self.pid)
    }

    /// Never returns.
    async fn report_progress(&self, context: &Context) {
        let mut reported = [0; 2];
        loop {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            self.inspect(|state| {
                let logs = [&state.stdout, &state.stderr];
                let grown = logs.iter().zip(reported).filter(|(log, reported)| log.end() > *reported);
                if let Some(line) = grown.map(|(log, _)| log.last_line()).find(|line| !line.is_empty()) {
                    context.progress(line);
                }
                reported = logs.map(Log::end);
            });
        }
    }
}
