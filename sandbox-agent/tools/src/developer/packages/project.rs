//! Installing what a project declares, at the versions that it has locked.

use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::process::report::RAN;

use super::install;
use super::install::INSTALLS;
use super::managers::{MAKE_VENV, Manager};
use crate::developer::project::survey::{exists, node_program};

const EDITABLE: &str = ".venv/bin/python -m pip install --editable .";

/// For each language, the first line whose file is there and whose manager is wanted applies.
const RECIPES: &[&[(Manager, &str, &str)]] = &[
    &[
        (Manager::Pnpm, "pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
        (Manager::Pnpm, "package.json", "pnpm install"),
        (Manager::Yarn, "yarn.lock", "yarn install --frozen-lockfile"),
        (Manager::Yarn, "package.json", "yarn install"),
        (Manager::Npm, "package-lock.json", "npm ci"),
        (Manager::Npm, "npm-shrinkwrap.json", "npm ci"),
        (Manager::Npm, "package.json", "npm install"),
    ],
    &[
        (Manager::Uv, "uv.lock", "uv sync --locked"),
        (Manager::Pip, "poetry.lock", ". .venv/bin/activate && poetry install"),
        (Manager::Pip, "requirements.txt", ".venv/bin/python -m pip install --requirement requirements.txt"),
        (Manager::Pip, "pyproject.toml", EDITABLE),
        (Manager::Pip, "setup.py", EDITABLE),
        (Manager::Uv, "pyproject.toml", "uv sync"),
        (Manager::Uv, "requirements.txt", "{ test -d .venv || uv venv; } && uv pip install -r requirements.txt"),
    ],
    &[(Manager::Cargo, "Cargo.lock", "cargo fetch --locked"), (Manager::Cargo, "Cargo.toml", "cargo fetch")],
    &[(Manager::Go, "go.mod", "go mod download")],
    &[(Manager::Gem, "Gemfile.lock", "BUNDLE_FROZEN=true bundle install"), (Manager::Gem, "Gemfile", "bundle install")],
    &[(Manager::Composer, "composer.json", "composer install -n")],
];

pub(super) fn node_manager(folder: &Place, context: &Context) -> Manager {
    match node_program(folder, context) {
        "pnpm" => Manager::Pnpm,
        "yarn" => Manager::Yarn,
        _ => Manager::Npm,
    }
}

/// The script for one manager, or for every language that the project has.
pub(super) fn script(chosen: Option<Manager>, folder: &Place, context: &Context) -> Result<String, Failure> {
    let node = node_manager(folder, context);
    let is_wanted = |manager: Manager| match chosen {
        Some(chosen) => manager == chosen,
        None => manager == node || !matches!(manager, Manager::Npm | Manager::Pnpm | Manager::Yarn),
    };
    let mut steps = Vec::new();
    for recipes in RECIPES {
        let found = recipes.iter().find(|(manager, file, _)| is_wanted(*manager) && exists(folder, file));
        if let Some((manager, _, command)) = found {
            manager.require(context)?;
            steps.extend((*manager == Manager::Pip).then_some(MAKE_VENV).into_iter().chain([*command]));
        }
    }
    if steps.is_empty() {
        bail!(
            "`{}` has no list of dependencies for that, such as package.json or requirements.txt. Pass the project's \
             folder as `cwd`, or name packages.",
            folder.path().display()
        );
    }
    Ok(steps.join(" && "))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Choice {
    Npm,
    Pnpm,
    Yarn,
    Pip,
    Uv,
    Editable,
}

/// Install the project's dependencies as its lock files have them, for Node.js, Python (into `.venv`), Rust, Go, Ruby
/// and PHP.
#[derive(Deserialize, JsonSchema)]
pub(super) struct InstallProjectDependencies {
    /// Use only this one; `editable` is `pip install -e .`. Default: each that the project has.
    package_manager: Option<Choice>,
    /// Default: the project.
    cwd: Option<String>,
}

impl Tool<Context> for InstallProjectDependencies {
    const SPEC: Spec = INSTALLS.tool("install_project_dependencies", Overwrites, Callers::WRITERS, &[]);
    const RETURNS: Returns = RAN;

    async fn run(self, context: &Context) -> Outcome {
        let folder = context.resolve_folder(self.cwd.as_deref())?;
        let with = |manager| script(manager, &folder, context);
        let script = match self.package_manager {
            None => with(None)?,
            Some(Choice::Npm) => with(Some(Manager::Npm))?,
            Some(Choice::Pnpm) => with(Some(Manager::Pnpm))?,
            Some(Choice::Yarn) => with(Some(Manager::Yarn))?,
            Some(Choice::Pip) => with(Some(Manager::Pip))?,
            Some(Choice::Uv) => with(Some(Manager::Uv))?,
            Some(Choice::Editable) => format!("{MAKE_VENV} && {EDITABLE}"),
        };
        install::run(&script, &[], &folder, context).await
    }
}
