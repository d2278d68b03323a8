//! apt writes outside the volume, so what it installs is noted there and installed again when a pod starts.

use agentws_sandbox_core::os;
use agentws_sandbox_core::prelude::*;

use crate::developer::programs::script;

/// In the home folder: one empty file for each package. The shell keeps it, since an install can outlast its call.
const LIST: &str = ".local/state/agentws-apt-v1";
const APT: &str = "apt-get -o DPkg::Lock::Timeout=600 --yes";

pub(super) fn require(context: &Context) -> Result<(), Failure> {
    if !context.environment().has_program("apt-get") {
        bail!("This workspace's system has no apt. Use a manager such as pip or npm.");
    }
    os::is_root().then_some(()).ok_or_else(|| {
        Failure::new(
            "apt needs root, which only a privileged workspace has, so nothing was run. Without root, use the manager \
             pip or npm, which also carry many programs, such as cmake and ruff; or put a release's program in \
             ~/.local/bin, which is on PATH and is kept. Otherwise ask an administrator for an image with the package.",
        )
    })
}

pub(super) fn install() -> String {
    // A package from a file cannot be fetched again, and a version may be gone by the next start.
    format!(
        r#"{APT} update; {APT} install --no-install-recommends "$@" && mkdir -p "$HOME/{LIST}" &&
        for package; do case $package in .* | /*) ;; *) : >"$HOME/{LIST}/${{package%%[=/]*}}" ;; esac; done"#
    )
}

pub(super) fn remove() -> String {
    format!(r#"for package; do rm -f "$HOME/{LIST}/${{package%%[=/]*}}"; done; {APT} remove "$@""#)
}

/// Starts to install the noted packages, as a process called `apt-restore`, if this is a pod that has root.
pub async fn restore_system_packages(context: &Context) -> Result<(), Failure> {
    let list = std::env::home_dir().unwrap_or_default().join(LIST);
    let entries = std::fs::read_dir(&list).into_iter().flatten();
    if !os::is_in_pod() || !os::is_root() || entries.count() == 0 {
        return Ok(());
    }
    // One package that no longer exists must not cost the others.
    let text = format!(
        r#"cd "$HOME/{LIST}" && set -- * && {{ {APT} update; {APT} install --no-install-recommends -- "$@" ||
        for package; do {APT} install --no-install-recommends -- "$package"; done; }}"#
    );
    let mut launch = script(text, &context.at_root().resolve_folder(None)?, context);
    launch.name = Some("apt-restore".to_owned());
    context.jobs().start(launch).await.map(drop)
}
