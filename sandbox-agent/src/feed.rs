//! The latest calls, for a person who wants to see what a model is doing. They are kept only in memory.

use std::collections::VecDeque;
use std::time::{Instant, SystemTime};

use agentws_proto::tool::{Arguments, Definition, Scopes};
use agentws_sandbox_core::history::Change;
use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::timestamp;
use parking_lot::Mutex;

const MAX_CALLS: usize = 200;
const MAX_CHANGES: usize = 200;
const MAX_SUBJECT_BYTES: usize = 600;
const MAX_RESULT_BYTES: usize = 1500;

#[derive(Clone, Serialize)]
struct Entry {
    number: u64,
    tool: &'static str,
    time: String,
    by: String,
    subject: Option<String>,
    outcome: &'static str,
    duration_ms: Option<u64>,
    result: Option<String>,
    change_ids: Vec<String>,
    #[serde(skip)]
    scopes: Scopes,
}

#[derive(Default)]
pub(crate) struct Feed(Mutex<VecDeque<Entry>>);

impl Family for Feed {}

/// A call in the feed that has not ended. If this is dropped before [`Self::end`], it has crashed.
pub(crate) struct RunningCall<'a> {
    context: &'a Context,
    number: u64,
    began: Instant,
    outcome: Result<(), String>,
}

impl<'a> RunningCall<'a> {
    pub(crate) fn begin(tool: &Definition, arguments: &Arguments, context: &'a Context) -> Self {
        let caller = context.caller();
        let mut calls = context.family::<Feed>().0.lock();
        let number = calls.back().map_or(1, |latest| latest.number + 1);
        if calls.len() >= MAX_CALLS {
            calls.pop_front();
        }
        calls.push_back(Entry {
            number,
            tool: tool.name(),
            time: timestamp(SystemTime::now()),
            by: if caller.email.is_empty() { &caller.subject } else { &caller.email }.clone(),
            subject: tool.spec().subject_in(arguments).map(|subject| excerpt(subject, MAX_SUBJECT_BYTES, context)),
            outcome: "running",
            duration_ms: None,
            result: None,
            change_ids: Vec::new(),
            scopes: tool.scopes_for(arguments),
        });
        Self { context, number, began: Instant::now(), outcome: Err(String::new()) }
    }

    pub(crate) fn end(mut self, outcome: &Outcome) {
        self.outcome = outcome.as_ref().map(drop).map_err(Failure::to_string);
    }
}

impl Drop for RunningCall<'_> {
    /// Keeps why it failed, or what a program printed. Other results are left out, to keep a read as cheap as it is.
    fn drop(&mut self) {
        let effects = self.context.take_effects();
        let result = match (&self.outcome, effects.exit_code) {
            (Err(failure), _) => failure.clone(),
            (Ok(()), None | Some(0)) => effects.printed,
            (Ok(()), Some(code)) => format!("{}[exit code {code}]", effects.printed),
        };
        let mut calls = self.context.family::<Feed>().0.lock();
        let Some(call) = calls.iter_mut().rev().find(|call| call.number == self.number) else { return };
        call.outcome = if self.outcome.is_ok() { "ok" } else { "failed" };
        call.duration_ms = Some(self.began.elapsed().as_millis() as u64);
        call.result = (!result.is_empty()).then(|| excerpt(result, MAX_RESULT_BYTES, self.context));
        call.change_ids = effects.change_ids;
    }
}

/// Masked first, since a cut could leave half of a value.
fn excerpt(text: String, max_bytes: usize, context: &Context) -> String {
    let mut excerpt = cut_middle(context.secrets().conceal(text), max_bytes);
    excerpt.shrink_to_fit();
    excerpt
}

/// The latest calls, and the changes that can be undone.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ViewFeed {}

impl Tool<Context> for ViewFeed {
    const SPEC: Spec = READS.tool(
        "view_feed",
        ReadOnly,
        Callers::WRITERS
            .only_console(ConsoleUse::View(&[Reach::ReadFiles, Reach::ReadNotes, Reach::Commands], Pace::Lists)),
        &[],
    );

    async fn run(self, context: &Context) -> Outcome {
        // A call that the caller could not have made has neither subject nor result.
        let shown = |call: Entry| match call.scopes.without(context.caller().granted()).is_empty() {
            true => call,
            false => Entry { subject: None, result: None, ..call },
        };
        let calls: Vec<_> = context.family::<Feed>().0.lock().iter().rev().cloned().map(shown).collect();
        let changes = context.at_root().blocking(|context| context.changes().list()).await?;
        let changes: Vec<_> = changes.iter().take(MAX_CHANGES).map(Change::describe).collect();
        Output::record(json!({"calls": calls, "changes": changes}))
    }
}
