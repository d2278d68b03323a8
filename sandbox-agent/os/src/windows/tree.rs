//! Finding and ending everything that a command has started, which is what its job object holds.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::WAIT_TIMEOUT;
use windows_sys::Win32::System::Threading::{
    PROCESS_SYNCHRONIZE, PROCESS_TERMINATE, TerminateProcess, WaitForSingleObject,
};

use super::job::{KILLED, Started};
use super::procfs::{self, process_table, started_at};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A process that outlasts this is stuck in a driver.
const KILL_WAIT: Duration = Duration::from_secs(2);

pub enum Tree {
    Job(String),
    Jobs {
        id_prefix: String,
    },
    /// While a handle is open, its process's number is not used again.
    Processes(Vec<OwnedHandle>),
}

impl Tree {
    pub fn of_job(id: &str, _leader: Option<u32>) -> Self {
        Self::Job(id.to_owned())
    }

    pub fn of_jobs(id_prefix: &str, _leaders: impl IntoIterator<Item = u32>) -> Self {
        Self::Jobs { id_prefix: id_prefix.to_owned() }
    }

    /// An earlier agent's ended with it.
    pub fn of_earlier_jobs(_id_prefix: &str) -> Self {
        Self::Processes(Vec::new())
    }

    /// Any process and its descendants, unless ending it would end the agent.
    pub fn of_process(pid: u32) -> io::Result<Self> {
        let open = |pid| -> io::Result<_> {
            let process = procfs::open(pid, PROCESS_TERMINATE | PROCESS_SYNCHRONIZE)?;
            Ok((pid, started_at(&process)?, process))
        };
        let mut members = vec![open(pid)?];
        let mut others = process_table()?.collect::<Vec<_>>();
        let mut next = 0;
        while let Some(&(parent, since, _)) = members.get(next) {
            let children =
                others.extract_if(.., |other| other.parent == parent).filter_map(|child| open(child.pid).ok());
            // An older one names a parent that has ended, and whose number was used again.
            members.extend(children.filter(|(_, started, _)| *started >= since));
            next += 1;
        }
        if members.iter().any(|(pid, ..)| *pid == std::process::id()) {
            return Err(io::Error::other("it is the workspace's agent, or a process that the agent runs under"));
        }
        Ok(Self::Processes(members.into_iter().map(|(.., process)| process).collect()))
    }

    /// A console needs no ending of its own.
    pub fn terminals(&mut self, _leaders: impl IntoIterator<Item = u32>) {}

    pub fn is_alive(&mut self) -> bool {
        // SAFETY: the handle is open.
        let runs = |process: &OwnedHandle| unsafe { WaitForSingleObject(process.as_raw_handle(), 0) } == WAIT_TIMEOUT;
        self.processes().iter().any(runs) || self.commands().any(|command| command.job.is_alive())
    }

    /// Kills them, since Windows has no way to ask a program without a window to stop. Blocks until they have gone.
    pub fn end(&mut self, _grace: Duration) {
        self.commands().for_each(|command| drop(command.job.kill()));
        for process in self.processes() {
            // SAFETY: the handle is open.
            unsafe { TerminateProcess(process.as_raw_handle(), KILLED) };
        }
        let killed = Instant::now();
        while self.is_alive() && killed.elapsed() < KILL_WAIT {
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn processes(&self) -> &[OwnedHandle] {
        if let Self::Processes(processes) = self { processes } else { &[] }
    }

    fn commands(&self) -> impl Iterator<Item = std::sync::Arc<Started>> {
        Started::all().into_iter().filter(move |command| match self {
            Self::Job(id) => command.id == *id,
            Self::Jobs { id_prefix } => command.id.starts_with(id_prefix),
            Self::Processes(_) => false,
        })
    }
}
