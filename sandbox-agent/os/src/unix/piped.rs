//! A program that the agent talks to on descriptors 3 and 4, as Chromium expects.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

use crate::{Pipes, may_start_programs};

const MOVE_PIPES: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#;
/// Moves the pipes back to where other programs expect them.
const ON_STANDARD_STREAMS: &str = r#"cd "$0" && exec "$@" <&3 >&4 2>/dev/null 3<&- 4>&-"#;

/// The leader of a process group.
pub struct Piped(Child);

impl Piped {
    /// Starts `program` with only the given variables.
    pub fn start<'a>(
        program: &Path,
        arguments: &[OsString],
        environment: impl Iterator<Item = (&'a str, impl AsRef<OsStr>)>,
    ) -> io::Result<(Self, Pipes)> {
        may_start_programs()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", MOVE_PIPES]).arg(program).args(arguments).env_clear().envs(environment).process_group(0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        match (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
            (Some(input), Some(output), Some(log)) => Ok((Self(child), Pipes { input, output, log })),
            _ => Err(io::Error::other("the system gave no pipes")),
        }
    }

    /// Starts the first of `words` in `folder`, to be talked to on its standard input and output.
    pub fn start_on_standard_streams<'a>(
        words: impl Iterator<Item = OsString>,
        folder: &Path,
        environment: impl Iterator<Item = (&'a str, impl AsRef<OsStr>)>,
    ) -> io::Result<(Self, Pipes)> {
        let arguments: Vec<_> =
            ["-c".into(), ON_STANDARD_STREAMS.into(), folder.into()].into_iter().chain(words).collect();
        Self::start(Path::new("/bin/sh"), &arguments, environment)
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
