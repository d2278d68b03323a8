//! The two kinds of job, and the limits that each has.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::Job;
use super::log::Capacity;
use crate::prelude::*;
use crate::{Limits, limits};

const PROCESS_LOG_BYTES: usize = 1024 * 1024;
/// What a terminal keeps however its limit is set, or turned off.
const MIN_TERMINAL_LOG_BYTES: usize = 1024;
const MAX_TERMINAL_LOG_BYTES: usize = 64 * 1024 * 1024;
const MAX_NAMED_IN_REFUSAL: usize = 10;
const MAX_SUMMARY_CHARS: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Process,
    Terminal,
}

/// How messages speak of one kind.
pub(super) struct Words {
    pub(super) noun: &'static str,
    plural: &'static str,
    stop_tool: &'static str,
    count_variable: &'static str,
    idle_variable: &'static str,
}

impl Kind {
    pub(super) fn words(self) -> Words {
        match self {
            Self::Process => Words {
                noun: "process",
                plural: "processes",
                stop_tool: "stop_process",
                count_variable: limits::MAX_PROCESSES,
                idle_variable: limits::PROCESS_IDLE_TTL,
            },
            Self::Terminal => Words {
                noun: "terminal",
                plural: "terminals",
                stop_tool: "terminal_close",
                count_variable: limits::MAX_TERMINALS,
                idle_variable: limits::TERMINAL_IDLE_TTL,
            },
        }
    }
}

/// The room for running jobs of one kind.
pub(super) struct Pool {
    kind: Kind,
    size: usize,
    pub(super) idle_ttl: Option<Duration>,
    pub(super) slots: Arc<Semaphore>,
    pub(super) log: Capacity,
}

impl Pool {
    pub(super) fn new(kind: Kind, limits: &Limits) -> Self {
        let (size, idle_ttl, log) = match kind {
            Kind::Process => {
                let log = Capacity { bytes: PROCESS_LOG_BYTES, lines: limits.process_log_lines };
                (limits.max_processes, limits.process_idle_ttl, log)
            }
            Kind::Terminal => {
                let bytes = limits.terminal_log_bytes.unwrap_or(usize::MAX);
                let log = Capacity { bytes: bytes.clamp(MIN_TERMINAL_LOG_BYTES, MAX_TERMINAL_LOG_BYTES), lines: None };
                (limits.max_terminals, limits.terminal_idle_ttl, log)
            }
        };
        let size = size.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS);
        Self { kind, size, idle_ttl, slots: Arc::new(Semaphore::new(size)), log }
    }

    pub(super) fn refusal(&self, jobs: &[Arc<Job>]) -> Failure {
        let Words { plural, stop_tool, count_variable, .. } = self.kind.words();
        let running = jobs.iter().filter(|job| job.is_running());
        let oldest = running.take(MAX_NAMED_IN_REFUSAL).map(|job| {
            let first_line = job.origin().command.lines().next().unwrap_or_default();
            format!("\n{}: {}", job.handle(), first_line.chars().take(MAX_SUMMARY_CHARS).collect::<String>())
        });
        failure!(
            TooLarge,
            "Nothing was started: the limit of {} running {plural} ({count_variable}) is reached.",
            self.size
        )
        .advise(format!("Wait for one, or end one with {stop_tool}. The oldest are:{}", oldest.collect::<String>()))
    }

    /// Why `job` should be stopped, if it has been idle for too long.
    pub(super) fn idleness(&self, job: &Job) -> Option<String> {
        let ttl = self.idle_ttl.filter(|ttl| job.last_active().elapsed() > *ttl)?;
        let variable = self.kind.words().idle_variable;
        Some(format!("It was stopped after {} seconds without output or use ({variable}).", ttl.as_secs()))
    }
}
