//! `list_projects`.

use agentws_proto::tool::Profile::{Chatgpt, Notes};
use agentws_proto::tool::{Callers, ConsoleUse, Effect, Failure, Outcome, Output, Pace, Reach, Spec, Tool};
use agentws_sandbox_core::Context;
use agentws_sandbox_core::paths::{Folder, Kind};
use agentws_sandbox_core::projects::Project;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

const MAX_LISTED: usize = 300;

/// List the projects: those you have opened, then the other folders in the workspace's root.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ListProjects {}

impl Tool for ListProjects {
    type Context = Context;
    const SPEC: Spec = Spec {
        reach: Reach::ListProjects,
        ..super::spec("list_projects", Effect::ReadOnly, &[Chatgpt, Notes], Callers::EVERYONE, &[])
    };

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(|context| list(context).map(Output::Text)).await
    }
}

fn all(context: &Context) -> Result<Vec<Project>, Failure> {
    let root = context.at_root().resolve_folder(None)?;
    let found = Folder::new(root.clone()).entries().map_err(|error| root.failure("list", &error))?;
    let folders = found.entries.into_iter().filter(|entry| entry.kind == Kind::Folder && !entry.ignored);
    let mut projects = context.opened_projects();
    projects.retain(|project| {
        root.join(&project.path).and_then(|place| place.stat().map_err(|error| place.failure("open", &error))).is_ok()
    });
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

impl Tool for ViewProjects {
    type Context = Context;
    const SPEC: Spec = super::spec(
        "view_projects",
        Effect::ReadOnly,
        &[],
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
