//! Running commands, and following those that outlast a call.

mod output;
mod report;
mod run;
mod stop;

use agentws_proto::tool::Toolbox;
use agentws_sandbox_core::Context;

pub(crate) fn register(tools: &mut Toolbox<Context>) {
    tools.add::<run::RunCommand>().add::<output::GetProcessOutput>().add::<stop::StopProcess>();
}
