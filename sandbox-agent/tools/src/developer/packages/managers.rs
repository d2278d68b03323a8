//! Each package manager's commands, as scripts that take the packages as their arguments.

use agentws_sandbox_core::prelude::*;

use super::apt;
use crate::developer::project::survey::exists;

/// Debian's Python refuses even a user's own folder without this. Older pips ignore the variable, but not the option.
const USER_PIP: &str = "PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip";
pub(super) const MAKE_VENV: &str = "{ test -x .venv/bin/pip || python3 -m venv .venv; }";
const LOAD_SDKMAN: &str = r#"sdkman_auto_answer=true; . "${SDKMAN_DIR:-$HOME/.sdkman}/bin/sdkman-init.sh" ||
    { echo 'SDKMAN is not installed. Install it in ~/.sdkman, as its own instructions say.' >&2; exit 127; }"#;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Manager {
    Apt,
    Pip,
    Uv,
    Pipx,
    Npm,
    Pnpm,
    Yarn,
    Cargo,
    Go,
    Gem,
    Composer,
    Sdkman,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    User,
    Project,
    /// Among the project's dependencies for development only.
    Development,
}

impl Manager {
    /// Fails, saying how to get it, unless its program is there.
    pub(super) fn require(self, context: &Context) -> Result<(), Failure> {
        const WITH_PIP: &str = "Install it with the manager pip";
        const WITH_NPM: &str = "Install it with the manager npm";
        const IN_FULL: &str = "The full image has it. Or unpack its release into ~/.local";
        const IN_OTHER: &str = "Ask an administrator for an image that has it, or unpack a release into ~/.local";
        let (program, advice) = match self {
            Self::Apt => return apt::require(context),
            Self::Pip => ("python3", IN_OTHER),
            Self::Uv => ("uv", WITH_PIP),
            Self::Pipx => ("pipx", WITH_PIP),
            Self::Npm => ("npm", IN_OTHER),
            Self::Pnpm => ("pnpm", WITH_NPM),
            Self::Yarn => ("yarn", WITH_NPM),
            Self::Cargo => ("cargo", IN_FULL),
            Self::Go => ("go", IN_FULL),
            Self::Gem => ("gem", IN_OTHER),
            Self::Composer => ("composer", IN_OTHER),
            Self::Sdkman => ("bash", IN_OTHER),
        };
        let missing = || failure!("`{program}` is not in this workspace, so nothing was run. {advice}.");
        context.environment().has_program(program).then_some(()).ok_or_else(missing)
    }

