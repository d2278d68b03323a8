//! The programs that an administrator uses.

use agentws_tests::Ran;
use tokio::process::Command;

use crate::WORKSPACE_NAMESPACE;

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
    Ran::of(command.current_dir(agentws_tests::repository()), stdin).await
}
