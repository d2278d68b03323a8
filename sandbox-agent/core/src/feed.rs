//! The latest calls, for a person who wants to see what a model is doing. They are kept only in memory.

use std::collections::VecDeque;
use std::time::{Instant, SystemTime};

use agentws_proto::tool::{Arguments, Definition, Outcome, Output, Scopes, cut_middle};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use crate::Context;

const MAX_CALLS: usize = 200;
const MAX_SUBJECT_BYTES: usize = 600;
const MAX_RESULT_BYTES: usize = 1500;

/// A call that has begun.
#[derive(Clone, Serialize)]
pub struct Called {
    number: u64,
    tool: &'static str,
    time: String,
    by: String,
    subject: Option<String>,
    outcome: &'static str,
    duration_ms: Option<u64>,
    result: Option<String>,
    /// The changes that it recorded.
    change_ids: Vec<String>,
    #[serde(skip)]
    scopes: Scopes,
}

#[derive(Default)]
pub(crate) struct Feed(Mutex<VecDeque<Called>>);

/// A call in the feed that has not ended. If this is dropped, it has failed.
pub struct Noted<'a> {
    context: &'a Context,
    number: u64,
    began: Instant,
    is_failure: bool,
    result: Option<String>,
}

impl Context {
    /// Puts this call in the feed.
    pub fn note_call(&self, tool: &Definition, arguments: &Arguments) -> Noted<'_> {
        let subject = tool.spec().subject_in(arguments);
        let (caller, mut calls) = (self.caller(), self.sandbox.feed.0.lock());
        let number = calls.back().map_or(1, |latest| latest.number + 1);
        if calls.len() >= MAX_CALLS {
            calls.pop_front();
        }
        calls.push_back(Called {
            number,
            tool: tool.name(),
            time: crate::timestamp(SystemTime::now()),
            by: if caller.email.is_empty() { &caller.subject } else { &caller.email }.clone(),
            subject: subject.map(|subject| self.excerpt(&subject, MAX_SUBJECT_BYTES)),
            outcome: "running",
            duration_ms: None,
            result: None,
            change_ids: Vec::new(),
            scopes: tool.scopes_for(arguments),
        });
        Noted { context: self, number, began: Instant::now(), is_failure: true, result: None }
    }

    /// The latest calls, newest first. One that the caller could not have made has neither subject nor result.
    pub fn latest_calls(&self) -> Vec<Called> {
        let (granted, calls) = (self.caller().granted(), self.sandbox.feed.0.lock());
        let shown = |call: Called| match call.scopes.without(granted).is_empty() {
            true => call,
            false => Called { subject: None, result: None, ..call },
        };
        calls.iter().rev().cloned().map(shown).collect()
    }

    /// Masked first, since a cut could leave half of a value.
    fn excerpt(&self, text: &str, max_bytes: usize) -> String {
        let mut excerpt = cut_middle(self.conceal(text.to_owned()), max_bytes);
        excerpt.shrink_to_fit();
        excerpt
    }
}

impl Noted<'_> {
    /// Keeps why it failed, or what a program printed. Other results are left out, to keep a read as cheap as it is.
    pub fn end(mut self, outcome: &Outcome) {
        let result = match outcome {
            Err(failure) => failure.to_string(),
            Ok(Output::Record(fields)) => {
                let exit_code = fields.get("exit_code").and_then(Value::as_i64).filter(|code| *code != 0);
                let printed = ["stdout", "stderr"].into_iter().filter_map(|name| fields.get(name)?.as_str());
                printed.collect::<String>() + &exit_code.map(|code| format!("[exit code {code}]")).unwrap_or_default()
            }
            Ok(_) => String::new(),
        };
        self.is_failure = outcome.is_err();
        self.result = (!result.is_empty()).then(|| self.context.excerpt(&result, MAX_RESULT_BYTES));
    }
}

impl Drop for Noted<'_> {
    fn drop(&mut self) {
        let mut calls = self.context.sandbox.feed.0.lock();
        let Some(call) = calls.iter_mut().rev().find(|call| call.number == self.number) else { return };
        call.outcome = if self.is_failure { "failed" } else { "ok" };
        call.duration_ms = Some(self.began.elapsed().as_millis() as u64);
        call.result = self.result.take();
        call.change_ids = std::mem::take(&mut self.context.recorded.lock());
    }
}
