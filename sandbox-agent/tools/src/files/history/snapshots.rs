//! What the gateway's snapshot tools call for `kind: files`.

use agentws_proto::tool::{Effect, Outcome, Output, Spec, Tool};
use agentws_sandbox_core::Context;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::files::{reads, writes};

/// Take a snapshot of the open project.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Create {
    /// What to call it.
    name: Option<String>,
}

impl Tool for Create {
    type Context = Context;
    const SPEC: Spec = writes("create_file_snapshot", Effect::Adds, &[]);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(|context| Output::record(context.create_snapshot(self.name)?)).await
    }
}

/// List the snapshots of the open project.
#[derive(Deserialize, JsonSchema)]
pub(super) struct List {}

impl Tool for List {
    type Context = Context;
    const SPEC: Spec = reads("list_file_snapshots", &[]);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(|context| Output::record(json!({"snapshots": context.snapshots()?}))).await
    }
}

/// Restore a snapshot, after taking another.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Restore {
    /// Its id, or its name in the open project.
    snapshot_id: String,
}

impl Tool for Restore {
    type Context = Context;
    const SPEC: Spec = writes("restore_file_snapshot", Effect::Overwrites, &[]);

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(move |context| Output::record(context.restore_snapshot(self.snapshot_id.trim())?)).await
    }
}

/// Delete a snapshot.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Delete {
    /// Its id, or its name in the open project.
    snapshot_id: String,
}

impl Tool for Delete {
    type Context = Context;
    const SPEC: Spec = writes("delete_file_snapshot", Effect::Destructive, &[]);

    async fn run(self, context: &Context) -> Outcome {
        let delete = move |context: &Context| {
            Output::record(json!({"deleted": context.delete_snapshot(self.snapshot_id.trim())?, "kind": "files"}))
        };
        context.blocking(delete).await
    }
}
