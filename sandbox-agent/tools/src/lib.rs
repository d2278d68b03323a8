//! The light tool families. Each is a module written on the core's primitives, and none uses another.

mod commands;
mod files;
mod projects;

use agentws_proto::tool::Toolbox;
use agentws_sandbox_core::Context;

/// Adds every family, in the order in which a model sees the tools.
pub fn register(tools: &mut Toolbox<Context>) {
    projects::register(tools);
    files::register(tools);
    commands::register(tools);
}
