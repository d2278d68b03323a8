//! Job objects. Each holds a command and all that it starts, and kills them when it is closed, as when the agent dies.

use std::os::windows::io::{AsRawHandle, OwnedHandle, RawHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Weak};
use std::{io, ptr};

use parking_lot::Mutex;
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicAccountingInformation,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, CREATE_SUSPENDED, OpenThread, ResumeThread, THREAD_SUSPEND_RESUME,
};

use super::pty::Console;
use super::{check, own};

/// What a shell elsewhere reports after KILL.
pub(super) const KILLED: u32 = 137;

/// The commands that may still have processes, oldest first.
static COMMANDS: Mutex<Vec<Arc<Started>>> = Mutex::new(Vec::new());

pub(super) struct JobObject(OwnedHandle);

/// A command's job object, with what it is found by.
pub(super) struct Started {
    pub id: String,
    pub leader: u32,
    pub job: JobObject,
    pub console: Weak<Console>,
}

impl Started {
    pub(super) fn register(self) -> Arc<Self> {
        let mut commands = COMMANDS.lock();
        let started = Arc::new(self);
        commands.retain(|command| command.job.is_alive());
        commands.push(started.clone());
        started
    }

    pub(super) fn all() -> Vec<Arc<Self>> {
        COMMANDS.lock().clone()
    }
}

impl JobObject {
    pub(super) fn new() -> io::Result<Self> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        let record = (&raw const limits).cast();
        let size = size_of_val(&limits) as u32;
        // SAFETY: the handle is new, and the record is live and of the size that is given.
        unsafe {
            let job = own(CreateJobObjectW(ptr::null(), ptr::null()))?;
            check(SetInformationJobObject(job.as_raw_handle(), JobObjectExtendedLimitInformation, record, size))?;
            Ok(Self(job))
        }
    }

    /// Starts a program that runs only once it is inside, so that no child of it is missed.
    pub(super) fn start(&self, command: &mut Command) -> io::Result<Child> {
        let mut child = command.creation_flags(CREATE_SUSPENDED | CREATE_NO_WINDOW).spawn()?;
        self.add(child.as_raw_handle()).and_then(|()| resume(child.id())).inspect_err(|_| drop(child.kill()))?;
        Ok(child)
    }

    pub(super) fn add(&self, process: RawHandle) -> io::Result<()> {
        // SAFETY: the call only looks the handles up, and fails for one that is not open.
        check(unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), process) })
    }

    pub(super) fn holds(&self, process: &OwnedHandle) -> bool {
        let mut is_inside = 0;
        // SAFETY: both handles are open, and the answer is written to a live number.
        unsafe { IsProcessInJob(process.as_raw_handle(), self.0.as_raw_handle(), &mut is_inside) };
        is_inside != 0
    }

    pub(super) fn is_alive(&self) -> bool {
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let job = self.0.as_raw_handle();
        let record = (&raw mut counts).cast();
        let size = size_of_val(&counts) as u32;
        // SAFETY: the handle is open, and the record is live and of the size that is given.
        let asked = unsafe {
            QueryInformationJobObject(job, JobObjectBasicAccountingInformation, record, size, ptr::null_mut())
        };
        asked == 0 || counts.ActiveProcesses > 0
    }

    pub(super) fn kill(&self) -> io::Result<()> {
        // SAFETY: the handle is open.
        check(unsafe { TerminateJobObject(self.0.as_raw_handle(), KILLED) })
    }
}

/// The standard library does not hand out a new process's one thread, so it has to be looked up.
fn resume(pid: u32) -> io::Result<()> {
    let mut thread = THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..Default::default() };
    // SAFETY: both handles are new, and the record is live and says how long it is.
    unsafe {
        let threads = own(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0))?;
        check(Thread32First(threads.as_raw_handle(), &mut thread))?;
        while thread.th32OwnerProcessID != pid {
            check(Thread32Next(threads.as_raw_handle(), &mut thread))?;
        }
        let thread = own(OpenThread(THREAD_SUSPEND_RESUME, 0, thread.th32ThreadID))?;
        check((ResumeThread(thread.as_raw_handle()) != u32::MAX).into())
    }
}
