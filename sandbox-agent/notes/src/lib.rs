//! What a project remembers from one chat to the next.
//!
//! ```text
//! AGENTS.md, tasks, memory ─▶ history ─┐
//! scratchpads, documents, runs ────────┴─▶ project ─▶ store (SQLite, in the state folder)
//! OCR, subagents ─▶ a job ─▶ model
//! ```

mod agents_md;
mod documents;
mod guide;
mod history;
mod lifecycle;
mod live;
mod memory;
mod model;
mod overview;
mod project;
mod scratchpads;
mod store;
mod subagents;
mod tasks;
mod transient;

use std::time::SystemTime;

use agentws_proto::tool::{Callers, Effect, Failure, Profile, Reach, Scope, Spec, Subject, Toolbox};
use agentws_sandbox_core::Context;
pub use overview::run;

/// Adds every tool, in the order in which a model sees them.
pub fn register(tools: &mut Toolbox<Context>) {
    memory::register(tools);
    tasks::register(tools);
    agents_md::register(tools);
    guide::register(tools);
    lifecycle::register(tools);
    history::register(tools);
    scratchpads::register(tools);
    documents::register(tools);
    subagents::register(tools);
}

const NOTES: &[Profile] = &[Profile::Notes];
const DEFAULT: &[Profile] = &[Profile::Chatgpt, Profile::Notes];
const ID_CHARS: usize = 8;
/// What a paged result keeps free for its other fields.
const RESULT_MARGIN_BYTES: usize = 600;

const fn reads(
    name: &'static str,
    profiles: &'static [Profile],
    callers: Callers,
    subject: &'static [Subject],
) -> Spec {
    Spec { scopes: &[Scope::WorkspaceRead], ..writes(name, Effect::ReadOnly, profiles, callers, subject) }
}

const fn writes(
    name: &'static str,
    effect: Effect,
    profiles: &'static [Profile],
    callers: Callers,
    subject: &'static [Subject],
) -> Spec {
    let scopes = &[Scope::WorkspaceRead, Scope::WorkspaceWrite];
    Spec {
        name,
        scopes,
        effect,
        open_world: false,
        starts_programs: false,
        profiles,
        callers,
        reach: Reach::Itself,
        subject,
    }
}

fn now() -> String {
    agentws_sandbox_core::timestamp(SystemTime::now())
}

fn random_id() -> String {
    random_digits(36, ID_CHARS)
}

fn random_digits(base: u32, count: usize) -> String {
    std::iter::repeat_with(|| fastrand::digit(base)).take(count).collect()
}

/// The size of a value in a result.
fn json_bytes(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// `text` on one line, and cut to `max_chars`.
fn one_line(text: &str, max_chars: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    line.char_indices().nth(max_chars).map_or(line.clone(), |(end, _)| format!("{}…", &line[..end]))
}

fn check_length(argument: &str, text: &str, max_chars: usize) -> Result<(), Failure> {
    match text.chars().count() {
        count if count <= max_chars => Ok(()),
        count => {
            Err(Failure::new(format!("`{argument}` has {count} characters, and can have {max_chars}. Shorten it.")))
        }
    }
}
