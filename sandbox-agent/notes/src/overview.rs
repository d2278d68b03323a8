//! What the notes add to two tools of another family, and what those give to the guest of one project.

use agentws_proto::tool::{Arguments, Outcome, Output, Toolbox, cut_middle};
use agentws_sandbox_core::Context;
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::project::{Notes, Which, path_of};
use crate::store::{self, Mode, Result};
use crate::tasks::{self, Board};
use crate::{agents_md, memory, one_line};

const MAX_GUIDE_BYTES: usize = 24_000;
const MAX_LINE_CHARS: usize = 600;

/// Runs any tool. `project_context` and `list_projects` also tell of the notes.
pub async fn run(tools: &Toolbox<Context>, name: &str, arguments: Arguments, context: &Context) -> Outcome {
    match name {
        "project_context" => project_context(tools, name, arguments, context).await,
        "list_projects" => list_projects(tools, name, arguments, context).await,
        _ => tools.run(name, arguments, context).await,
    }
}

async fn project_context(tools: &Toolbox<Context>, name: &str, mut arguments: Arguments, context: &Context) -> Outcome {
    let which = Which { project_id: arguments.get("cwd").and_then(Value::as_str).map(str::to_owned) };
    if context.is_project_guest() {
        let describe = |notes: &Notes| {
            let guide = agents_md::read(notes).ok().flatten().map(|guide| notes.context.conceal(guide));
            let mut record = summary(notes)?;
            record["agents_md"] = guide.map(|guide| cut_middle(guide, MAX_GUIDE_BYTES)).into();
            Ok(record)
        };
        return Output::record(which.read(context, describe).await?);
    }
    if which.project_id.is_some()
        && context.resolve_folder(which.project_id.as_deref()).is_err()
        && let Ok(path) = which.read(context, |notes| Ok(path_of(&notes.project.folder))).await
    {
        arguments.insert("cwd".to_owned(), path.into());
    }
    let mut output = tools.run(name, arguments, context).await?;
    if let Output::Record(fields) = &mut output {
        let which = Which { project_id: fields.get("path").and_then(Value::as_str).map(str::to_owned) };
        // Notes that cannot be read must not keep a chat from starting.
        let added =
            which.read(context, summary).await.unwrap_or_else(|failure| json!({"notes_error": failure.to_string()}));
        if added["project_id"].is_string() {
            fields.shift_remove("note");
        }
        fields.extend(added.as_object().cloned().unwrap_or_default());
    }
    Ok(output)
}

fn summary(notes: &Notes) -> Result<Value> {
    let (open_tasks, omitted) = tasks::open_outline(&Board::load(notes)?);
    Ok(json!({
        "project": notes.project.name,
        "project_id": notes.project.id,
        "last_checkpoint": memory::last_checkpoint(notes)?,
        "open_tasks": open_tasks,
        "open_tasks_omitted": omitted,
        "memory_keys": notes.keys(memory::KIND)?,
    }))
}

async fn list_projects(tools: &Toolbox<Context>, name: &str, arguments: Arguments, context: &Context) -> Outcome {
    if context.is_project_guest() {
        let project = &context.caller().project;
        return Ok(Output::Text(format!(
            "{project}: shared with you\n[workspace_list shows all that is shared with you.]"
        )));
    }
    let mut output = tools.run(name, arguments, context).await?;
    // A guest who may only read the workspace's files has no right to its notes.
    let may_see = context.caller().path_policy() != agentws_proto::v1::PathPolicy::Projects;
    if let Output::Text(text) = &mut output
        && may_see
        && store::exists(context)
    {
        let lines =
            store::transact(context, Mode::Read, with_notes).await.unwrap_or_else(|failure| failure.to_string());
        if !lines.is_empty() {
            *text += &format!("\nWith notes:\n{lines}");
        }
    }
    Ok(output)
}

fn with_notes(db: &Connection, context: &Context) -> Result<String> {
    let mut query = db.prepare("SELECT id, name, path FROM projects ORDER BY name")?;
    let mut lines = String::new();
    for row in query.query_map([], |row| <(String, String, String)>::try_from(row))? {
        let (id, name, path) = row?;
        if let Ok(folder) = context.resolve(&path) {
            let gone = if folder.stat().is_ok() { "" } else { "; its folder is gone" };
            lines += &(one_line(&format!("{name}: {path} (project_id {id}{gone})"), MAX_LINE_CHARS) + "\n");
        }
    }
    Ok(lines)
}
