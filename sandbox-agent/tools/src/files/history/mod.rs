//! Undo, change sets and the sandbox's half of file snapshots.

mod change_sets;
mod snapshots;
mod undo;

use agentws_sandbox_core::prelude::*;

pub(super) fn register(tools: &mut Toolbox<Context>) {
    tools.add::<undo::UndoChanges>();
    tools.add::<change_sets::PrepareChanges>().add::<change_sets::GetChangeDiff>().add::<change_sets::ApplyChanges>();
    tools.add::<snapshots::Create>().add::<snapshots::List>().add::<snapshots::Restore>();
    tools.add::<snapshots::Delete>();
}
