//! `list_projects`.

use agentws_proto::v1::PathPolicy;
use agentws_sandbox_core::paths::{Folder, Kind};
use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::projects::Project;
use agentws_sandbox_notes::overview;

const MAX_LISTED: usize = 300;

/// List the projects: those you have opened, then the other folders in the workspace's root.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ListProjects {}

impl Tool<Context> for ListProjects {
    const SPEC: Spec = READS
        .tool("list_projects", ReadOnly, Callers::EVERYONE, &[])
        .profiles(&[Chatgpt, Profile::Notes])
        .reach(Reach::ListProjects);
    const RETURNS: Returns = Returns::TEXT;

    async fn run(self, context: &Context) -> Outcome {
        if context.is_project_guest() {
            let project = &context.caller().project;
            let more = "[workspace_list shows all that is shared with you.]";
            return Ok(Output::Text(format!("{project}: shared with you\n{more}")));
        }
        let mut text = context.blocking(list).await?;
        // A guest who may only read the files has no right to the notes, and the alias is for a profile without them.
        if context.caller().path_policy() != PathPolicy::Projects && context.tool() == Self::SPEC.name {
            let lines = overview::list(context).await.unwrap_or_else(|failure| failure.to_string());
            if !lines.is_empty() {
                text += &format!("\nWith notes:\n{lines}");
            }
        }
        Ok(Output::Text(text))
    }
}

fn all(context: &Context) -> Result<Vec<Project>, Failure> {
    let root = context.at_root().resolve_folder(None)?;
    let found = Folder::new(root.clone()).entries().map_err(|error| root.failure("list", &error))?;
    let folders = found.entries.into_iter().filter(|entry| entry.kind == Kind::Folder && !entry.ignored);
    let mut projects = context.projects().opened();
    projects.retain(|project| root.join(&project.path).is_ok_and(|place| place.stat().is_ok()));
    let others = folders.map(|entry| Project { name: entry.place.to_string(), path: entry.place.path().to_owned() });
    let is_new =
        |other: &Project| !other.name.starts_with('.') && projects.iter().all(|known| known.path != other.path);
    let others: Vec<_> = others.filter(is_new).collect();
    projects.extend(others);
    Ok(projects)
}

fn list(context: &Context) -> Result<String, Failure> {
    let projects = all(context)?;
    let line = |project: &Project| {
        let mark = if project.path == context.project_path() { " (open)" } else { "" };
        format!("{}: {}{mark}\n", project.name, project.path.to_string_lossy().replace(char::is_control, " "))
    };
    let lines: String = projects.iter().take(MAX_LISTED).map(line).collect();
    let count = match projects.len() {
        0 => "There are no projects yet. ".to_owned(),
        count if count > MAX_LISTED => format!("{} more are not shown. ", count - MAX_LISTED),
        _ => String::new(),
    };
    Ok(format!("{lines}[{count}Relative paths start at {}.]", context.project_path().display()))
}

/// The projects, for the console.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ViewProjects {}

impl Tool<Context> for ViewProjects {
    const SPEC: Spec = READS.tool(
        "view_projects",
        ReadOnly,
        Callers::READERS.only_console(ConsoleUse::View(&[Reach::ListProjects, Reach::ListFiles], Pace::Lists)),
        &[],
    );

    async fn run(self, context: &Context) -> Outcome {
        let shown = |project: &Project| json!({"name": project.name, "path": project.path.to_string_lossy()});
        let projects: Vec<_> = context.blocking(all).await?.iter().take(MAX_LISTED).map(shown).collect();
        let root = context.at_root().project_path().to_string_lossy().into_owned();
        Output::record(json!({"projects": projects, "root": root, "open": context.project_path().to_string_lossy()}))
    }
}
