//! Finding and ending everything that a command has started.
//!
//! A process group is not enough: shells with job control, `timeout` and daemons all leave it. So on Linux a process
//! also belongs if it is in the command's session, descends from one that belongs, or has inherited the command's mark.

use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process};

use super::procfs::{self, Process};
use crate::MARK_VARIABLE;

/// Nothing tells a process when its grandchildren end, so it has to look.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A process that outlasts this after KILL is stuck in the kernel, or is another user's.
const KILL_WAIT: Duration = Duration::from_secs(1);

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Tree {
    leaders: Vec<Pid>,
    terminals: Vec<Pid>,
    mark: Option<String>,
    /// Whether only processes that are younger than the agent can belong, which spares reading the others.
    is_agents: bool,
    /// Those seen so far, with their start times: an orphan no longer shows whom it descends from.
    known: Vec<(Pid, u64)>,
}

impl Tree {
    /// The job with this id. Give its leader only while that has not been reaped, since its number is then reused.
    pub fn of_job(id: &str, leader: Option<u32>) -> Self {
        Self::of_jobs(&format!("{id}\0"), leader)
    }

    /// Every job whose id starts with `id_prefix`.
    pub fn of_jobs(id_prefix: &str, leaders: impl IntoIterator<Item = u32>) -> Self {
        Self {
            leaders: pids(leaders),
            terminals: Vec::new(),
            mark: Some(format!("{MARK_VARIABLE}={id_prefix}")),
            is_agents: true,
            known: Vec::new(),
        }
    }

    /// The same, for the jobs of an earlier agent.
    pub fn of_earlier_jobs(id_prefix: &str) -> Self {
        Self { is_agents: false, ..Self::of_jobs(id_prefix, []) }
    }

    /// Any process and its descendants, unless ending it would end the agent.
    pub fn of_process(pid: u32) -> io::Result<Self> {
        procfs::require()?;
        let named = pid.try_into().ok().and_then(Pid::from_raw).and_then(procfs::owner_of_thread);
        let process = named.and_then(Process::read).ok_or_else(|| io::Error::other("there is no such process"))?;
        if procfs::agent_and_ancestors().any(|own| own == process.pid) {
            return Err(io::Error::other("it is the workspace's agent, or a process that the agent runs under"));
        }
        test_kill_process(process.pid)?;
        Ok(Self {
            leaders: Vec::new(),
            terminals: Vec::new(),
            mark: None,
            is_agents: false,
            known: vec![(process.pid, process.started)],
        })
    }

    pub fn terminals(&mut self, leaders: impl IntoIterator<Item = u32>) {
        self.terminals = pids(leaders);
    }

    pub fn is_alive(&mut self) -> bool {
        self.survey().0
    }

    /// Asks them to stop, and kills those that are left after `grace`. Blocks until they have gone.
    pub fn end(&mut self, grace: Duration) {
        let asked = Instant::now();
        if !grace.is_zero() {
            self.hang_up(grace / 2);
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

    /// An interactive shell ends on HUP and ignores TERM. If both come at once, bash sees only the second.
    fn hang_up(&mut self, patience: Duration) {
        if self.terminals.is_empty() {
            return;
        }
        // Their children must be known before they are orphaned.
        self.survey();
        for leader in &self.terminals {
            kill_process_group(*leader, Signal::HUP).ok();
        }
        let asked = Instant::now();
        while self.terminals.iter().any(|leader| Process::read(*leader).is_some()) && asked.elapsed() < patience {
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
        let agent = rustix::process::getpid();
        let since = Process::read(agent).filter(|_| self.is_agents).map_or(0, |agent| agent.started);
        let candidates = procfs::processes().filter(|process| process.started >= since && process.pid != agent);
        let (mut members, mut others): (Vec<_>, Vec<_>) = candidates.partition(|process| {
            leads(process.session)
                || self.known.contains(&(process.pid, process.started))
                || self.mark.as_ref().is_some_and(|mark| process.variable(mark).is_some())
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

fn pids(numbers: impl IntoIterator<Item = u32>) -> Vec<Pid> {
    numbers.into_iter().filter_map(|number| Pid::from_raw(number.try_into().ok()?)).collect()
}
