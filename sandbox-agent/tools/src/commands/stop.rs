//! `stop_process`.

use agentws_proto::tool::{Effect, Outcome, Profile, Scope, Spec, Tool};
use agentws_sandbox_core::Context;
use agentws_sandbox_core::process::Window;
use schemars::JsonSchema;
use serde::Deserialize;

use super::report::Report;

const LAST_LINES: usize = 20;

/// Stop a process and everything that it started: TERM, then KILL after two seconds. Returns its state and last lines.
#[derive(Deserialize, JsonSchema)]
pub(super) struct StopProcess {
    /// The `process_id` of an earlier result.
    process_id: String,
    /// Send KILL at once. Default false.
    #[schemars(extend("x-aliases" = ["force"]))]
    kill: Option<bool>,
}

impl Tool for StopProcess {
    type Context = Context;
    const SPEC: Spec = Spec {
        name: "stop_process",
        scopes: &[Scope::CommandRun],
        effect: Effect::Overwrites,
        open_world: false,
        starts_programs: false,
        profiles: &[Profile::Chatgpt, Profile::Minimal],
    };

    async fn run(self, context: &Context) -> Outcome {
        let job = context.job(&self.process_id)?;
        job.stop(context, self.kill == Some(true)).await;
        let windows = [Window::Latest { lines: LAST_LINES }; 2];
        job.inspect(|state| Report::new(state, windows, Some(job.id()), context)).into_outcome()
    }
}
