//! `package_install`, `package_remove`, and the variants for one manager.

use agentws_proto::tool::{Callers, Effect, Failure, Outcome, Output, Scope, Spec, Tool};
use agentws_sandbox_core::paths::Place;
use agentws_sandbox_core::{Context, os};
use schemars::JsonSchema;
use serde::Deserialize;

use super::managers::{Manager, Reach};
use super::project;
use crate::developer::programs::{self, Words, command_line, operand};
use crate::developer::{DEFAULT, outward};

pub(super) const INSTALL: &[Scope] =
    &[Scope::AdminInstall, Scope::WorkspaceRead, Scope::WorkspaceWrite, Scope::CommandRun];

/// Runs a manager's script with `packages` as its arguments.
pub(super) async fn run(script: &str, packages: &[String], folder: &Place, context: &Context) -> Outcome {
    let packages = packages.iter().map(|package| operand("packages", package)).collect::<Result<Words, _>>()?;
    let arguments = if packages.is_empty() { String::new() } else { format!("set -- {}; ", command_line(&packages)) };
    let mut report = programs::run(programs::script(arguments + script, folder, context), context).await?;
    let is_denied = |text: &str| ["EACCES", "Permission denied"].iter().any(|sign| text.contains(sign));
    if !os::is_in_pod() && report["exit_code"] != 0 && report["stderr"].as_str().is_some_and(is_denied) {
        report["hint"] = "Commands here may write only to the projects. Install into the project, or have the user \
                          start agentws with `--writable ~/.local`."
            .into();
    }
    Output::record(report)
}

async fn install(manager: Manager, reach: Reach, packages: &[String], cwd: Option<&str>, context: &Context) -> Outcome {
    let folder = context.resolve_folder(cwd)?;
    let script = match (packages, reach) {
        ([], Reach::User) => return Err(Failure::new("`packages` is empty. Name what to install.")),
        ([], _) => project::script(Some(manager), &folder, context)?,
        _ => manager.require(context).and_then(|()| manager.install(reach, &folder))?,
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

impl Tool for PackageInstall {
    type Context = Context;
    const SPEC: Spec = outward("package_install", INSTALL, Effect::Overwrites, DEFAULT, Callers::WRITERS, &[]);

    async fn run(self, context: &Context) -> Outcome {
        let reach = if self.global_install.unwrap_or(!self.packages.is_empty()) { Reach::User } else { Reach::Project };
        install(self.manager, reach, &self.packages, self.cwd.as_deref(), context).await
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

impl Tool for PackageRemove {
    type Context = Context;
    const SPEC: Spec = outward("package_remove", INSTALL, Effect::Overwrites, &[], Callers::WRITERS, &[]);

    async fn run(self, context: &Context) -> Outcome {
        if self.packages.is_empty() {
            return Err(Failure::new("`packages` is empty. Name what to remove."));
        }
        self.manager.require(context)?;
        let folder = context.resolve_folder(self.cwd.as_deref())?;
        let reach = if self.global_install == Some(false) { Reach::Project } else { Reach::User };
        run(&self.manager.remove(reach, &folder)?, &self.packages, &folder, context).await
    }
}

/// Install Debian packages, in a privileged workspace. They are installed again each time that it starts.
#[derive(Deserialize, JsonSchema)]
pub(super) struct InstallAptPackages {
    /// Their names.
    packages: Vec<String>,
}

impl Tool for InstallAptPackages {
    type Context = Context;
    const SPEC: Spec = outward("install_apt_packages", INSTALL, Effect::Overwrites, &[], Callers::WRITERS, &[]);

    async fn run(self, context: &Context) -> Outcome {
        install(Manager::Apt, Reach::User, &self.packages, None, context).await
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

impl Tool for InstallPythonPackages {
    type Context = Context;
    const SPEC: Spec = outward("install_python_packages", INSTALL, Effect::Overwrites, &[], Callers::WRITERS, &[]);

    async fn run(self, context: &Context) -> Outcome {
        let reach = if matches!(self.target, Some(PythonTarget::Project)) { Reach::Project } else { Reach::User };
        install(Manager::Pip, reach, &self.packages, None, context).await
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

impl Tool for InstallNodePackages {
    type Context = Context;
    const SPEC: Spec = outward("install_node_packages", INSTALL, Effect::Overwrites, &[], Callers::WRITERS, &[]);

    async fn run(self, context: &Context) -> Outcome {
        let reach = match (self.global_install, self.dev) {
            (Some(true), _) => Reach::User,
            (_, Some(true)) => Reach::Development,
            _ => Reach::Project,
        };
        let manager = match self.package_manager {
            None if reach != Reach::User => project::node_manager(&context.resolve_folder(None)?, context),
            None | Some(NodeManager::Npm) => Manager::Npm,
            Some(NodeManager::Pnpm) => Manager::Pnpm,
            Some(NodeManager::Yarn) => Manager::Yarn,
        };
        install(manager, reach, &self.packages, None, context).await
    }
}
