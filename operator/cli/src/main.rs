//! The `agentws` binary: wires the other crates together.

mod admin;
mod doctor;
mod gateway;
mod local;
mod operator;
mod options;
mod output;
mod probes;
mod process;
mod remote;
mod secret;
mod server;
mod traces;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// A persistent, isolated computer for ChatGPT, Claude or Codex.
#[derive(Parser)]
#[command(name = "agentws", version)]
enum Command {
    /// Serve one workspace on this machine, with no cluster.
    Local(local::Options),
    /// Sign in to an install, for the commands below.
    Login(remote::login::Options),
    /// End that sign-in.
    Logout,
    /// List the workspaces that you can use.
    List(remote::workspaces::List),
    /// Wake a workspace, and show its state, disk and problems.
    Status(remote::workspaces::Status),
    /// Open a shell in a workspace.
    Shell(remote::exec::Shell),
    /// Run a command in a workspace, and exit with its code.
    Exec(remote::exec::Exec),
    /// Copy files and folders to or from a workspace.
    Cp(remote::copy::Options),
    /// Reach a workspace's ports on this machine's localhost.
    Forward(remote::forward::Options),
    /// Take a snapshot of a workspace, or list those it has.
    Snapshot(remote::workspaces::Snapshot),
    /// Put a workspace back as it was in a snapshot.
    Restore(remote::workspaces::Restore),
    /// Call a tool, as a model would.
    Call(remote::tools::Call),
    /// Manage your API keys, for scripts.
    #[command(subcommand)]
    Key(remote::keys::Action),
    /// Let others use a workspace of yours.
    Share(remote::shares::Options),
    /// Keep secrets of your own in your workspace.
    Secret(secret::Options),
    /// Follow an install's discovery chain as an MCP client would, and say what is wrong.
    Doctor(doctor::Options),
    /// Offboard people and look after their volumes, with your kubeconfig.
    Admin(admin::Options),
    /// Serve MCP for a cluster's workspaces. The Helm chart runs this.
    Gateway(gateway::Options),
    /// Reconcile a cluster's workspaces. The Helm chart runs this.
    Operator(operator::Options),
    /// List the install's tools. With --profile, or when signed out, print a profile's reference in Markdown.
    Tools(remote::tools::Tools),
    /// Print a shell's completion script.
    Completions {
        /// The shell.
        shell: clap_complete::Shell,
    },
    /// The sandbox agent, which `local` starts.
    #[command(subcommand, hide = true)]
    Agent(agentws_sandbox_agent::Command),
}

fn main() -> ExitCode {
    let ended = match Command::parse() {
        Command::Local(options) => process::run("agentws-local", options.log.format, local::run(options)),
        Command::Login(options) => process::run_quietly(remote::login::run(options)),
        Command::Logout => process::run_quietly(remote::logout()),
        Command::Key(action) => process::run_quietly(remote::keys::run(action)),
        Command::Share(options) => process::run_quietly(remote::shares::run(options)),
        Command::Secret(options) => process::run_quietly(secret::run(options)),
        Command::Doctor(options) => process::run_quietly(doctor::run(options)),
        Command::Admin(options) => process::run_quietly(admin::run(options)),
        Command::Gateway(options) => process::run("agentws-gateway", options.log.format, gateway::run(options)),
        Command::Operator(options) => process::run("agentws-operator", options.log.format, operator::run(options)),
        Command::List(options) => process::run_quietly(remote::workspaces::list(options)),
        Command::Status(options) => process::run_quietly(remote::workspaces::status(options)),
        Command::Snapshot(options) => process::run_quietly(remote::workspaces::snapshot(options)),
        Command::Restore(options) => process::run_quietly(remote::workspaces::restore(options)),
        Command::Cp(options) => process::run_quietly(remote::copy::run(options)),
        Command::Forward(options) => process::run_quietly(remote::forward::run(options)),
        Command::Tools(options) => process::run_quietly(remote::tools::list(options)),
        Command::Shell(options) => return exit(process::run_quietly(remote::exec::shell(options))),
        Command::Exec(options) => return exit(process::run_quietly(remote::exec::exec(options))),
        Command::Call(options) => return exit(process::run_quietly(remote::tools::call(options))),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "agentws", &mut script);
            output::print(&String::from_utf8_lossy(&script));
            Ok(())
        }
        Command::Agent(command) => return agentws_sandbox_agent::run(command),
    };
    exit(ended.map(|()| ExitCode::SUCCESS))
}

fn exit(ended: anyhow::Result<ExitCode>) -> ExitCode {
    ended.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
