//! The Docker tools: workers, which are labelled containers, and Compose projects.
//!
//! ```text
//! workers ─┬─▶ Engine (its API) ◀── compose ──▶ the Compose program, file snapshots
//!          └─▶ archive (tar, to and from confined paths)
//! ```
//!
//! Whatever can outlast a call is a task of the job registry, so the process tools follow and stop it.

mod archive;
mod client_config;
mod compose;
mod containers;
mod engine;
mod workers;

use agentws_sandbox_core::KeyedLock;
use agentws_sandbox_core::prelude::*;

#[derive(Default)]
pub struct DockerTools {
    deploying: KeyedLock,
}

impl Family for DockerTools {}

/// Adds every tool, in the order in which a model sees them.
pub fn register(tools: &mut Toolbox<Context>) {
    workers::register(tools);
    compose::register(tools);
}

const MANAGES: Needs = Needs::scopes(&[Scope::CommandRun, Scope::DeployRun]);
const READS_FILES: Needs = Needs::scopes(&[Scope::CommandRun, Scope::DeployRun, Scope::WorkspaceRead]);
const WRITES_FILES: Needs =
    Needs::scopes(&[Scope::CommandRun, Scope::DeployRun, Scope::WorkspaceRead, Scope::WorkspaceWrite]);
