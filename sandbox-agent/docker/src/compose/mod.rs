//! Compose projects. The Compose program changes them, and the engine is asked how they stand.

mod deploy;
mod project;
mod readiness;
mod services;

use agentws_sandbox_core::prelude::*;

pub(crate) fn register(tools: &mut Toolbox<Context>) {
    tools.add::<services::Status>().add::<services::Logs>().add::<services::Restart>();
    tools.add::<deploy::Preflight>().add::<deploy::Apply>().add::<deploy::Rollback>();
}
