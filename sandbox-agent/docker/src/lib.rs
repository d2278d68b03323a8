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

use std::sync::Arc;
use std::time::Duration;

use agentws_proto::tool::{Callers, Effect, Failure, Reach, Scope, Spec, Subject, Toolbox};
use agentws_sandbox_core::Context;
use agentws_sandbox_core::process::report::Report;
use agentws_sandbox_core::process::{Job, Task};

/// Adds every tool, in the order in which a model sees them.
pub fn register(tools: &mut Toolbox<Context>) {
    workers::register(tools);
    compose::register(tools);
}

const MANAGE: &[Scope] = &[Scope::CommandRun, Scope::DeployRun];
const READ_FILES: &[Scope] = &[Scope::CommandRun, Scope::DeployRun, Scope::WorkspaceRead];
const WRITE_FILES: &[Scope] = &[Scope::CommandRun, Scope::DeployRun, Scope::WorkspaceRead, Scope::WorkspaceWrite];

/// A tool that runs nothing of the caller's.
const fn manages(
    name: &'static str,
    scopes: &'static [Scope],
    effect: Effect,
    callers: Callers,
    subject: &'static [Subject],
) -> Spec {
    Spec {
        name,
        scopes,
        effect,
        open_world: false,
        starts_programs: false,
        profiles: &[],
        callers,
        reach: Reach::Itself,
        subject,
    }
}

const fn runs(name: &'static str, scopes: &'static [Scope], callers: Callers, subject: &'static [Subject]) -> Spec {
    Spec { open_world: true, starts_programs: true, ..manages(name, scopes, Effect::Destructive, callers, subject) }
}

fn task(label: String, timeout_seconds: Option<u64>, context: &Context) -> Result<Task, Failure> {
    let timeout = context.limits().command_timeout(timeout_seconds);
    Ok(Task { label, folder: context.resolve_folder(None)?, timeout, takes_input: false })
}

/// Waits for a task, and reports it as run_command would. One that the engine refused is a failure.
async fn follow(job: Arc<Job>, patience: Option<Duration>, context: &Context) -> Result<Report, Failure> {
    let report = Report::await_end(&job, patience, context).await;
    match job.inspect(|state| state.failure.clone()).filter(|_| !report.running) {
        Some(failure) => Err(Failure::new(format!("{}{failure}", report.output()))),
        None => Ok(report),
    }
}
