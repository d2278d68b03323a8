//! `terminal_read`.

use std::time::{Duration, Instant};

use agentws_proto::tool::Size;
use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::report::{MIN_STREAM_BYTES, fit, json_size, room, without_nulls};
use agentws_sandbox_core::process::{Job, Screen, State, Window};

use super::MANAGES;

/// Read a terminal: `output` is the text printed since `since_char`, and `screen` is what a person would see now.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TerminalRead {
    /// From terminal_open.
    session_id: String,
    /// An earlier `next_since_char`. Default: all that fits, up to the end.
    #[schemars(extend("x-aliases" = ["cursor"]))]
    since_char: Option<u64>,
    /// Most `output` to return.
    #[schemars(range(min = 1))]
    max_chars: Option<usize>,
    /// Wait for this text; see `matched`. Typed text is echoed too.
    #[schemars(extend("x-aliases" = ["text", "wait_for"]))]
    wait_for_text: Option<String>,
    /// Wait until nothing is printed for this long; see `quiet`.
    #[schemars(extend("x-aliases" = ["quiet_ms"]))]
    wait_for_quiet_ms: Option<u64>,
    /// Longest wait. Alone, it waits for the exit.
    #[schemars(extend("x-aliases" = ["timeout_seconds", "timeout"]))]
    wait_seconds: Option<u64>,
}

impl Tool<Context> for TerminalRead {
    const SPEC: Spec = MANAGES
        .tool("terminal_read", ReadOnly, Callers::WRITERS, about::SESSION)
        .profiles(&[Chatgpt])
        .reach(Reach::ProcessOutput);
    const RETURNS: Returns = Returns::RECORD
        .shown_as(Layout { labelled: &["screen"], arrange: without_repeats, ..Layout::body("output") })
        .sized(Size::Paged);

    async fn run(self, context: &Context) -> Outcome {
        let job = context.jobs().terminal(&self.session_id)?;
        let (matched, quiet) = self.wait(&job, context).await;
        let window = match self.since_char {
            Some(offset) => Window::From { offset, lines: usize::MAX },
            None => Window::Latest { lines: usize::MAX },
        };
        job.inspect(|state| {
            let screen = context.secrets().conceal_rows(&state.screen.as_ref().map(Screen::text).unwrap_or_default());
            let screen = cut_middle(screen, room(context) / 2);
            let most = self.max_chars.unwrap_or(usize::MAX).max(char::MAX_LEN_UTF8);
            let output = fit(room(context).saturating_sub(json_size(&screen)), |room| {
                let output = state.stdout.read(window, room.max(MIN_STREAM_BYTES).min(most));
                (json_size(&output.text), output)
            });
            let (row, column) = state.screen.as_ref().and_then(Screen::cursor).unzip();
            let mut read = without_nulls(json!({
                "session_id": job.handle(),
                "running": state.is_running(),
                "output": output.text,
                "screen": screen,
                "cursor_row": row,
                "cursor_col": column,
                "next_since_char": output.next,
                "total_chars": state.stdout.end(),
                "truncated": output.truncated,
                "matched": matched,
                "quiet": quiet,
                "note": state.note,
            }));
            context.jobs().note_result(&[], state.exit_code);
            read["exit_code"] = state.exit_code.into();
            Output::record(read)
        })
    }
}

/// Leaves each piece of text in either `output` or `screen`.
fn without_repeats(record: &mut Map<String, Value>) {
    let text = |name| record.get(name).and_then(Value::as_str).unwrap_or_default();
    // The screen wraps and pads its lines.
    let letters = |text: &str| text.split_whitespace().collect::<String>();
    let printed = letters(text("output"));
    let shown = letters(text("screen"));
    let is_at_end = record.get("next_since_char") == record.get("total_chars");
    let has_only_scrolled =
        !printed.is_empty() && printed != shown && (shown.ends_with(&printed) || printed.ends_with(&shown));
    if has_only_scrolled || !is_at_end {
        record.retain(|name, _| !["screen", "cursor_row", "cursor_col"].contains(&name.as_str()));
    } else if printed == shown {
        record.shift_remove("output");
    } else {
        let mut rows: Vec<_> = text("screen").lines().map(letters).collect();
        let mut take_row = |line: &str| {
            let line = letters(line);
            rows.iter().rposition(|row| *row == line).map(|index| rows.remove(index))
        };
        let mut off_screen: Vec<_> = text("output").lines().rev().filter(|line| take_row(line).is_none()).collect();
        off_screen.reverse();
        let output = off_screen.join("\n").trim_end().to_owned();
        record.insert("output".to_owned(), output.into());
    }
    if is_at_end {
        record.shift_remove("total_chars");
    }
}

impl TerminalRead {
    /// Returns whether the text came and whether the quiet did, for those that were asked for.
    async fn wait(&self, job: &Job, context: &Context) -> (Option<bool>, Option<bool>) {
        let began = Instant::now();
        let patience = self.wait_seconds.map(Duration::from_secs);
        let mut matched = None;
        let mut quiet = None;
        if let Some(text) = &self.wait_for_text {
            let mut unsearched = self.since_char.unwrap_or(0);
            let mut is_shown = |state: &State| {
                // A full-screen program draws in any order, so its text need not be whole in the output.
                let full_screen = state.screen.as_ref().filter(|screen| screen.is_full_screen());
                state.stdout.search(&mut unsearched, text).is_some()
                    || full_screen.is_some_and(|screen| screen.text().contains(text))
            };
            job.wait(context, patience, |state| *matched.insert(is_shown(state))).await;
        }
        if let Some(length) = self.wait_for_quiet_ms.map(Duration::from_millis) {
            let left = patience.map(|patience| patience.saturating_sub(began.elapsed()));
            quiet = Some(job.wait_for_quiet(context, left, length).await);
        }
        if patience.is_some() && self.wait_for_text.is_none() && quiet.is_none() {
            job.wait(context, patience, |_| false).await;
        }
        (matched, quiet)
    }
}
