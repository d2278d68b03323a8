//! Finding and ending everything that a command has started.
//!
//! A process group is not enough: shells with job control, `timeout` and daemons all leave it. So on Linux a process
//! also belongs if it is in the command's session, descends from one that belongs, or has inherited the command's mark.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// Each command has its job's id in this variable.
pub(crate) const MARK_VARIABLE: &str = "AGENTWS_PROCESS_ID";
/// Nothing tells a process when its grandchildren end, so it has to look.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A process that outlasts this after KILL is stuck in the kernel, or is another user's.
const KILL_WAIT: Duration = Duration::from_secs(1);

/// The processes of some jobs.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) struct Tree {
    leaders: Vec<Pid>,
    mark: String,
    /// Those seen so far, with their start times: an orphan no longer shows whom it descends from.
    known: Vec<(Pid, u64)>,
}

impl Tree {
    /// The job with this id. Give its leader only while that has not been reaped, since its number is then reused.
    pub(crate) fn of_job(id: &str, leader: Option<u32>) -> Self {
        Self::of_jobs(&format!("{id}\0"), leader)
    }

    /// Every job whose id starts with `id_prefix`.
    pub(crate) fn of_jobs(id_prefix: &str, leaders: impl IntoIterator<Item = u32>) -> Self {
        let leaders = leaders.into_iter().filter_map(|leader| Pid::from_raw(leader.try_into().ok()?)).collect();
        Self { leaders, mark: format!("{MARK_VARIABLE}={id_prefix}"), known: Vec::new() }
    }

    /// Asks them to stop, and kills those that are left after `grace`. Blocks until they have gone.
    pub(crate) fn end(mut self, grace: Duration) {
        let asked = Instant::now();
        if !grace.is_zero() {
            // A stopped process handles TERM only once it runs again.
            let mut any_left = self.signal(&[Signal::TERM, Signal::CONT]);
            while any_left && asked.elapsed() < grace {
                std::thread::sleep(POLL_INTERVAL);
                any_left = self.signal(&[]);
            }
        }
        while self.signal(&[Signal::KILL]) && asked.elapsed() < grace + KILL_WAIT {
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Sends each signal once to each process, and returns whether there were any.
    fn signal(&mut self, signals: &[Signal]) -> bool {
        let (any, outside_groups) = self.survey();
        for signal in signals {
            // The groups are signalled even if the survey saw nobody, since it may have had no /proc to look in.
            for leader in &self.leaders {
                kill_process_group(*leader, *signal).ok();
            }
            for pid in &outside_groups {
                kill_process(*pid, *signal).ok();
            }
        }
        any
    }

    /// Whether any process is left, and those that a signal to the leaders' groups would miss.
    #[cfg(not(target_os = "linux"))]
    fn survey(&mut self) -> (bool, Vec<Pid>) {
        (self.leaders.iter().any(|leader| rustix::process::test_kill_process_group(*leader).is_ok()), Vec::new())
    }

    /// Whether any process is left, and those that a signal to the leaders' groups would miss.
    #[cfg(target_os = "linux")]
    fn survey(&mut self) -> (bool, Vec<Pid>) {
        let leads = |id: Option<Pid>| id.is_some_and(|id| self.leaders.contains(&id));
        let (mut members, mut others): (Vec<_>, Vec<_>) = procfs::younger_than_agent().partition(|process| {
            leads(process.session)
                || self.known.contains(&(process.pid, process.started))
                || process.has_variable(&self.mark)
        });
        let mut next = 0;
        while let Some(parent) = members.get(next).map(|member| member.pid) {
            members.extend(others.extract_if(.., |process| process.parent == Some(parent)));
            next += 1;
        }
        let outside_groups = members.iter().filter(|member| !leads(member.group)).map(|member| member.pid).collect();
        self.known = members.iter().map(|member| (member.pid, member.started)).collect();
        (!members.is_empty(), outside_groups)
    }
}

#[cfg(target_os = "linux")]
mod procfs {
    use std::fs;

    use rustix::process::{Pid, getpid};

    pub(super) struct Process {
        pub(super) pid: Pid,
        pub(super) parent: Option<Pid>,
        pub(super) group: Option<Pid>,
        pub(super) session: Option<Pid>,
        pub(super) started: u64,
    }

    /// The live processes that the agent could have started.
    pub(super) fn younger_than_agent() -> impl Iterator<Item = Process> {
        let agent = getpid();
        let agent_started = Process::read(agent).map_or(0, |agent| agent.started);
        // In the /proc of another namespace, the numbers would name other processes.
        let is_ours = fs::read_link("/proc/self").is_ok_and(|own| own.as_os_str() == agent.to_string().as_str());
        let entries = fs::read_dir("/proc").ok().filter(|_| is_ours).into_iter().flatten().flatten();
        entries
            .filter_map(|entry| Process::read(Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?))
            .filter(move |process| process.started >= agent_started && process.pid != agent)
    }

    impl Process {
        /// Returns nothing for one that has ended, whether or not it has been reaped.
        fn read(pid: Pid) -> Option<Self> {
            let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
            // The name before the fields may hold anything, parentheses included.
            let fields = str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
            let fields: Vec<_> = fields.split_ascii_whitespace().collect();
            let id = |index: usize| Pid::from_raw(fields.get(index)?.parse().ok().filter(|id| *id > 0)?);
            let started = fields.get(19)?.parse().ok()?;
            let process = Self { pid, parent: id(1), group: id(2), session: id(3), started };
            (!matches!(fields[0], "Z" | "X")).then_some(process)
        }

        /// Whether it was started with a `NAME=value` that begins with `prefix`.
        pub(super) fn has_variable(&self, prefix: &str) -> bool {
            fs::read(format!("/proc/{}/environ", self.pid)).is_ok_and(|variables| {
                variables.split_inclusive(|byte| *byte == 0).any(|variable| variable.starts_with(prefix.as_bytes()))
            })
        }
    }
}
