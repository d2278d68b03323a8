//! Files and their history as the console shows them: in records, where a model gets text. No model can call these.

use agentws_sandbox_core::paths::{Entry, Folder, Kind};
use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::timestamp;

const PAGE_ENTRIES: usize = 500;
const MAX_CHANGE_SETS: usize = 50;

pub(super) fn register(tools: &mut Toolbox<Context>) {
    tools.add::<ViewFolder>().add::<ViewChange>().add::<ViewSnapshots>();
    tools.add::<ViewChangeSets>().add::<ViewChangeSet>().add::<DiscardChanges>();
}

const fn viewers(reaches: &'static [Reach]) -> Callers {
    Callers::WRITERS.only_console(ConsoleUse::View(reaches, Pace::Lists))
}

/// What a folder holds, its folders first.
#[derive(Deserialize, JsonSchema)]
struct ViewFolder {
    /// Default: the root.
    path: Option<String>,
    /// Entries to skip.
    offset: Option<usize>,
}

impl Tool<Context> for ViewFolder {
    const SPEC: Spec = READS.tool(
        "view_folder",
        ReadOnly,
        Callers::READERS.only_console(ConsoleUse::View(&[Reach::ListFiles], Pace::Lists)),
        about::PATH,
    );

    async fn run(self, context: &Context) -> Outcome {
        let list = move |context: &Context| {
            let place = context.resolve_folder(self.path.as_deref())?;
            let mut found = Folder::new(place.clone()).entries().map_err(|error| place.failure("list", &error))?;
            let order = |entry: &Entry| (entry.kind != Kind::Folder, entry.place.name().to_lowercase());
            found.entries.sort_by_cached_key(order);
            let page = found.entries.iter().skip(self.offset.unwrap_or(0)).take(PAGE_ENTRIES);
            Output::record(json!({
                "path": place.path().to_string_lossy(),
                "root": context.project_path().to_string_lossy(),
                "entries": page.map(describe).collect::<Vec<_>>(),
                "page_size": PAGE_ENTRIES,
                "total": found.entries.len(),
                "complete": found.complete,
            }))
        };
        context.at_root().blocking(list).await
    }
}

fn describe(entry: &Entry) -> Value {
    let kind = match entry.kind {
        Kind::File => "file",
        Kind::Folder => "folder",
        Kind::Symlink => "symlink",
        Kind::Special => "special",
    };
    let (size, modified) = entry.place.stat().ok().map(|stat| (stat.size, timestamp(stat.modified))).unzip();
    json!({"name": entry.place.name(), "kind": kind, "size": size, "modified": modified})
}

/// The diff of a change.
#[derive(Deserialize, JsonSchema)]
struct ViewChange {
    /// From view_feed.
    change_id: String,
}

impl Tool<Context> for ViewChange {
    const SPEC: Spec = READS.tool("view_change", ReadOnly, viewers(&[Reach::ReadFiles]), &[]);
    const RETURNS: Returns = Returns::TEXT;

    async fn run(self, context: &Context) -> Outcome {
        let diff = move |context: &Context| {
            let change = context.changes().list()?.into_iter().find(|change| change.id() == self.change_id);
            context.changes().diff(&change.ok_or_else(|| failure!(NotFound, "That change has expired."))?)
        };
        context.at_root().blocking(diff).await.map(Output::Text)
    }
}

/// The file snapshots of every project.
#[derive(Deserialize, JsonSchema)]
struct ViewSnapshots {}

impl Tool<Context> for ViewSnapshots {
    const SPEC: Spec = READS.tool("view_snapshots", ReadOnly, viewers(&[Reach::ListSnapshots]), &[]);

    async fn run(self, context: &Context) -> Outcome {
        let snapshots = context.at_root().blocking(|context| context.snapshots().list()).await?;
        Output::record(json!({"snapshots": snapshots, "open": context.project_path().to_string_lossy()}))
    }
}

/// The change sets that wait.
#[derive(Deserialize, JsonSchema)]
struct ViewChangeSets {}

impl Tool<Context> for ViewChangeSets {
    const SPEC: Spec =
        READS.tool("view_change_sets", ReadOnly, viewers(&[Reach::ReadChangeSets, Reach::ApplyChangeSets]), &[]);

    async fn run(self, context: &Context) -> Outcome {
        let pending = context.blocking(|context| context.change_sets().list()).await?.into_iter().take(MAX_CHANGE_SETS);
        let pending: Vec<_> = pending.map(|(id, time)| json!({"change_set_id": id, "time": time})).collect();
        Output::record(json!({"change_sets": pending}))
    }
}

/// The whole diff of a change set, since all of it is what a person agrees to.
#[derive(Deserialize, JsonSchema)]
struct ViewChangeSet {
    /// From view_change_sets.
    change_set_id: String,
}

impl Tool<Context> for ViewChangeSet {
    const SPEC: Spec =
        READS.tool("view_change_set", ReadOnly, viewers(&[Reach::ReadChangeSets, Reach::ApplyChangeSets]), &[]);
    const RETURNS: Returns = Returns::TEXT;

    async fn run(self, context: &Context) -> Outcome {
        let diff =
            context.at_root().blocking(move |context| context.change_sets().get(&self.change_set_id)).await?.diff;
        if diff.len() > context.max_result_bytes() {
            bail!(TooLarge, "This change set is too large to show. Ask for it in smaller parts.");
        }
        Ok(Output::Text(diff))
    }
}

/// Drop a change set.
#[derive(Deserialize, JsonSchema)]
struct DiscardChanges {
    /// From view_change_sets.
    change_set_id: String,
}

impl Tool<Context> for DiscardChanges {
    const SPEC: Spec = WRITES.tool(
        "discard_changes",
        Overwrites,
        Callers::WRITERS.only_console(ConsoleUse::Action(&[Reach::ApplyChangeSets])),
        &[],
    );

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(move |context| context.change_sets().discard(&self.change_set_id)).await?;
        Output::record(json!({}))
    }
}
