//! What the gateway's snapshot tools call for `kind: files`.

use agentws_proto::halves::{
    CreateFileSnapshot, DeleteFileSnapshot, FileSnapshots, Half, ListFileSnapshots, RestoreFileSnapshot,
};
use agentws_proto::tool::{Callers, Effect, Outcome, Output, Spec, Tool};
use agentws_sandbox_core::Context;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::files::{reads, writes};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Create(CreateFileSnapshot);

impl Tool for Create {
    type Context = Context;
    const SPEC: Spec = writes(CreateFileSnapshot::NAME, Effect::Adds, &[], Callers::WRITERS.only_gateway(), &[]);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(|context| Output::record(context.create_snapshot(self.0.name)?)).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct List(ListFileSnapshots);

impl Tool for List {
    type Context = Context;
    const SPEC: Spec = reads(ListFileSnapshots::NAME, &[], Callers::WRITERS.only_gateway(), &[]);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(|context| Output::record(FileSnapshots { snapshots: context.snapshots()? })).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Restore(RestoreFileSnapshot);

impl Tool for Restore {
    type Context = Context;
    const SPEC: Spec = writes(RestoreFileSnapshot::NAME, Effect::Overwrites, &[], Callers::WRITERS.only_gateway(), &[]);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(move |context| Output::record(context.restore_snapshot(self.0.snapshot_id.trim())?)).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Delete(DeleteFileSnapshot);

impl Tool for Delete {
    type Context = Context;
    const SPEC: Spec = writes(DeleteFileSnapshot::NAME, Effect::Destructive, &[], Callers::WRITERS.only_gateway(), &[]);

    async fn run(self, context: &Context) -> Outcome {
        let delete = move |context: &Context| {
            Output::record(json!({"deleted": context.delete_snapshot(self.0.snapshot_id.trim())?, "kind": "files"}))
        };
        context.blocking(delete).await
    }
}
