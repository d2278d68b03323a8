//! Facts by key, and the checkpoint from which the next chat goes on.

use agentws_sandbox_core::named;
use agentws_sandbox_core::prelude::*;

use crate::project::{Notes, Which};
use crate::store::Result;
use crate::{DEFAULT, check_length, now, random_id};

pub(crate) const KIND: &str = "memory";
const CHECKPOINT: &str = "checkpoint";
const LAST: &str = "last";
const MAX_KEYS: usize = 200;
const MAX_TEXT_CHARS: usize = 12_000;
const MAX_STEPS: usize = 50;

pub(crate) fn register(tools: &mut Toolbox<Context>) {
    tools.add::<ProjectMemoryGet>().add::<ProjectMemorySet>().add::<ProjectCheckpoint>();
}

#[derive(Serialize, Deserialize)]
struct Fact {
    value: String,
    updated_at: String,
    updated_by: String,
}

pub(crate) fn last_checkpoint(notes: &Notes) -> Result<Option<Value>> {
    notes.entry(CHECKPOINT, LAST)
}

/// Read a saved fact, or list the keys.
#[derive(Deserialize, JsonSchema)]
struct ProjectMemoryGet {
    /// Its key.
    key: Option<String>,
    #[serde(flatten)]
    project: Which,
}

impl Tool<Context> for ProjectMemoryGet {
    const SPEC: Spec =
        READS.tool("project_memory_get", ReadOnly, Callers::PROJECT_GUESTS, about::PROJECT).profiles(DEFAULT);

    async fn run(self, context: &Context) -> Outcome {
        let get = move |notes: &Notes| {
            let key = self.key.as_deref().map(str::trim);
            let entry = key.map(|key| notes.entry::<Fact>(KIND, key)).transpose()?.flatten();
            Ok(json!({"key": key, "entry": entry, "memory_keys": notes.keys(KIND)?}))
        };
        Output::record(self.project.read(context, get).await?)
    }
}

/// Save a fact about the project for later chats. No secrets.
#[derive(Deserialize, JsonSchema)]
struct ProjectMemorySet {
    /// Letters, digits and `_.-`.
    key: String,
    /// The text. Empty removes the key.
    value: String,
    #[serde(flatten)]
    project: Which,
}

impl Tool<Context> for ProjectMemorySet {
    const SPEC: Spec =
        WRITES.tool("project_memory_set", Overwrites, Callers::PROJECT_GUESTS, about::PROJECT).profiles(DEFAULT);

    async fn run(self, context: &Context) -> Outcome {
        let key = self.key.trim().to_owned();
        named::check_name("key", &key)?;
        check_length("value", &self.value, MAX_TEXT_CHARS)?;
        let set = move |notes: &Notes| {
            let change = notes.change()?;
            let is_removal = self.value.is_empty();
            if notes.entry::<Fact>(KIND, &key)?.is_none_or(|fact| fact.value != self.value) {
                let fact = Fact { value: self.value, updated_at: now(), updated_by: notes.who() };
                change.set(KIND, &key, Some(&fact).filter(|_| !is_removal))?;
            }
            let keys = notes.keys(KIND)?;
            if keys.len() > MAX_KEYS {
                bail!("A project can have {MAX_KEYS} keys. Remove one by setting it to \"\".");
            }
            let (verb, field) = if is_removal { ("Forget", "removed") } else { ("Remember", "saved") };
            Ok(json!({field: key, "memory_keys": keys, "hash": change.commit(&format!("{verb} {key}"), None)?}))
        };
        Output::record(self.project.write(context, set).await?)
    }
}

/// Record where the work stands, for the next chat.
#[derive(Deserialize, JsonSchema)]
struct ProjectCheckpoint {
    /// What was done and decided.
    summary: String,
    /// What is left, in order.
    #[serde(default)]
    next_steps: Vec<String>,
    /// Checks run, with results.
    verification: Option<Map<String, Value>>,
    #[serde(flatten)]
    project: Which,
}

impl Tool<Context> for ProjectCheckpoint {
    const SPEC: Spec =
        WRITES.tool("project_checkpoint", Adds, Callers::PROJECT_GUESTS, about::PROJECT).profiles(DEFAULT);

    async fn run(self, context: &Context) -> Outcome {
        check_length("summary", &self.summary, MAX_TEXT_CHARS)?;
        check_length("next_steps", &self.next_steps.concat(), MAX_TEXT_CHARS)?;
        check_length("verification", &json!(self.verification).to_string(), MAX_TEXT_CHARS)?;
        let save = move |notes: &Notes| {
            if self.summary.trim().is_empty() || self.next_steps.len() > MAX_STEPS {
                bail!("A checkpoint needs a `summary`, and can have {MAX_STEPS} `next_steps`.");
            }
            let mut checkpoint = json!({
                "id": random_id(),
                "at": now(),
                "by": notes.who(),
                "project": notes.project.name,
                "summary": self.summary,
                "next_steps": self.next_steps,
                "verification": self.verification,
            });
            let change = notes.change()?;
            change.set(CHECKPOINT, LAST, Some(&checkpoint))?;
            checkpoint["hash"] = change.commit("Checkpoint", Some(&self.summary))?.into();
            Ok(checkpoint)
        };
        Output::record(self.project.write(context, save).await?)
    }
}
