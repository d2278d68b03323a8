//! `run_command`.

use std::collections::BTreeMap;

use agentws_proto::tool::{Effect, Failure, Outcome, Profile, Scope, Spec, Tool};
use agentws_sandbox_core::Context;
use agentws_sandbox_core::process::{Launch, Program, Window};
use schemars::JsonSchema;
use serde::Deserialize;

use super::report::Report;

/// Run a command in a new bash shell (sh if there is none), with no terminal. Returns `exit_code`, `stdout` and
/// `stderr`; long output loses its middle. A command that outlasts the call goes on: the result then has
/// `running: true`, and a `process_id` and `cursor` for get_process_output. Do not run it again.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RunCommand {
    /// The command line.
    command: String,
    /// Folder to run it in. Default: the project.
    cwd: Option<String>,
    /// Kill it and its children after this long. Default: the longest allowed, normally 3600.
    timeout_seconds: Option<u64>,
    /// Extra environment variables.
    #[serde(default)]
    environment: BTreeMap<String, String>,
    /// Text for its standard input. Default: none.
    stdin: Option<String>,
}

impl Tool for RunCommand {
    type Context = Context;
    const SPEC: Spec = Spec {
        name: "run_command",
        scopes: &[Scope::WorkspaceRead, Scope::CommandRun],
        effect: Effect::Destructive,
        open_world: true,
        starts_programs: true,
        profiles: &[Profile::Chatgpt, Profile::Minimal],
    };

    async fn run(self, context: &Context) -> Outcome {
        if self.command.trim().is_empty() {
            return Err(Failure::new("`command` is empty. Give the command line to run."));
        }
        let launch = Launch {
            program: Program::Shell(self.command),
            folder: context.resolve_folder(self.cwd.as_deref())?,
            environment: self.environment,
            stdin: self.stdin.map(String::into_bytes),
            timeout: context.limits().command_timeout(self.timeout_seconds),
        };
        let job = context.start(launch).await?;
        job.wait(context, None, |_| false).await;
        let (report, is_running) = job.inspect(|state| {
            let handle = state.is_running().then(|| job.id());
            (Report::new(state, [Window::Ends; 2], handle, context), state.is_running())
        });
        if !is_running {
            context.forget(&job);
        }
        report.into_outcome()
    }
}
