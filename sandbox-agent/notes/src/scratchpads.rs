//! Working notes for one job: a few tasks and a common memory. They have no history, and expire.

use agentws_sandbox_core::prelude::*;

use crate::project::{Notes, Which};
use crate::store::Result;
use crate::tasks::State;
use crate::{NOTES, check_length, now, random_id};

const KIND: &str = "scratchpad";
const MAX_TASKS: usize = 6;
const MAX_ID_CHARS: usize = 64;
/// Of each text, so that the common memory and one task fit a result together.
pub(crate) const MAX_TEXT_CHARS: usize = 18_000;

pub(crate) fn register(tools: &mut Toolbox<Context>) {
    tools.add::<Initialize>().add::<Review>().add::<UpdateTask>().add::<AppendCommonMemory>();
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Pad {
    scratchpad_id: String,
    project_id: String,
    tasks: Vec<PadTask>,
    pub common_memory: String,
    created_at: String,
    updated_at: String,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PadTask {
    task_id: String,
    status: String,
    pub task_info: String,
    pub scratchpad: String,
    pub comments: String,
}

#[derive(Deserialize, JsonSchema)]
struct Fields {
    /// Its id in this scratchpad. For a new task, the default is its number.
    task_id: Option<String>,
    /// open or complete.
    status: Option<String>,
    /// What to do. A new task needs it.
    task_info: Option<String>,
    /// Working notes, which replace the earlier ones.
    scratchpad: Option<String>,
    /// Remarks, which replace the earlier ones.
    comments: Option<String>,
}

impl Pad {
    pub fn load(notes: &Notes, id: &str) -> Result<Self> {
        let missing = "This project has no such scratchpad; it may have expired. scratchpad_initialize starts one.";
        Ok(notes.transient(KIND, id)?.ok_or_else(|| Failure::new(missing))?)
    }

    pub fn save(&mut self, notes: &Notes) -> Result<()> {
        self.updated_at = now();
        notes.keep_transient(KIND, &self.scratchpad_id, self)
    }

    pub fn task(&mut self, id: &str) -> Option<&mut PadTask> {
        self.tasks.iter_mut().find(|task| task.has_id(id))
    }

    pub fn no_such_task(&self) -> Failure {
        let ids: Vec<_> = self.tasks.iter().map(|task| task.task_id.as_str()).collect();
        failure!("The scratchpad has no task with that `task_id`. It has: {}.", ids.join(", "))
    }
}

impl PadTask {
    fn has_id(&self, id: &str) -> bool {
        self.task_id.to_lowercase() == id.trim().to_lowercase()
    }

    fn update(&mut self, fields: Fields) -> Result<(), Failure> {
        if let Some(status) = fields.status {
            let state = State::parse(&status).map_err(|_| Failure::new("A task's `status` is open or complete."))?;
            self.status = if state.locks() { "complete" } else { "open" }.to_owned();
        }
        for (name, text, new) in [
            ("task_info", &mut self.task_info, fields.task_info),
            ("scratchpad", &mut self.scratchpad, fields.scratchpad),
            ("comments", &mut self.comments, fields.comments),
        ] {
            if let Some(new) = new {
                check_length(name, &new, MAX_TEXT_CHARS)?;
                *text = new;
            }
        }
        Ok(())
    }
}

/// Start a scratchpad for a one-off job: up to 6 tasks and a common memory. Keep its `scratchpad_id`. It expires by
/// itself, so move what should last to AGENTS.md or the task board.
#[derive(Deserialize, JsonSchema)]
struct Initialize {
    #[serde(flatten)]
    project: Which,
    /// The tasks.
    tasks: Vec<Fields>,
}

impl Tool<Context> for Initialize {
    const SPEC: Spec =
        WRITES.tool("scratchpad_initialize", Adds, Callers::PROJECT_GUESTS, about::PROJECT).profiles(NOTES);

    async fn run(self, context: &Context) -> Outcome {
        let start = move |notes: &Notes| {
            if self.tasks.len() > MAX_TASKS {
                bail!("A scratchpad has at most {MAX_TASKS} tasks. Join some, or start two.");
            }
            let mut pad = Pad {
                scratchpad_id: format!("sp-{}", random_id()),
                project_id: notes.id().to_owned(),
                tasks: Vec::new(),
                common_memory: String::new(),
                created_at: now(),
                updated_at: now(),
            };
            for (fields, number) in self.tasks.into_iter().zip(1..) {
                let task_id = fields.task_id.as_ref().map_or_else(|| format!("{number}"), |id| id.trim().to_owned());
                check_length("task_id", &task_id, MAX_ID_CHARS)?;
                if fields.task_info.is_none() || pad.task(&task_id).is_some() {
                    bail!("Task {number} needs a `task_info`, and a `task_id` that no other has.");
                }
                let mut task = PadTask { task_id, status: "open".to_owned(), ..PadTask::default() };
                task.update(fields)?;
                pad.tasks.push(task);
            }
            pad.save(notes).map(|()| pad)
        };
        Output::record(self.project.write(context, start).await?)
    }
}

/// Read a scratchpad: all of it, or only the parts that you name.
#[derive(Deserialize, JsonSchema)]
struct Review {
    #[serde(flatten)]
    project: Which,
    /// From scratchpad_initialize.
    scratchpad_id: String,
    /// Give the common memory.
    #[serde(rename = "IncludeCM")]
    memory: Option<bool>,
    /// Give the tasks with these ids, or with these words in their task_info.
    #[serde(rename = "IncludeTk")]
    tasks: Option<Vec<String>>,
}

impl Tool<Context> for Review {
    const SPEC: Spec =
        READS.tool("review_scratchpad", ReadOnly, Callers::PROJECT_GUESTS, about::PROJECT).profiles(NOTES);

    async fn run(self, context: &Context) -> Outcome {
        let mut pad = self.project.read(context, move |notes| Pad::load(notes, &self.scratchpad_id)).await?;
        let is_whole = self.memory.is_none() && self.tasks.is_none();
        let mut record = json!({});
        if let Some(terms) = &self.tasks {
            let has_words =
                |task: &PadTask, term: &str| task.task_info.to_lowercase().contains(&term.trim().to_lowercase());
            pad.tasks.retain(|task| terms.iter().any(|term| task.has_id(term) || has_words(task, term)));
        }
        if is_whole || self.tasks.is_some() {
            record["tasks"] = json!(pad.tasks);
        }
        if is_whole || self.memory == Some(true) {
            record["common_memory"] = pad.common_memory.into();
        }
        Output::record(record)
    }
}

/// Change tasks of a scratchpad, by task_id.
#[derive(Deserialize, JsonSchema)]
struct UpdateTask {
    #[serde(flatten)]
    project: Which,
    /// From scratchpad_initialize.
    scratchpad_id: String,
    /// For each task, its task_id and the fields to replace.
    updates: Vec<Fields>,
}

impl Tool<Context> for UpdateTask {
    const SPEC: Spec =
        WRITES.tool("scratchpad_update_task", Overwrites, Callers::PROJECT_GUESTS, about::PROJECT).profiles(NOTES);

    async fn run(self, context: &Context) -> Outcome {
        let update = move |notes: &Notes| {
            let mut pad = Pad::load(notes, &self.scratchpad_id)?;
            let mut updated = Vec::new();
            let mut not_found = Vec::new();
            for fields in self.updates {
                let id = fields.task_id.clone().unwrap_or_default();
                match pad.task(&id) {
                    Some(task) => task.update(fields).map(|()| updated.push(id))?,
                    None => not_found.push(id),
                }
            }
            if updated.is_empty() {
                return Err(pad.no_such_task().into());
            }
            pad.save(notes)?;
            Ok(json!({"updated": updated, "notFound": not_found, "scratchpad": pad}))
        };
        Output::record(self.project.write(context, update).await?)
    }
}

/// Add to a scratchpad's common memory, which all its tasks share.
#[derive(Deserialize, JsonSchema)]
struct AppendCommonMemory {
    #[serde(flatten)]
    project: Which,
    /// From scratchpad_initialize.
    scratchpad_id: String,
    /// The lines to add.
    append: Vec<String>,
}

impl Tool<Context> for AppendCommonMemory {
    const SPEC: Spec =
        WRITES.tool("scratchpad_append_common_memory", Adds, Callers::PROJECT_GUESTS, about::PROJECT).profiles(NOTES);

    async fn run(self, context: &Context) -> Outcome {
        let append = move |notes: &Notes| {
            let mut pad = Pad::load(notes, &self.scratchpad_id)?;
            let lines = std::iter::once(pad.common_memory).chain(self.append).filter(|line| !line.is_empty());
            pad.common_memory = lines.collect::<Vec<_>>().join("\n");
            if pad.common_memory.chars().count() > MAX_TEXT_CHARS {
                bail!(
                    "Nothing was added: the common memory can have {MAX_TEXT_CHARS} characters. Start another scratchpad."
                );
            }
            pad.save(notes).map(|()| pad)
        };
        Output::record(self.project.write(context, append).await?)
    }
}
