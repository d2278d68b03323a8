//! The agent that runs in each sandbox.

mod cli;

pub use cli::{Command, Serve};

/// Every tool that this agent can run.
pub fn catalogue() -> Vec<agentws_proto::tool::Definition> {
    Vec::new()
}

/// Runs the agent. Call it before any thread or runtime exists.
pub fn run(command: Command) -> std::process::ExitCode {
    eprintln!("sandbox-agent cannot yet run {command:?}");
    std::process::ExitCode::FAILURE
}
