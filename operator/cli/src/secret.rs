//! `agentws secret`.

use std::path::PathBuf;

use agentws_sandbox_agent::SecretAction;
use anyhow::Result;

use crate::local::Folders;

#[derive(clap::Args)]
pub struct Options {
    /// The state folder of `agentws local`. [default: agentws/state in your data directory]
    #[arg(long, value_name = "DIR", env = "AGENTWS_STATE_DIR", global = true)]
    state_dir: Option<PathBuf>,
    #[command(subcommand)]
    action: SecretAction,
}

pub fn run(options: Options) -> Result<()> {
    Ok(options.action.run(&Folders::prepare_state(options.state_dir)?)?)
}
