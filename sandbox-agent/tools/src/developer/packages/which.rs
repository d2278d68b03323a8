//! `package_which`.

use std::time::Duration;

use agentws_sandbox_core::prelude::*;

use crate::developer::programs::{self, operand, words};

const VERSION_TIMEOUT: Duration = Duration::from_secs(5);

/// The first line that a program prints about its version. It runs in the root, so that no project chooses it.
pub(in crate::developer) async fn version(program: &str, context: &Context) -> Option<String> {
    let option = if program == "go" { "version" } else { "--version" };
    let root = context.at_root().resolve_folder(None).ok()?;
    let mut launch = programs::launch(words([program, option]), &root, context).ok()?;
    launch.timeout = Some(VERSION_TIMEOUT);
    let printed = programs::capture(launch, context).await.ok().filter(|printed| printed.succeeded)?;
    printed.stdout.lines().chain(printed.stderr.lines()).map(str::trim).find(|line| !line.is_empty()).map(str::to_owned)
}

/// Find a program on PATH, and run it with `--version`. Returns `found`, `path` and `version`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct PackageWhich {
    /// The program's name.
    command: String,
}

impl Tool<Context> for PackageWhich {
    const SPEC: Spec =
        Needs::scopes(&[Scope::CommandRun]).programs().tool("package_which", Ensures, Callers::WRITERS, about::COMMAND);

    async fn run(self, context: &Context) -> Outcome {
        let command = operand("command", &self.command)?;
        if command.contains(['/', ' ']) {
            bail!("`command` must be a program's name alone, with no folder or arguments.");
        }
        let path = context.environment().find_program(&command).map(|path| path.to_string_lossy().into_owned());
        let version = version(&command, context).await;
        Output::record(json!({"command": command, "found": path.is_some(), "path": path, "version": version}))
    }
}