    pub(super) fn install(self, owner: Owner, folder: &Place) -> Result<String, Failure> {
        let development = if owner == Owner::Development { " -D" } else { "" };
        Ok(match (self, owner) {
            (Self::Apt, _) => apt::install(),
            (Self::Pip, Owner::User) => format!(r#"{USER_PIP} install --user "$@""#),
            (Self::Pip, _) => format!(r#"{MAKE_VENV} && .venv/bin/python -m pip install "$@""#),
            (Self::Uv, Owner::User) => each(r#"uv tool install "$package""#),
            (Self::Uv, _) if exists(folder, "pyproject.toml") => r#"uv add "$@""#.into(),
            (Self::Uv, _) => r#"{ test -d .venv || uv venv; } && uv pip install "$@""#.into(),
            (Self::Pipx, Owner::User) => each(r#"pipx install "$package""#),
            (Self::Npm, Owner::User) => r#"npm install --global --prefix "$HOME/.local" "$@""#.into(),
            (Self::Npm, _) => format!(r#"npm install{development} "$@""#),
            (Self::Pnpm, Owner::User) => r#"pnpm add --global --config.global-bin-dir="$HOME/.local/bin" "$@""#.into(),
            (Self::Pnpm, _) => format!(r#"pnpm add{development} "$@""#),
            (Self::Yarn, Owner::User) => r#"yarn global add --prefix "$HOME/.local" "$@""#.into(),
            (Self::Yarn, _) => format!(r#"yarn add{development} "$@""#),
            (Self::Cargo, Owner::User) => r#"cargo install --root "$HOME/.local" "$@""#.into(),
            (Self::Cargo, _) => r#"cargo add "$@""#.into(),
            (Self::Go, Owner::User) => each(
                r#"case $package in *@* | .* | /*) ;; *) package=$package@latest ;; esac
                GOBIN="$HOME/.local/bin" go install "$package""#,
            ),
            (Self::Go, _) => r#"go get "$@""#.into(),
            (Self::Gem, Owner::User) => r#"gem install --user-install --bindir "$HOME/.local/bin" "$@""#.into(),
            (Self::Gem, _) => r#"bundle add "$@""#.into(),
            (Self::Composer, Owner::User) => {
                r#"COMPOSER_BIN_DIR="$HOME/.local/bin" composer global require -n "$@""#.into()
            }
            (Self::Composer, _) => r#"composer require -n "$@""#.into(),
            (Self::Sdkman, Owner::User) => sdkman(
                r#"sdk install "$name" ${version:+"$version"} && mkdir -p "$HOME/.local/bin" &&
                ln -sf "$SDKMAN_CANDIDATES_DIR/$name/current/bin/"* "$HOME/.local/bin/""#,
            ),
            (Self::Pipx | Self::Sdkman, _) => return Err(only_for_user()),
        })
    }

    pub(super) fn remove(self, owner: Owner, folder: &Place) -> Result<String, Failure> {
        Ok(match (self, owner) {
            (Self::Apt, _) => apt::remove(),
            (Self::Pip, Owner::User) => format!(r#"{USER_PIP} uninstall --yes "$@""#),
            (Self::Pip, _) => r#".venv/bin/python -m pip uninstall --yes "$@""#.into(),
            (Self::Uv, Owner::User) => r#"uv tool uninstall "$@""#.into(),
            (Self::Uv, _) if exists(folder, "pyproject.toml") => r#"uv remove "$@""#.into(),
            (Self::Uv, _) => r#"uv pip uninstall "$@""#.into(),
            (Self::Pipx, Owner::User) => each(r#"pipx uninstall "$package""#),
            (Self::Npm, Owner::User) => r#"npm uninstall --global --prefix "$HOME/.local" "$@""#.into(),
            (Self::Npm, _) => r#"npm uninstall "$@""#.into(),
            (Self::Pnpm, Owner::User) => {
                r#"pnpm remove --global --config.global-bin-dir="$HOME/.local/bin" "$@""#.into()
            }
            (Self::Pnpm, _) => r#"pnpm remove "$@""#.into(),
            (Self::Yarn, Owner::User) => r#"yarn global remove --prefix "$HOME/.local" "$@""#.into(),
            (Self::Yarn, _) => r#"yarn remove "$@""#.into(),
            (Self::Cargo, Owner::User) => r#"cargo uninstall --root "$HOME/.local" "$@""#.into(),
            (Self::Cargo, _) => r#"cargo remove "$@""#.into(),
            (Self::Go, Owner::User) => {
                bail!("Go cannot uninstall a program. Delete its file in ~/.local/bin.");
            }
            (Self::Go, _) => each(r#"go get "${package%@*}@none""#),
            (Self::Gem, Owner::User) => r#"gem uninstall --user-install --bindir "$HOME/.local/bin" -ax "$@""#.into(),
            (Self::Gem, _) => r#"bundle remove "$@""#.into(),
            (Self::Composer, Owner::User) => {
                r#"COMPOSER_BIN_DIR="$HOME/.local/bin" composer global remove -n "$@""#.into()
            }
            (Self::Composer, _) => r#"composer remove -n "$@""#.into(),
            (Self::Sdkman, Owner::User) => sdkman(r#"sdk uninstall --force "$name" "$version""#),
            (Self::Pipx | Self::Sdkman, _) => return Err(only_for_user()),
        })
    }
}

/// For a manager that takes one package at a time.
fn each(step: &str) -> String {
    format!("for package; do {step} || exit; done")
}

/// A package is `name` or `name@version`.
fn sdkman(step: &str) -> String {
    let split = r#"name=${package%%@*}; version=${package#"$name"}; version=${version#@}"#;
    format!("{LOAD_SDKMAN}\n{}", each(&format!("{split}; {step}")))
}

fn only_for_user() -> Failure {
    Failure::new("This manager has no packages of a project's own. Leave out `global_install`.")
}
