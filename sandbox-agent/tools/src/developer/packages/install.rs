//! `package_install`, `package_remove`, and the variants for one manager.

use agentws_sandbox_core::os;
use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::report::RAN;

use super::managers::{Manager, Owner};
use super::project;
use crate::developer::programs::{self, Words, command_line, operand};

pub(super) const INSTALLS: Needs =
    Needs::scopes(&[Scope::AdminInstall, Scope::WorkspaceRead, Scope::WorkspaceWrite, Scope::CommandRun])
        .programs()
        .network();

/// Runs a manager's script with `packages` as its arguments.
pub(super) async fn run(script: &str, packages: &[String], folder: &Place, context: &Context) -> Outcome {
    let packages = packages.iter().map(|package| operand("packages", package)).collect::<Result<Words, _>>()?;
    let arguments = if packages.is_empty() { String::new() } else { format!("set -- {}; ", command_line(&packages)) };
    let mut report = programs::run(programs::script(arguments + script, folder, context), context).await?;
    let is_denied = |text: &str| ["EACCES", "Permission denied"].iter().any(|sign| text.contains(sign));
    if !os::is_in_pod() && report.exit_code != Some(0) && is_denied(&report.stderr) {
        let hint = "Commands here may write only to the projects. Install into the project, or have the user start \
                    agentws with `--writable ~/.local`.";
        report.add("hint", hint);
    }
    report.into_outcome(context)
}

async fn install(manager: Manager, owner: Owner, packages: &[String], cwd: Option<&str>, context: &Context) -> Outcome {
    let folder = context.resolve_folder(cwd)?;
    let script = match (packages, owner) {
        ([], Owner::User) => bail!("`packages` is empty. Name what to install."),
        ([], _) => project::script(Some(manager), &folder, context)?,
        _ => manager.require(context).and_then(|()| manager.install(owner, &folder))?,
    };
    run(&script, packages, &folder, context).await
}

/// Install packages for the user, where they stay and are on PATH, or into the project. With no `packages`, install
/// the project's dependencies by its lock file. apt needs a privileged workspace.
#[derive(Deserialize, JsonSchema)]
pub(super) struct PackageInstall {
    /// The package manager.
    manager: Manager,
    /// Names, with versions as the manager spells them.
    #[serde(default)]
    packages: Vec<String>,
    /// Default: true. False adds them to the project; for pip, to its `.venv`.
    #[schemars(extend("x-aliases" = ["global"]))]
    global_install: Option<bool>,
    /// Default: the project.
    cwd: Option<String>,
}

impl Tool<Context> for PackageInstall {
    const SPEC: Spec = INSTALLS.tool("package_install", Overwrites, Callers::WRITERS, &[]).profiles(&[Chatgpt]);
    const RETURNS: Returns = RAN;

    async fn run(self, context: &Context) -> Outcome {
        let owner = if self.global_install.unwrap_or(!self.packages.is_empty()) { Owner::User } else { Owner::Project };
        install(self.manager, owner, &self.packages, self.cwd.as_deref(), context).await
    }
}

/// Remove packages that were installed for the user, or from the project.
#[derive(Deserialize, JsonSchema)]
pub(super) struct PackageRemove {
    /// The package manager.
    manager: Manager,
    /// Their names; for sdkman, `name@version`.
    packages: Vec<String>,
    /// Default: true. False removes them from the project.
    #[schemars(extend("x-aliases" = ["global"]))]
    global_install: Option<bool>,
    /// Default: the project.
    cwd: Option<String>,
}

impl Tool<Context> for PackageRemove {
    const SPEC: Spec = INSTALLS.tool("package_remove", Overwrites, Callers::WRITERS, &[]);
    const RETURNS: Returns = RAN;

    async fn run(self, context: &Context) -> Outcome {
        if self.packages.is_empty() {
            bail!("`packages` is empty. Name what to remove.");
        }
        self.manager.require(context)?;
        let folder = context.resolve_folder(self.cwd.as_deref())?;
        let owner = if self.global_install == Some(false) { Owner::Project } else { Owner::User };
        run(&self.manager.remove(owner, &folder)?, &self.packages, &folder, context).await
    }
}

/// Install Debian packages, in a privileged workspace. They are installed again each time that it starts.
#[derive(Deserialize, JsonSchema)]
pub(super) struct InstallAptPackages {
    /// Their names.
    packages: Vec<String>,
}

impl Tool<Context> for InstallAptPackages {
    const SPEC: Spec = INSTALLS.tool("install_apt_packages", Overwrites, Callers::WRITERS, &[]);
    const RETURNS: Returns = RAN;

    async fn run(self, context: &Context) -> Outcome {
        install(Manager::Apt, Owner::User, &self.packages, None, context).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum PythonTarget {
    Agent,
    Project,
    Runtime,
}

/// Install Python packages with pip.
#[derive(Deserialize, JsonSchema)]
pub(super) struct InstallPythonPackages {
    /// Names, such as `requests>=2`.
    packages: Vec<String>,
    /// `project` is the project's `.venv`. `agent`, the default, and `runtime` are the user's own `python3`.
    target: Option<PythonTarget>,
}

impl Tool<Context> for InstallPythonPackages {
    const SPEC: Spec = INSTALLS.tool("install_python_packages", Overwrites, Callers::WRITERS, &[]);
    const RETURNS: Returns = RAN;

    async fn run(self, context: &Context) -> Outcome {
        let owner = if matches!(self.target, Some(PythonTarget::Project)) { Owner::Project } else { Owner::User };
        install(Manager::Pip, owner, &self.packages, None, context).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum NodeManager {
    Npm,
    Pnpm,
    Yarn,
}

/// Add Node.js packages to the project, or install them for the user.
#[derive(Deserialize, JsonSchema)]
pub(super) struct InstallNodePackages {
    /// Names, such as `react@19`.
    packages: Vec<String>,
    /// Add them to devDependencies.
    dev: Option<bool>,
    /// Default: the one that the project uses, else npm.
    package_manager: Option<NodeManager>,
    /// Install them for the user, on PATH.
    global_install: Option<bool>,
}

impl Tool<Context> for InstallNodePackages {
    const SPEC: Spec = INSTALLS.tool("install_node_packages", Overwrites, Callers::WRITERS, &[]);
    const RETURNS: Returns = RAN;

    async fn run(self, context: &Context) -> Outcome {
        let owner = match (self.global_install, self.dev) {
            (Some(true), _) => Owner::User,
            (_, Some(true)) => Owner::Development,
            _ => Owner::Project,
        };
        let manager = match self.package_manager {
            None if owner != Owner::User => project::node_manager(&context.resolve_folder(None)?, context),
            None | Some(NodeManager::Npm) => Manager::Npm,
            Some(NodeManager::Pnpm) => Manager::Pnpm,
            Some(NodeManager::Yarn) => Manager::Yarn,
        };
        install(manager, owner, &self.packages, None, context).await
    }
}
