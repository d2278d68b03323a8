//! The memory limit of the agent's container.
//!
//! With version 2 of control groups, Kubernetes kills the whole container when it runs out, and the operator says so.
//! With version 1, or `singleProcessOOMKill`, only the largest process dies, and nothing but a counter tells why.

use std::fs;
use std::sync::atomic::{AtomicU64, Ordering};

/// The files with the counter and with the limit, in versions 2 and 1.
const FILES: &[(&str, &str)] = &[
    ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory.max"),
    ("/sys/fs/cgroup/memory/memory.oom_control", "/sys/fs/cgroup/memory/memory.limit_in_bytes"),
];
/// Version 1 spells "no limit" as a number above this.
const MAX_LIMIT_BYTES: u64 = 1 << 60;

/// Notices when the kernel kills a process for lack of memory.
pub struct MemoryWatch {
    /// The counter's file and the limit in bytes, if there is a limit.
    limited: Option<(&'static str, u64)>,
    kills: AtomicU64,
}

impl MemoryWatch {
    pub fn start() -> Self {
        let limited = FILES.iter().find_map(|(counter, limit)| {
            let limit = fs::read_to_string(limit).ok()?.trim().parse().ok()?;
            (limit < MAX_LIMIT_BYTES).then_some((*counter, limit))
        });
        let watch = Self { limited, kills: AtomicU64::new(0) };
        watch.limit_if_exceeded();
        watch
    }

    /// The limit in bytes, if a process has been killed since this was last asked.
    pub fn limit_if_exceeded(&self) -> Option<u64> {
        let (counter, limit) = self.limited?;
        let counters = fs::read_to_string(counter).ok()?;
        let kills = counters.lines().find_map(|line| line.strip_prefix("oom_kill "))?.parse().ok()?;
        (self.kills.swap(kills, Ordering::Relaxed) < kills).then_some(limit)
    }
}
