//! `get_process_output`.

use std::time::Duration;

use agentws_proto::tool::{Effect, Outcome, Profile, Scope, Spec, Tool};
use agentws_sandbox_core::Context;
use agentws_sandbox_core::process::{Job, State, Window};
use schemars::JsonSchema;
use serde::Deserialize;

use super::report::{Cursor, Report};

const DEFAULT_LINES: usize = 300;

/// Get a process's state and output, and optionally wait for it to exit or to print some text. With `cursor` it
/// returns what came after that (`more: true` if still more is waiting); without, the latest lines.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetProcessOutput {
    /// The `process_id` of an earlier result.
    process_id: String,
    /// The `cursor` of an earlier result, or "0" for the start.
    cursor: Option<String>,
    /// Most lines of each stream. Default 300.
    #[schemars(range(min = 1), extend("x-aliases" = ["limit"]))]
    max_lines: Option<usize>,
    /// Instead of `cursor`: how many lines of stdout to skip.
    since_line: Option<u64>,
    /// Wait up to this long for it to exit; a long wait ends early, so check `running`. Default: no wait.
    #[schemars(extend("x-aliases" = ["timeout_seconds", "timeout"]))]
    wait_seconds: Option<u64>,
    /// Wait until this text is in the output (after `cursor`, if given). `matched` says whether it came.
    #[schemars(extend("x-aliases" = ["text"]))]
    wait_for_text: Option<String>,
}

impl Tool for GetProcessOutput {
    type Context = Context;
    const SPEC: Spec = Spec {
        name: "get_process_output",
        scopes: &[Scope::CommandRun],
        effect: Effect::ReadOnly,
        open_world: false,
        starts_programs: false,
        profiles: &[Profile::Chatgpt, Profile::Minimal],
    };

    async fn run(self, context: &Context) -> Outcome {
        let job = context.job(&self.process_id)?;
        let after_lines =
            |lines| Cursor { stdout: job.inspect(|state| state.stdout.offset_after_lines(lines)), stderr: 0 };
        let cursor = self.cursor.as_deref().map(str::parse).transpose()?.or_else(|| self.since_line.map(after_lines));
        let matched = self.wait(&job, cursor.unwrap_or_default(), context).await;

        let lines = self.max_lines.unwrap_or(DEFAULT_LINES);
        let windows = match cursor {
            Some(Cursor { stdout, stderr }) => [stdout, stderr].map(|offset| Window::From { offset, lines }),
            None => [Window::Latest { lines }; 2],
        };
        let mut report = job.inspect(|state| Report::new(state, windows, Some(job.id()), context));
        report.matched = matched;
        report.into_outcome()
    }
}

impl GetProcessOutput {
    /// Returns whether the text came, if there was any to wait for.
    async fn wait(&self, job: &Job, from: Cursor, context: &Context) -> Option<bool> {
        let patience = self.wait_seconds.map(Duration::from_secs);
        let Some(text) = &self.wait_for_text else {
            if patience.is_some() {
                job.wait(context, patience, |_| false).await;
            }
            return None;
        };
        let mut unsearched = [from.stdout, from.stderr];
        let mut matched = false;
        let search = |state: &State| {
            for (log, offset) in [&state.stdout, &state.stderr].into_iter().zip(&mut unsearched) {
                matched |= log.contains(*offset, text);
                // The text may have begun in what has been searched.
                *offset = log.end().saturating_sub(text.len() as u64).max(*offset);
            }
            matched
        };
        job.wait(context, patience, search).await;
        Some(matched)
    }
}
