//! `get_process_output` and `wait_for_process_output`.

use std::time::Duration;

use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::report::{Cursor, FOLLOWED, Report, status};
use agentws_sandbox_core::process::{Job, State, Window};

use super::MANAGES;

const DEFAULT_LINES: usize = 300;
const DEFAULT_WAIT_SECONDS: u64 = 30;

/// Get a process's state and its output after `cursor` (`more: true` if more is waiting), or else its latest lines.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetProcessOutput {
    /// From an earlier result.
    process_id: String,
    /// From an earlier result, or "0" for the start.
    cursor: Option<String>,
    /// Most lines of each stream. Default 300.
    #[schemars(range(min = 1), extend("x-aliases" = ["limit"]))]
    max_lines: Option<usize>,
    /// Instead of `cursor`: how many lines of stdout to skip.
    since_line: Option<u64>,
    /// Longest wait for its exit; check `running`. Default: none.
    #[schemars(extend("x-aliases" = ["timeout_seconds", "timeout"]))]
    wait_seconds: Option<u64>,
    /// Wait for this text after `cursor`; see `matched`.
    #[schemars(extend("x-aliases" = ["text"]))]
    wait_for_text: Option<String>,
    /// Only the lines with this text.
    #[schemars(extend("x-aliases" = ["grep", "pattern"]))]
    search: Option<String>,
}

impl Tool<Context> for GetProcessOutput {
    const SPEC: Spec = MANAGES
        .tool("get_process_output", ReadOnly, Callers::WRITERS, about::PROCESS)
        .profiles(&[Chatgpt, Minimal, Semantic])
        .reach(Reach::ProcessOutput);
    const RETURNS: Returns = FOLLOWED;

    async fn run(self, context: &Context) -> Outcome {
        let job = context.jobs().process(&self.process_id)?;
        let after_lines =
            |lines| Cursor { stdout: job.inspect(|state| state.stdout.offset_after_lines(lines)), stderr: 0 };
        let cursor = self.cursor.as_deref().map(str::parse).transpose()?.or_else(|| self.since_line.map(after_lines));
        let matched_line = self.wait(&job, cursor.unwrap_or_default(), context).await;

        let lines = self.max_lines.unwrap_or(DEFAULT_LINES);
        let windows = match cursor {
            Some(Cursor { stdout, stderr }) => [stdout, stderr].map(|offset| Window::From { offset, lines }),
            None => [Window::Latest { lines }; 2],
        };
        job.inspect(|state| {
            let mut report = match &self.search {
                Some(text) => {
                    let from = cursor.unwrap_or_default();
                    let stdout = |bytes| state.stdout.lines_with(text, from.stdout, lines, bytes);
                    let stderr = |bytes| state.stderr.lines_with(text, from.stderr, lines, bytes);
                    Report::reading(state, stdout, stderr, Some(job.id()), context)
                }
                None => Report::new(state, windows, Some(job.id()), context),
            };
            report.add("matched", self.wait_for_text.is_some().then_some(matched_line.is_some()));
            report.add("matched_line", matched_line.filter(|line| !report.shows(line)));
            report.add("pid", job.origin().pid);
            report.add("status", status(state));
            report.add("total_output_lines", state.stdout.lines_before(u64::MAX));
            report.add("next_since_line", state.stdout.lines_before(report.next.stdout));
            report.into_outcome(context)
        })
    }
}

impl GetProcessOutput {
    /// Returns the line with the text, if there was any to wait for and it came.
    async fn wait(&self, job: &Job, from: Cursor, context: &Context) -> Option<String> {
        let patience = self.wait_seconds.map(Duration::from_secs);
        let Some(text) = &self.wait_for_text else {
            if patience.is_some() {
                job.wait(context, patience, |_| false).await;
            }
            return None;
        };
        let mut unsearched = [from.stdout, from.stderr];
        let mut line = None;
        let search = |state: &State| {
            for (log, offset) in [&state.stdout, &state.stderr].into_iter().zip(&mut unsearched) {
                line = line.take().or_else(|| log.search(offset, text));
            }
            line.is_some()
        };
        job.wait(context, patience, search).await;
        line
    }
}

/// Wait until a process prints some text, or exits. Returns `matched` and its output, as get_process_output does.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WaitForProcessOutput {
    /// The `process_id` of an earlier result.
    process_id: String,
    /// The text to wait for, on stdout or stderr.
    text: String,
    /// Longest wait. Default 30; a long wait ends early, so check `running`.
    timeout_seconds: Option<u64>,
    /// How many lines of stdout to skip: the `next_since_line` of an earlier result.
    since_line: Option<u64>,
    /// Instead of `since_line`: the `cursor` of an earlier result, which covers stderr too.
    cursor: Option<String>,
}

impl Tool<Context> for WaitForProcessOutput {
    const SPEC: Spec = MANAGES.tool("wait_for_process_output", ReadOnly, Callers::WRITERS, about::PROCESS);
    const RETURNS: Returns = FOLLOWED;

    async fn run(self, context: &Context) -> Outcome {
        let Self { process_id, text, timeout_seconds, since_line, cursor } = self;
        let wait_seconds = timeout_seconds.or(Some(DEFAULT_WAIT_SECONDS));
        let wait_for_text = Some(text);
        GetProcessOutput { process_id, cursor, max_lines: None, since_line, wait_seconds, wait_for_text, search: None }
            .run(context)
            .await
    }
}
