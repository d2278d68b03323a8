//! Which repositories may run which scripts. It is read from the agent's own environment, which no tool can change.

use std::ops::RangeInclusive;

use agentws_sandbox_core::named;
use agentws_sandbox_core::prelude::*;

pub(super) const VARIABLE: &str = "REPOSITORIES_CONFIG";
const MAX_SCRIPTS: usize = 20;
const TIMEOUT_MS: RangeInclusive<u64> = 1000..=300_000;
const OUTPUT_BYTES: RangeInclusive<usize> = 1024..=65_536;

#[derive(Deserialize)]
struct Config {
    repositories: Vec<Repository>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Repository {
    pub(super) id: String,
    pub(super) name: Option<String>,
    pub(super) root: String,
    enabled: Option<bool>,
    #[serde(default)]
    pub(super) execution: Execution,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Execution {
    pub(super) enabled: bool,
    pub(super) allowed_scripts: Vec<String>,
    pub(super) timeout_ms: u64,
    pub(super) max_output_bytes: usize,
    pub(super) env_allowlist: Vec<String>,
}

impl Default for Execution {
    fn default() -> Self {
        let timeout_ms = 120_000;
        let max_output_bytes = 32_768;
        Self { enabled: false, allowed_scripts: Vec::new(), timeout_ms, max_output_bytes, env_allowlist: Vec::new() }
    }
}

impl Execution {
    fn problem(&self) -> Option<String> {
        let steers_npm = |name: &&String| {
            let name = name.to_ascii_uppercase();
            ["PATH", "NODE_OPTIONS"].contains(&name.as_str()) || name.starts_with("NPM_CONFIG_")
        };
        if self.allowed_scripts.len() > MAX_SCRIPTS {
            Some(format!("allowedScripts has more than {MAX_SCRIPTS} names"))
        } else if !TIMEOUT_MS.contains(&self.timeout_ms) {
            Some(format!("timeoutMs is not within {TIMEOUT_MS:?}"))
        } else if !OUTPUT_BYTES.contains(&self.max_output_bytes) {
            Some(format!("maxOutputBytes is not within {OUTPUT_BYTES:?}"))
        } else {
            self.env_allowlist.iter().find(steers_npm).map(|name| format!("envAllowlist cannot hold {name}"))
        }
    }
}

pub(super) fn repositories() -> Result<Vec<Repository>, Failure> {
    let text = std::env::var(VARIABLE).unwrap_or_default();
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let invalid = |problem: String| failure!("{VARIABLE} is not valid: {problem}. Tell the administrator.");
    let config: Config = serde_json::from_str(&text).map_err(|error| invalid(error.to_string()))?;
    if let Some((id, problem)) = config.repositories.iter().find_map(|it| Some((&it.id, it.execution.problem()?))) {
        return Err(invalid(format!("in `{id}`, {problem}")));
    }
    Ok(config.repositories.into_iter().filter(|repository| repository.enabled != Some(false)).collect())
}

/// By its id, name or root.
pub(super) fn find(wanted: &str) -> Result<Repository, Failure> {
    let mut all = repositories()?;
    let by_id = all.iter().position(|it| it.id == wanted);
    match by_id.or_else(|| all.iter().position(|it| it.name.as_deref() == Some(wanted) || it.root == wanted)) {
        Some(position) => Ok(all.swap_remove(position)),
        None => Err(named::unknown("repository with checks called", wanted, all.iter().map(|it| &it.id))
            .advise(format!("An administrator lists them in {VARIABLE}."))),
    }
}
