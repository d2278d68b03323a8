//! What the gateway's snapshot tools call for `kind: files`.

use agentws_proto::halves::{
    CreateFileSnapshot, DeleteFileSnapshot, FileSnapshots, Half, ListFileSnapshots, RestoreFileSnapshot,
};
use agentws_sandbox_core::prelude::*;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Create(CreateFileSnapshot);

impl Tool<Context> for Create {
    const SPEC: Spec = WRITES.tool(CreateFileSnapshot::NAME, Adds, Callers::WRITERS.only_gateway(), &[]);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(|context| Output::record(context.snapshots().create(self.0.name)?)).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct List(ListFileSnapshots);

impl Tool<Context> for List {
    const SPEC: Spec = READS.tool(ListFileSnapshots::NAME, ReadOnly, Callers::WRITERS.only_gateway(), &[]);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(|context| Output::record(FileSnapshots { snapshots: context.snapshots().list()? })).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Restore(RestoreFileSnapshot);

impl Tool<Context> for Restore {
    const SPEC: Spec = WRITES.tool(RestoreFileSnapshot::NAME, Overwrites, Callers::WRITERS.only_gateway(), &[]);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(move |context| Output::record(context.snapshots().restore(self.0.snapshot_id.trim())?)).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Delete(DeleteFileSnapshot);

impl Tool<Context> for Delete {
    const SPEC: Spec = WRITES.tool(DeleteFileSnapshot::NAME, Destructive, Callers::WRITERS.only_gateway(), &[]);

    async fn run(self, context: &Context) -> Outcome {
        let delete = move |context: &Context| {
            Output::record(json!({"deleted": context.snapshots().delete(self.0.snapshot_id.trim())?, "kind": "files"}))
        };
        context.blocking(delete).await
    }
}
