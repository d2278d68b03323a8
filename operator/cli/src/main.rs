//! The `agentws` binary: wires the other crates together.

mod admin;
mod gateway;
mod local;
mod operator;
mod options;
mod process;
mod secret;
mod server;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

/// A persistent, isolated computer for ChatGPT, Claude or Codex.
#[derive(Parser)]
#[command(name = "agentws", version)]
enum Command {
    /// Serve one workspace on this machine, with no cluster.
    Local(local::Options),
    /// Keep secrets of your own in the workspace of `agentws local`.
    Secret(secret::Options),
    /// Serve MCP for a cluster's workspaces. The Helm chart runs this.
    Gateway(gateway::Options),
    /// Reconcile a cluster's workspaces. The Helm chart runs this.
    Operator(operator::Options),
    /// Print the reference of a profile's tools, in Markdown.
    Tools(options::ToolSelection),
    /// The sandbox agent, which `local` starts.
    #[command(subcommand, hide = true)]
    Agent(agentws_sandbox_agent::Command),
}

fn main() -> ExitCode {
    let ended = match Command::parse() {
        Command::Local(options) => process::run(options.log.format, local::run(options)),
        Command::Secret(options) => secret::run(options),
        Command::Gateway(options) => process::run(options.log.format, gateway::run(options)),
        Command::Operator(options) => process::run(options.log.format, operator::run(options)),
        Command::Tools(selection) => selection.catalogue().map(|catalogue| {
            // A reader that stops early, such as `head`, is no error.
            std::io::stdout().write_all(agentws_gateway::tool_reference(&catalogue).as_bytes()).ok();
        }),
        Command::Agent(command) => return agentws_sandbox_agent::run(command),
    };
    ended.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
