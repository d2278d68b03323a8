//! Choosing the folder at which relative paths start, and the tools that tell of a project from several families.

mod context;
mod list;
mod metadata;

use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::projects::{Project, checked_name};
pub(crate) use context::ProjectContext;

pub(crate) fn register(tools: &mut Toolbox<Context>) {
    tools.add::<OpenProject>().add::<SwitchProject>().add::<CloseProject>().add::<Pwd>();
    tools.add::<list::ListProjects>().alias::<list::ListProjects>("list_repositories", &[Reviewed]);
    tools.add::<metadata::GetProjectMetadata>();
    tools.add::<list::ViewProjects>();
}

// Choosing a project changes no file, so reading is all the right that it takes.

/// Make an existing folder the project, where relative paths and commands start from now on.
#[derive(Deserialize, JsonSchema)]
struct OpenProject {
    /// The folder: absolute, or relative to the workspace's root.
    path: String,
    /// What to call it. Default: the folder's name.
    name: Option<String>,
}

impl Tool<Context> for OpenProject {
    const SPEC: Spec =
        READS.tool("open_project", Ensures, Callers::READERS, about::PATH).profiles(&[Chatgpt, Minimal, Reviewed]);
    const IS_EVERYDAY: bool = true;
    const RETURNS: Returns = Returns::TEXT;

    async fn run(self, context: &Context) -> Outcome {
        let folder = find_folder(context, &self.path)?;
        let known = || context.projects().opened().into_iter().find(|project| project.path == folder.path());
        let own_name =
            || folder.path().file_name().unwrap_or("/".as_ref()).to_string_lossy().replace(char::is_control, " ");
        let name = self.name.or_else(|| Some(known()?.name)).unwrap_or_else(own_name);
        let name = checked_name(&name)?.to_owned();
        let report = format!("Opened `{name}`. Relative paths now start at {}.", folder.path().display());
        context.projects().open(&folder, name).await;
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
    context.projects().opened().into_iter().find(|project| project.name == name.trim())
}

/// Go to a project that list_projects shows. Relative paths and commands start there from now on.
#[derive(Deserialize, JsonSchema)]
struct SwitchProject {
    /// The project's name.
    name: String,
}

impl Tool<Context> for SwitchProject {
    const SPEC: Spec = READS.tool("switch_project", Ensures, Callers::READERS, &[]);
    const RETURNS: Returns = Returns::TEXT;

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

impl Tool<Context> for CloseProject {
    const SPEC: Spec = READS.tool("close_project", Ensures, Callers::READERS, &[]);
    const RETURNS: Returns = Returns::TEXT;

    async fn run(self, context: &Context) -> Outcome {
        let project = opened(context, &self.name).ok_or_else(|| {
            failure!("You have not opened a project called `{}`. list_projects shows their names.", self.name)
        })?;
        let next = if project.path == context.project_path() { context.at_root() } else { context.clone() };
        let report = format!("Closed `{}`. Relative paths start at {}.", project.name, next.project_path().display());
        context.projects().close(project).await;
        Ok(Output::Text(report))
    }
}

/// Show the open project's folder, where relative paths and commands start.
#[derive(Deserialize, JsonSchema)]
struct Pwd {}

impl Tool<Context> for Pwd {
    const SPEC: Spec = READS.tool("pwd", ReadOnly, Callers::READERS, &[]);
    const RETURNS: Returns = Returns::TEXT;

    async fn run(self, context: &Context) -> Outcome {
        Ok(Output::Text(context.resolve_folder(None)?.path().display().to_string()))
    }
}
