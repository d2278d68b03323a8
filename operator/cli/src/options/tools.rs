//! Which tools are published, and their limits.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentws_backend::Workspaces;
use agentws_gateway::{Catalogue, Gateway, Limits, Selection};
use agentws_proto::models::{ModelUse, Models};
use agentws_proto::tool::Profile;
use agentws_runtime::{read_text, tidy_list};
use anyhow::{Result, ensure};

use super::models::ModelOptions;

/// Below this, not even an error message would be whole.
const MIN_OUTPUT_BYTES: usize = 1000;
const MAX_WAIT_SECONDS: u64 = 3600;

#[derive(clap::Args)]
#[command(next_help_heading = "Tools")]
pub struct ToolSelection {
    /// The tools to publish: chatgpt, minimal, full, readonly, reviewed, semantic, notes or exec. [default: chatgpt]
    #[arg(long, env = "MCP_TOOL_PROFILE")]
    profile: Option<Profile>,
    /// Tools to add to the profile.
    #[arg(long, value_name = "NAME", env = "MCP_TOOL_INCLUDE", value_delimiter = ',')]
    tool_include: Vec<String>,
    /// Tools to take out.
    #[arg(long, value_name = "NAME", env = "MCP_TOOL_EXCLUDE", value_delimiter = ',')]
    tool_exclude: Vec<String>,
    /// Refuse to start with more tools than this; 0 for no limit. [default: 100, or none for `full`]
    #[arg(long, value_name = "COUNT", env = "MCP_MAX_EXPOSED_TOOLS")]
    max_exposed_tools: Option<usize>,
    #[command(flatten)]
    models: ModelOptions,
}

impl ToolSelection {
    pub fn is_given(&self) -> bool {
        self.profile.is_some()
            || !(self.tool_include.is_empty() && self.tool_exclude.is_empty())
            || self.max_exposed_tools.is_some()
            || !self.models.load().is_ok_and(|models| models.language.is_none())
    }

    pub fn catalogue(&self, has_cluster: bool) -> Result<Catalogue> {
        let mut selection = Selection {
            profile: self.profile.unwrap_or(Profile::Chatgpt),
            include: tidy_list(&self.tool_include),
            exclude: tidy_list(&self.tool_exclude),
            max_tools: self.max_exposed_tools,
            has_cluster,
        };
        let mut tools = agentws_sandbox_agent::catalogue();
        if self.models.load()?.language.is_none() {
            let unusable = tools.extract_if(.., |tool| tool.model_use() == ModelUse::Language);
            for name in unusable.map(|tool| tool.name()) {
                ensure!(
                    !selection.include.iter().any(|other| other == name),
                    "`{name}` needs a model; set --ai-api-type"
                );
                selection.exclude.retain(|other| other != name);
            }
        }
        Ok(Catalogue::new(tools, &selection)?)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Tools")]
pub struct Tools {
    /// Answer every call within this time. Longer work goes on and returns a handle.
    #[arg(long, value_name = "SECONDS", env = "AGENTWS_MAX_WAIT", default_value_t = 45)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=MAX_WAIT_SECONDS))]
    max_wait: u64,
    /// Cut results to this size; 0 for no limit. [default: 32000 for text, 80000 for records]
    #[arg(long, value_name = "BYTES", env = "MAX_OUTPUT", value_parser = output_limit)]
    max_output: Option<usize>,
    /// Your rules for models, which follow the server's own instructions.
    #[arg(long, value_name = "FILE", env = "AGENTWS_POLICY_FILE")]
    policy_file: Option<PathBuf>,
    #[command(flatten)]
    selection: ToolSelection,
}

fn output_limit(text: &str) -> Result<usize, String> {
    let limit = text.parse().ok().filter(|limit| *limit == 0 || *limit >= MIN_OUTPUT_BYTES);
    limit.ok_or_else(|| format!("give at least {MIN_OUTPUT_BYTES} bytes, or 0 for no limit"))
}

/// A gateway that lacks only its workspaces. Loading it first reports a wrong setting before anything is started.
pub struct LoadedTools {
    catalogue: Catalogue,
    pub limits: Limits,
    policy: Option<String>,
    models: Models,
}

impl Tools {
    pub fn load(&self, has_cluster: bool) -> Result<LoadedTools> {
        Ok(LoadedTools {
            catalogue: self.selection.catalogue(has_cluster)?,
            limits: Limits { max_wait: Duration::from_secs(self.max_wait), max_result_bytes: self.max_output },
            policy: self.policy_file.as_deref().map(read_text).transpose()?,
            models: self.selection.models.load()?,
        })
    }
}

impl LoadedTools {
    pub fn gateway(self, workspaces: Arc<dyn Workspaces>) -> Gateway {
        Gateway::new(self.catalogue, workspaces, self.limits, self.policy.as_deref()).with_models(self.models)
    }
}
