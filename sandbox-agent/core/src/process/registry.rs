//! The jobs of a sandbox, by id.

use std::sync::Arc;
use std::time::{Duration, Instant};

use agentws_proto::tool::Failure;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::job::STOP_GRACE;
use super::supervisor::Supervisor;
use super::{BaseEnvironment, Job, Launch, State};
use crate::{Limits, limits, os};

/// Beyond this many finished jobs, the one that finished first is forgotten early.
const MAX_FINISHED: usize = 32;
/// Each finished job whose background children keep its pipes open costs descriptors. Beyond this they are closed.
const MAX_LINGERING: usize = 200;
/// A burst of short commands queues for this long, instead of being refused.
const SLOT_WAIT: Duration = Duration::from_secs(2);
const MAX_NAMED_IN_REFUSAL: usize = 10;

pub(crate) struct Jobs {
    /// Holds the boot id, so that a handle from before a restart never names another job.
    id_prefix: String,
    environment: BaseEnvironment,
    max_running: usize,
    retention: Option<Duration>,
    slots: Arc<Semaphore>,
    lingering: Arc<Semaphore>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    started: u64,
    /// The oldest comes first.
    jobs: Vec<Arc<Job>>,
}

impl Jobs {
    pub(crate) fn new(boot_id: &str, limits: &Limits, environment: BaseEnvironment) -> Self {
        let max_running = limits.max_processes.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS);
        Self {
            id_prefix: format!("{boot_id}-"),
            environment,
            max_running,
            retention: limits.finished_process_retention,
            slots: Arc::new(Semaphore::new(max_running)),
            lingering: Arc::new(Semaphore::new(MAX_LINGERING)),
            table: Mutex::default(),
        }
    }

    pub(crate) async fn start(&self, launch: Launch, deadline: Instant) -> Result<Arc<Job>, Failure> {
        let slot = self.take_slot(deadline.min(Instant::now() + SLOT_WAIT)).await?;
        let mut table = self.table();
        table.started += 1;
        let id = format!("{}{}", self.id_prefix, table.started);
        let process = launch.spawn(&id, &self.environment)?;
        let job = Arc::new(Job::new(id, process.child.id(), launch.program.summary()));
        table.jobs.push(job.clone());
        let Launch { stdin: input, timeout, .. } = launch;
        let lingering = self.lingering.clone();
        tokio::spawn(Supervisor { job: job.clone(), process, input, timeout, slot, lingering }.run());
        Ok(job)
    }

    pub(crate) fn get(&self, id: &str) -> Result<Arc<Job>, Failure> {
        let id = id.trim();
        let table = self.table();
        if let Some(job) = table.jobs.iter().find(|job| job.id() == id) {
            return Ok(job.clone());
        }
        let is_boot_id = |boot: &str| boot.len() + 1 == self.id_prefix.len() && u64::from_str_radix(boot, 16).is_ok();
        let number = id.split_once('-').filter(|(boot, _)| is_boot_id(boot)).and_then(|(_, n)| n.parse::<u64>().ok());
        Err(Failure::new(match number {
            Some(_) if !id.starts_with(&self.id_prefix) => format!(
                "Process `{id}` is from before this workspace last restarted, or from another workspace. \
                 A restart ends all processes but keeps files. Run the command again if it is still needed."
            ),
            Some(number) if (1..=table.started).contains(&number) => {
                format!("Process `{id}` has finished, and its output is no longer kept.")
            }
            _ => format!("There is no process `{id}`. Use the `process_id` that run_command returned."),
        }))
    }

    pub(crate) fn forget(&self, job: &Job) {
        self.table.lock().jobs.retain(|other| other.id() != job.id() || other.inspect(State::is_running));
    }

    pub(crate) async fn end_all(&self) {
        self.slots.close();
        let leaders: Vec<_> = self.table.lock().jobs.iter().filter_map(|job| job.leader()).collect();
        let tree = os::Tree::of_jobs(&self.id_prefix, leaders);
        tokio::task::spawn_blocking(move || tree.end(STOP_GRACE)).await.ok();
    }

    async fn take_slot(&self, deadline: Instant) -> Result<OwnedSemaphorePermit, Failure> {
        match tokio::time::timeout_at(deadline.into(), self.slots.clone().acquire_owned()).await {
            Ok(Ok(slot)) => Ok(slot),
            Ok(Err(_)) => Err(Failure::new("The workspace is shutting down, so nothing was started. Try again.")),
            Err(_) => {
                let table = self.table.lock();
                let running = table.jobs.iter().filter(|job| job.inspect(State::is_running));
                let oldest = running.take(MAX_NAMED_IN_REFUSAL).map(|job| format!("\n{}: {}", job.id(), job.summary));
                Err(Failure::new(format!(
                    "Nothing was started: the limit of {} running processes ({}) is reached. \
                     Wait for one, or end one with stop_process. The oldest are:{}",
                    self.max_running,
                    limits::MAX_PROCESSES,
                    oldest.collect::<String>()
                )))
            }
        }
    }

    /// The table, without the jobs that have expired.
    fn table(&self) -> parking_lot::MutexGuard<'_, Table> {
        let finished_at = |job: &Arc<Job>| job.inspect(|state| state.finished_at);
        let mut table = self.table.lock();
        let mut finishes: Vec<_> = table.jobs.iter().filter_map(finished_at).collect();
        finishes.sort_unstable();
        let crowded_out = finishes.iter().rev().nth(MAX_FINISHED);
        let is_expired = |at: Instant| {
            crowded_out.is_some_and(|last| at <= *last) || self.retention.is_some_and(|kept| at.elapsed() > kept)
        };
        table.jobs.retain(|job| !finished_at(job).is_some_and(is_expired));
        table
    }
}
