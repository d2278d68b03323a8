//! A developer's tools: git, GitHub, packages, a project's checks, the network and databases.

mod advice;
mod database;
mod git;
mod github;
mod network;
mod packages;
mod programs;
mod project;

use agentws_proto::tool::{Callers, Effect, Profile, Reach, Scope, Spec, Subject, Toolbox};
use agentws_sandbox_core::Context;
pub use packages::restore_system_packages;

const DEFAULT: &[Profile] = &[Profile::Chatgpt];
const SEMANTIC: &[Profile] = &[Profile::Semantic];
/// What a tool needs to run a program in the project.
const RUN: &[Scope] = &[Scope::WorkspaceRead, Scope::CommandRun];
/// The same, for a program whose job is to change the project.
const CHANGE: &[Scope] = &[Scope::WorkspaceRead, Scope::WorkspaceWrite, Scope::CommandRun];

pub(crate) fn register(tools: &mut Toolbox<Context>) {
    project::register(tools);
    git::register(tools);
    github::register(tools);
    packages::register(tools);
    network::register(tools);
    tools.add::<database::DatabaseQuery>();
}

/// A tool whose program stays within the workspace.
const fn local(
    name: &'static str,
    scopes: &'static [Scope],
    effect: Effect,
    profiles: &'static [Profile],
    callers: Callers,
    subject: &'static [Subject],
) -> Spec {
    Spec {
        name,
        scopes,
        effect,
        open_world: false,
        starts_programs: true,
        profiles,
        callers,
        reach: Reach::Itself,
        subject,
    }
}

/// A tool whose program may use the network.
const fn outward(
    name: &'static str,
    scopes: &'static [Scope],
    effect: Effect,
    profiles: &'static [Profile],
    callers: Callers,
    subject: &'static [Subject],
) -> Spec {
    Spec { open_world: true, ..local(name, scopes, effect, profiles, callers, subject) }
}
