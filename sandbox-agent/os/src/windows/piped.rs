//! A program that the agent talks to over two pipes.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::Path;
use std::process::{self, Child, Command, Stdio};

use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};

use super::check;
use super::job::JobObject;
use crate::{Pipes, find_program, may_start_programs};

/// The program and all that it has started, which end when this is dropped.
pub struct Piped {
    child: Child,
    job: JobObject,
}

impl Piped {
    /// Starts Chromium with only the given variables. There are no descriptors 3 and 4 here, so it is told of handles.
    pub fn start<'a>(
        program: &Path,
        arguments: &[OsString],
        environment: impl Iterator<Item = (&'a str, impl AsRef<OsStr>)>,
    ) -> io::Result<(Self, Pipes)> {
        let (reads, input) = io::pipe()?;
        let (output, writes) = io::pipe()?;
        let handles = [reads.as_raw_handle(), writes.as_raw_handle()];
        for handle in handles {
            // SAFETY: this only sets a flag of a handle that is open.
            check(unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) })?;
        }
        let mut command = Command::new(program);
        command.args(arguments).arg(format!("--remote-debugging-io-pipes={},{}", handles[0].addr(), handles[1].addr()));
        command.env_clear().envs(environment).stdin(Stdio::null()).stdout(Stdio::null());
        Self::run(&mut command, input, output, true)
    }

    /// Starts the first of `words` in `folder`, to be talked to on its standard input and output.
    pub fn start_on_standard_streams<'a>(
        mut words: impl Iterator<Item = OsString>,
        folder: &Path,
        environment: impl Iterator<Item = (&'a str, impl AsRef<OsStr>)>,
    ) -> io::Result<(Self, Pipes)> {
        let name = words.next().unwrap_or_default();
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        let program = find_program(&name.to_string_lossy(), &search_path).unwrap_or_else(|| folder.join(name));
        let (reads, input) = io::pipe()?;
        let (output, writes) = io::pipe()?;
        let mut command = Command::new(program);
        command.args(words).current_dir(folder).env_clear().envs(environment).stdin(reads).stdout(writes);
        Self::run(&mut command, input, output, false)
    }

    fn run(
        command: &mut Command,
        input: io::PipeWriter,
        output: io::PipeReader,
        is_log_read: bool,
    ) -> io::Result<(Self, Pipes)> {
        may_start_programs()?;
        let (log, prints) = io::pipe()?;
        let job = JobObject::new()?;
        let child = job.start(command.stderr(if is_log_read { prints.into() } else { Stdio::null() }))?;
        let pipes = Pipes {
            input: ChildStdin::from_std(process::ChildStdin::from(OwnedHandle::from(input)))?,
            output: ChildStdout::from_std(process::ChildStdout::from(OwnedHandle::from(output)))?,
            log: ChildStderr::from_std(process::ChildStderr::from(OwnedHandle::from(log)))?,
        };
        Ok((Self { child, job }, pipes))
    }

    /// Kills them all, and waits for the first.
    pub async fn end(mut self) {
        self.job.kill().ok();
        tokio::task::spawn_blocking(move || self.child.wait()).await.ok();
    }
}
