//! The light tool families. Each is a module written on the core's primitives. They share only the way in
//! which `commands` runs and reports a program, and that in which `files` finds a file to write.

mod commands;
mod developer;
mod files;
mod projects;
mod secrets;

use agentws_proto::tool::Toolbox;
use agentws_sandbox_core::Context;
pub use developer::restore_system_packages;

/// Adds every family, in the order in which a model sees the tools.
pub fn register(tools: &mut Toolbox<Context>) {
    projects::register(tools);
    files::register(tools);
    commands::register(tools);
    developer::register(tools);
    secrets::register(tools);
}
