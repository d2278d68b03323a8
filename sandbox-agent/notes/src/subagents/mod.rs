//! Handing a scratchpad's task, or a document's summary, to the install's model.

mod attach;
mod run;

use agentws_proto::models::ModelUse;
use agentws_sandbox_core::prelude::*;
use attach::Attaching;
use run::Run;

use crate::documents::{Document, MAX_DESCRIPTION_CHARS};
use crate::model::{Model, Prompt};
use crate::project::{Notes, Which};
use crate::scratchpads::{MAX_TEXT_CHARS, Pad};
use crate::{NOTES, check_length};

const ASKS: Needs =
    Needs::scopes(&[Scope::WorkspaceRead, Scope::WorkspaceWrite, Scope::NetworkFetch, Scope::SecretsUse]).network();
const ANSWERED: Returns = Returns::record::<Run>().shown_as(Layout::body("result"));
const MAX_PROMPT_CHARS: usize = 100_000;
const ROLE: &str = "You do one focused task for another agent, who will see only your final answer. Make it complete \
                    and brief, and say what you could not find out.";
const SUMMARISE: &str = "Summarise the attached document in at most 200 words: what it is, its main points, and where \
                         in it to find what.";

pub(crate) fn register(tools: &mut Toolbox<Context>) {
    tools.add::<Subagent>().add::<SubagentStatus>().add::<SummarizeProjectFile>();
}

/// Adds to a text of a scratchpad. What does not fit is cut from the addition; the run has all of it.
fn append(text: &mut String, addition: &str) {
    let room = MAX_TEXT_CHARS.saturating_sub(text.chars().count() + 2);
    *text = format!("{text}\n\n{}", cut_middle(addition.to_owned(), room)).trim().to_owned();
}

/// Have another model work on one task of a scratchpad. It sees only the prompt, that task, the common memory and the
/// attachment, and its answer is added to the task. If `status` is in_progress, follow it with
/// scratchpad_subagent_status.
#[derive(Deserialize, JsonSchema)]
struct Subagent {
    #[serde(flatten)]
    project: Which,
    /// From scratchpad_initialize.
    scratchpad_id: String,
    /// The task.
    task_id: String,
    /// What to do, and what to answer with.
    prompt: String,
    /// Its system prompt.
    sys_prompt: Option<String>,
    /// Its tools: grounding (search), crawling (fetch), code_execution, a configured MCP server's name, or all. A wrong
    /// name lists those that there are.
    #[serde(default)]
    #[schemars(extend("x-aliases" = ["tools"]))]
    tool: Vec<String>,
    /// A document to attach, from list_file.
    file_id: Option<String>,
    /// Or a PDF, text or image file in the workspace.
    file_path: Option<String>,
    /// Attach only the text of these pages of a PDF, such as `1-3,5`.
    pages: Option<String>,
}

impl Tool<Context> for Subagent {
    const SPEC: Spec = ASKS
        .programs()
        .tool(
            "scratchpad_subagent",
            Destructive,
            Callers::WRITERS,
            &[Subject::Path("file_path"), Subject::Project("project_id")],
        )
        .profiles(NOTES);
    const RETURNS: Returns = ANSWERED;
    const MODEL_USE: ModelUse = ModelUse::Language;

    async fn run(self, context: &Context) -> Outcome {
        check_length("prompt", &self.prompt, MAX_PROMPT_CHARS)?;
        check_length("sys_prompt", self.sys_prompt.as_deref().unwrap_or_default(), MAX_PROMPT_CHARS)?;
        let pad_id = self.scratchpad_id.clone();
        let (project, mut pad) =
            self.project.read(context, move |notes| Ok((notes.pinned(), Pad::load(notes, &pad_id)?))).await?;
        let Some(task) = pad.task(&self.task_id) else { return Err(pad.no_such_task()) };
        let mut text = format!("{}\n\nThe task that this serves: {}", self.prompt, task.task_info);
        if !pad.common_memory.is_empty() {
            text += &format!("\n\nWhat is known so far:\n{}", pad.common_memory);
        }
        let model = Model::connect(context).await?;
        let system = Some(self.sys_prompt.unwrap_or_else(|| ROLE.to_owned()));
        let mut prompt = Prompt { system, text: context.secrets().conceal(text), ..Prompt::default() };
        model.equip(&mut prompt, &self.tool, context)?;
        let attaching =
            Attaching { prompt: &mut prompt, model: &model, project: project.clone(), pages: self.pages, context };
        match (self.file_id, self.file_path) {
            (Some(_), Some(_)) => bail!("Give `file_id` or `file_path`, not both."),
            (Some(id), None) => drop(attaching.document(id).await?),
            (None, Some(path)) => attaching.file(path).await?,
            (None, None) => {}
        }
        let deliver = move |notes: &Notes, run: &Run| {
            let mut pad = Pad::load(notes, &self.scratchpad_id)?;
            if let Some(task) = pad.task(&self.task_id) {
                append(&mut task.scratchpad, run.result.as_deref().unwrap_or_default());
                append(&mut task.comments, &format!("{}: {}", run.run_id, run.error.as_deref().unwrap_or("answered")));
            }
            pad.save(notes)
        };
        run::start(project, model, prompt, context, deliver).await
    }
}

/// Get the status and result of a subagent or a summary. It waits up to 25 seconds for one that is in_progress.
#[derive(Deserialize, JsonSchema)]
struct SubagentStatus {
    #[serde(flatten)]
    project: Which,
    /// From the call that started it.
    run_id: String,
}

impl Tool<Context> for SubagentStatus {
    const SPEC: Spec =
        READS.tool("scratchpad_subagent_status", ReadOnly, Callers::WRITERS, about::PROJECT).profiles(NOTES);
    const RETURNS: Returns = ANSWERED;
    const MODEL_USE: ModelUse = ModelUse::Language;

    async fn run(self, context: &Context) -> Outcome {
        run::report(self.project, self.run_id, context).await
    }
}

/// Have another model summarise a document; the summary becomes its description. If `status` is in_progress, follow it
/// with scratchpad_subagent_status.
#[derive(Deserialize, JsonSchema)]
struct SummarizeProjectFile {
    #[serde(flatten)]
    project: Which,
    /// From list_file.
    file_id: String,
}

impl Tool<Context> for SummarizeProjectFile {
    const SPEC: Spec = ASKS
        .tool(
            "summarize_project_file",
            Destructive,
            Callers::WRITERS.and_console(ConsoleUse::Action(&[])),
            about::PROJECT,
        )
        .profiles(NOTES);
    const RETURNS: Returns = ANSWERED;
    const MODEL_USE: ModelUse = ModelUse::Language;

    async fn run(self, context: &Context) -> Outcome {
        let project = self.project.read(context, |notes| Ok(notes.pinned())).await?;
        let model = Model::connect(context).await?;
        let mut prompt = Prompt { text: SUMMARISE.to_owned(), ..Prompt::default() };
        let attaching =
            Attaching { prompt: &mut prompt, model: &model, project: project.clone(), pages: None, context };
        let id = attaching.document(self.file_id).await?;
        let deliver = move |notes: &Notes, run: &Run| {
            let mut document = Document::find(notes, &id)?;
            let summary = run.result.clone().map(|summary| cut_middle(summary, MAX_DESCRIPTION_CHARS));
            document.description = summary.or(document.description);
            document.update(notes)
        };
        run::start(project, model, prompt, context, deliver).await
    }
}
