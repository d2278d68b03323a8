//! Confining writes with Landlock.
//!
//! The rules bind the agent itself and are inherited, so starting a command costs nothing more.

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum Enforcement {
    Full,
    /// The kernel's Landlock predates the rights to truncate, and perhaps to move between folders.
    Partial,
    None,
}

#[cfg(target_os = "linux")]
pub use linux::confine_writes;

#[cfg(not(target_os = "linux"))]
pub fn confine_writes(_: &[std::path::PathBuf]) -> std::io::Result<Enforcement> {
    Ok(Enforcement::None)
}

#[cfg(target_os = "linux")]
mod linux {
    use std::path::PathBuf;
    use std::{env, fs, io};

    use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules};

    use super::Enforcement;
    use crate::find_program;

    /// Later versions govern device controls and sockets, which are not writes.
    const RIGHTS_OF: ABI = ABI::V3;
    const TEMPORARY: &[&str] = &["/tmp", "/var/tmp", "/dev/shm"];
    const DEVICES: &[&str] =
        &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts"];

    /// What a package manager downloads into. Its settings and installed programs lie beside these, and stay closed.
    struct Cache {
        program: &'static str,
        /// The variable that moves `base` out of the home folder.
        variable: Option<&'static str>,
        base: &'static str,
        folders: &'static [&'static str],
    }

    const CACHES: &[Cache] = &[
        Cache { program: "bun", variable: Some("BUN_INSTALL"), base: ".bun", folders: &["install/cache"] },
        Cache { program: "cargo", variable: Some("CARGO_HOME"), base: ".cargo", folders: &["registry", "git"] },
        Cache { program: "docker", variable: Some("DOCKER_CONFIG"), base: ".docker", folders: &["buildx"] },
        Cache { program: "dotnet", variable: None, base: ".nuget", folders: &["packages"] },
        Cache { program: "go", variable: Some("GOPATH"), base: "go", folders: &["pkg/mod", "pkg/sumdb"] },
        Cache { program: "mvn", variable: None, base: ".m2", folders: &["repository", "wrapper"] },
        Cache { program: "npm", variable: None, base: "", folders: &[".npm"] },
        Cache { program: "pnpm", variable: Some("PNPM_HOME"), base: ".local/share/pnpm", folders: &["store"] },
        Cache { program: "yarn", variable: None, base: ".yarn/berry", folders: &["cache", "index", "metadata"] },
        Cache {
            program: "gradle",
            variable: Some("GRADLE_USER_HOME"),
            base: ".gradle",
            folders: &["caches", "wrapper", "daemon", "native", ".tmp"],
        },
    ];

    /// From now on this thread and all that it starts can write only to `folders`, to temporary and cache folders,
    /// and to harmless devices.
    pub fn confine_writes(folders: &[PathBuf]) -> io::Result<Enforcement> {
        let rights = AccessFs::from_write(RIGHTS_OF);
        let usual = TEMPORARY.iter().map(PathBuf::from).chain([env::temp_dir()]).chain(caches());
        let status = Ruleset::default()
            .handle_access(rights)
            .and_then(Ruleset::create)
            .and_then(|rules| rules.add_rules(path_beneath_rules(usual.chain(folders.iter().cloned()), rights)))
            .and_then(|rules| rules.add_rules(path_beneath_rules(DEVICES, AccessFs::WriteFile | AccessFs::Truncate)))
            .and_then(|rules| rules.restrict_self())
            .map_err(io::Error::other)?;
        Ok(match status.ruleset {
            RulesetStatus::FullyEnforced => Enforcement::Full,
            RulesetStatus::PartiallyEnforced => Enforcement::Partial,
            RulesetStatus::NotEnforced => Enforcement::None,
        })
    }

    /// A rule needs its folder to exist, so those of installed programs are made now.
    fn caches() -> Vec<PathBuf> {
        let Some(home) = env::home_dir() else { return Vec::new() };
        let search_path = env::var_os("PATH").unwrap_or_default();
        let named = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        let mut folders = vec![named("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache"))];
        for cache in CACHES {
            let base = cache.variable.and_then(named).unwrap_or_else(|| home.join(cache.base));
            let own = cache.folders.iter().map(|folder| base.join(folder));
            if own.clone().any(|folder| folder.exists()) || find_program(cache.program, &search_path).is_some() {
                folders.extend(own);
            }
        }
        folders.retain(|folder| fs::create_dir_all(folder).is_ok());
        folders
    }
}
