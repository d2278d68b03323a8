//! The programs that an administrator uses.

use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::WORKSPACE_NAMESPACE;

#[derive(Debug)]
pub struct Ran {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// The output of a command that must have succeeded.
    pub fn output(self) -> String {
        assert!(self.succeeded, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// The message of a command that must have failed.
    pub fn refusal(self) -> String {
        assert!(!self.succeeded, "it should have been refused, but gave: {}", self.stdout);
        self.stderr
    }
}

/// Runs in the workspace namespace, unless `arguments` name another.
pub async fn try_kubectl(arguments: &[&str], stdin: &str) -> Ran {
    run(Command::new("kubectl").args(["--namespace", WORKSPACE_NAMESPACE]).args(arguments), stdin).await
}

/// The output of a `kubectl` command that must succeed.
pub async fn kubectl(arguments: &[&str]) -> String {
    try_kubectl(arguments, "").await.output()
}

/// Runs at the top of the repository, so the chart is `charts/agentws`.
pub async fn helm(arguments: &[&str]) -> Ran {
    run(Command::new("helm").args(["--namespace", crate::RELEASE_NAMESPACE]).args(arguments), "").await
}

async fn run(command: &mut Command, stdin: &str) -> Ran {
    command.current_dir(agentws_tests::repository()).kill_on_drop(true);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A command that ends without reading its input says why in its own output.
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).await.ok();
    let output = child.wait_with_output().await.unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran { succeeded: output.status.success(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}
