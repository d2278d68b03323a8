//! Reading, writing and listing files.

mod list;
mod page;
mod read;
mod write;

use agentws_proto::tool::Toolbox;
use agentws_sandbox_core::Context;

/// Kept free in a result for the lines that say what it holds and how to go on.
const FOOTER_BYTES: usize = 400;

pub(crate) fn register(tools: &mut Toolbox<Context>) {
    tools.add::<read::ReadFile>().add::<write::WriteFile>().add::<list::ListFiles>();
}
