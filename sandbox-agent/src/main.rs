//! The `sandbox-agent` binary.

use clap::Parser;

/// The agent that runs in each agentws sandbox.
#[derive(Parser)]
#[command(name = "sandbox-agent", version)]
struct Cli {
    #[command(subcommand)]
    command: agentws_sandbox_agent::Command,
}

fn main() -> std::process::ExitCode {
    agentws_sandbox_agent::run(Cli::parse().command)
}
