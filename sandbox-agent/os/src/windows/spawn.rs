//! Starting a program in a job object of its own.

use std::ffi::{OsStr, OsString};
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::pin::Pin;
use std::process::{Command, Stdio};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::{io, ptr, thread};

use tokio::io::AsyncWrite;
pub use tokio::net::windows::named_pipe::NamedPipeClient as Output;
use tokio::sync::oneshot;
use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Pipes::PeekNamedPipe;

use super::job::{JobObject, Started};
use super::named_pipe::{self, Use, watch};
use super::pty::{self, Console};
use crate::{MARK_VARIABLE, Spawned, Wiring, may_start_programs};

pub struct Input {
    pipe: Output,
    pub(super) console: Weak<Console>,
}

impl std::ops::Deref for Input {
    type Target = Output;

    fn deref(&self) -> &Output {
        &self.pipe
    }
}

impl AsyncWrite for Input {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.pipe).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.pipe).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.pipe).poll_shutdown(context)
    }
}

/// The first process of a job object.
pub struct Child {
    started: Arc<Started>,
    exit: oneshot::Receiver<io::Result<i32>>,
}

impl Child {
    /// `wait` gets a thread of its own.
    fn watch(started: Started, wait: impl FnOnce() -> io::Result<i32> + Send + 'static) -> io::Result<Self> {
        let (ended, exit) = oneshot::channel();
        thread::Builder::new().spawn(move || ended.send(wait()))?;
        Ok(Self { started: started.register(), exit })
    }

    pub fn id(&self) -> u32 {
        self.started.leader
    }

    pub fn has_survivors(&self) -> bool {
        self.started.job.is_alive()
    }

    /// The exit code. Safe to cancel.
    pub async fn wait(&mut self) -> io::Result<i32> {
        (&mut self.exit).await.map_err(io::Error::other)?
    }
}

pub fn spawn<'a>(
    program: &Path,
    arguments: &[OsString],
    environment: impl Iterator<Item = (&'a OsStr, &'a OsStr)>,
    folder: &Path,
    wiring: Wiring,
) -> io::Result<Spawned> {
    may_start_programs()?;
    let environment: Vec<_> = environment.collect();
    let id = environment.iter().find(|(name, _)| *name == MARK_VARIABLE).map(|(_, id)| id.display().to_string());
    let id = id.unwrap_or_default();
    let job = JobObject::new()?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(environment).current_dir(folder);
    let (stdout, stdout_end) = blocking_end()?;
    match wiring {
        Wiring::Pipes { stdin } => {
            let (stderr, stderr_end) = blocking_end()?;
            let (stdin, stdin_end) = stdin.then(blocking_end).transpose()?.unzip();
            command.stdin(stdin_end.map_or_else(Stdio::null, Stdio::from)).stdout(stdout_end).stderr(stderr_end);
            let mut child = job.start(&mut command)?;
            let started = Started { id, leader: child.id(), job, console: Weak::new() };
            let child = Child::watch(started, move || Ok(child.wait()?.code().unwrap_or(1)))?;
            let stdin = stdin.map(|pipe| Input { pipe, console: Weak::new() });
            Ok(Spawned { child, stdin, stdout, stderr: Some(stderr) })
        }
        Wiring::Terminal(size) => {
            let (pipe, keyboard) = blocking_end()?;
            let (console, mut child) = pty::start(&command, size, keyboard, stdout_end)?;
            // ConPTY cannot start it suspended, but a program takes far longer to start a child than this does.
            job.add(child.as_raw_handle().ok_or(io::ErrorKind::NotFound)?).inspect_err(|_| drop(child.kill()))?;
            let stdin = Some(Input { pipe, console: Arc::downgrade(&console) });
            let leader = child.process_id().unwrap_or_default();
            let started = Started { id, leader, job, console: Arc::downgrade(&console) };
            let child = Child::watch(started, move || {
                let ended = child.wait();
                // Its output ends only when it is closed.
                drop(console);
                Ok(ended?.exit_code().cast_signed())
            })?;
            Ok(Spawned { child, stdin, stdout, stderr: None })
        }
    }
}

fn blocking_end() -> io::Result<(Output, std::fs::File)> {
    let (ours, theirs) = named_pipe::pair(Use::Blocking)?;
    Ok((watch(ours)?, theirs))
}

pub fn pipe() -> io::Result<(Input, Output)> {
    let (ours, theirs) = named_pipe::pair(Use::Watched)?;
    Ok((Input { pipe: watch(ours)?, console: Weak::new() }, watch(theirs)?))
}

/// Keeps the agent's own streams from children. Through its input, one could speak to the gateway as the agent.
pub fn withhold_inherited_descriptors() {
    for stream in [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()] {
        // SAFETY: this only clears a flag, and fails harmlessly if the handle is not open.
        unsafe { SetHandleInformation(stream, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// Whether any process still has the other end open.
pub fn has_writers(output: &Output) -> bool {
    let none = ptr::null_mut();
    // SAFETY: the handle is open, and nothing is asked for but success.
    unsafe { PeekNamedPipe(output.as_raw_handle(), ptr::null_mut(), 0, none, none, none) != 0 }
}

pub fn write_now(input: &Input, bytes: &[u8]) -> io::Result<usize> {
    input.try_write(bytes)
}
