//! Choosing the folder at which relative paths start.

mod list;
mod metadata;

use agentws_proto::tool::Profile::{Chatgpt, Minimal, Reviewed};
use agentws_proto::tool::{
    Callers, Effect, Failure, Outcome, Output, Profile, Reach, Scope, Spec, Subject, Tool, Toolbox,
};
use agentws_sandbox_core::Context;
use agentws_sandbox_core::paths::Place;
use agentws_sandbox_core::projects::{Project, checked_name};
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) fn register(tools: &mut Toolbox<Context>) {
    tools.add::<OpenProject>().add::<SwitchProject>().add::<CloseProject>().add::<Pwd>();
    tools.add::<list::ListProjects>().alias::<list::ListProjects>("list_repositories", &[Reviewed]);
    tools.add::<metadata::GetProjectMetadata>();
    tools.add::<list::ViewProjects>();
}

/// Choosing a project changes no file, so reading is all the right that it takes.
const fn spec(
    name: &'static str,
    effect: Effect,
    profiles: &'static [Profile],
    callers: Callers,
    subject: &'static [Subject],
) -> Spec {
    Spec {
        name,
        scopes: &[Scope::WorkspaceRead],
        effect,
        open_world: false,
        starts_programs: false,
        profiles,
        callers,
        reach: Reach::Itself,
        subject,
    }
}

/// Make an existing folder the project, where relative paths and commands start from now on.
#[derive(Deserialize, JsonSchema)]
struct OpenProject {
    /// The folder: absolute, or relative to the workspace's root.
    path: String,
    /// What to call it. Default: the folder's name.
    name: Option<String>,
}

impl Tool for OpenProject {
    type Context = Context;
    const SPEC: Spec = spec(
        "open_project",
        Effect::Ensures,
        &[Chatgpt, Minimal, Reviewed],
        Callers::READERS,
        &[Subject::Path("path")],
    );

    async fn run(self, context: &Context) -> Outcome {
        let folder = find_folder(context, &self.path)?;
        let known = || context.opened_projects().into_iter().find(|project| project.path == folder.path());
        let own_name =
            || folder.path().file_name().unwrap_or("/".as_ref()).to_string_lossy().replace(char::is_control, " ");
        let name = self.name.or_else(|| Some(known()?.name)).unwrap_or_else(own_name);
        let name = checked_name(&name)?.to_owned();
        let report = format!("Opened `{name}`. Relative paths now start at {}.", folder.path().display());
        context.open_project(&folder, name).await?;
        Ok(Output::Text(report))
    }
}

/// Tries a folder of the root, then one of the open project, then the name of a project that was opened.
fn find_folder(context: &Context, path: &str) -> Result<Place, Failure> {
    context.at_root().resolve_folder(Some(path)).or_else(|failure| {
        let by_name = || context.resolve_folder(Some(&opened(context, path)?.path.to_string_lossy())).ok();
        context.resolve_folder(Some(path)).ok().or_else(by_name).ok_or(failure)
    })
}

fn opened(context: &Context, name: &str) -> Option<Project> {
    context.opened_projects().into_iter().find(|project| project.name == name.trim())
}

/// Go to a project that list_projects shows. Relative paths and commands start there from now on.
#[derive(Deserialize, JsonSchema)]
struct SwitchProject {
    /// The project's name.
    name: String,
}

impl Tool for SwitchProject {
    type Context = Context;
    const SPEC: Spec = spec("switch_project", Effect::Ensures, &[], Callers::READERS, &[]);

    async fn run(self, context: &Context) -> Outcome {
        let path = opened(context, &self.name).map_or(self.name, |project| project.path.to_string_lossy().into_owned());
        OpenProject { path, name: None }.run(context).await
    }
}

/// Forget a project that you opened. Its files stay. If it is the open one, relative paths go back to the root.
#[derive(Deserialize, JsonSchema)]
struct CloseProject {
    /// The project's name.
    name: String,
}

impl Tool for CloseProject {
    type Context = Context;
    const SPEC: Spec = spec("close_project", Effect::Ensures, &[], Callers::READERS, &[]);

    async fn run(self, context: &Context) -> Outcome {
        let project = opened(context, &self.name).ok_or_else(|| {
            Failure::new(format!(
                "You have not opened a project called `{}`. list_projects shows their names.",
                self.name
            ))
        })?;
        let next = if project.path == context.project_path() { context.at_root() } else { context.clone() };
        let report = format!("Closed `{}`. Relative paths start at {}.", project.name, next.project_path().display());
        context.close_project(project).await?;
        Ok(Output::Text(report))
    }
}

/// Show the open project's folder, where relative paths and commands start.
#[derive(Deserialize, JsonSchema)]
struct Pwd {}

impl Tool for Pwd {
    type Context = Context;
    const SPEC: Spec = spec("pwd", Effect::ReadOnly, &[], Callers::READERS, &[]);

    async fn run(self, context: &Context) -> Outcome {
        Ok(Output::Text(context.resolve_folder(None)?.path().display().to_string()))
    }
}
