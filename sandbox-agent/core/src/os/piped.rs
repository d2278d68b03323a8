//! A program that the agent talks to on descriptors 3 and 4, as Chromium expects.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

const MOVE_PIPES: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#;

/// The leader of a process group.
pub struct Piped(Child);

/// The agent's ends of a [`Piped`] program's streams.
pub struct Pipes {
    /// What it reads on descriptor 3.
    pub input: ChildStdin,
    /// What it writes on descriptor 4.
    pub output: ChildStdout,
    /// What it prints.
    pub log: ChildStderr,
}

impl Piped {
    /// Starts `program` with only the given variables.
    pub fn start<'a>(
        program: &Path,
        arguments: &[OsString],
        environment: impl Iterator<Item = (&'a str, impl AsRef<OsStr>)>,
    ) -> io::Result<(Self, Pipes)> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", MOVE_PIPES]).arg(program).args(arguments).env_clear().envs(environment).process_group(0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        match (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
            (Some(input), Some(output), Some(log)) => Ok((Self(child), Pipes { input, output, log })),
            _ => Err(io::Error::other("the system gave no pipes")),
        }
    }

    /// Kills its whole group, and waits for the leader.
    pub async fn end(mut self) {
        self.kill();
        self.0.wait().await.ok();
    }

    /// It has an id only until it is reaped, so the group cannot be another's.
    fn kill(&self) {
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            kill_process_group(leader, Signal::KILL).ok();
        }
    }
}

impl Drop for Piped {
    fn drop(&mut self) {
        self.kill();
    }
}
