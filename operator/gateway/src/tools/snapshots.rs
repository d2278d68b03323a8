//! Saving a workspace's state, and going back to it.

use agentws_proto::tool::{Effect, Failure, Outcome, Output, Profile, Scope, Spec, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Context;
use crate::{Restored, Taken, VolumeSnapshot, Volumes};

const MAX_NAME_CHARACTERS: usize = 81;
const READ_AND_WRITE: &[Scope] = &[Scope::WorkspaceRead, Scope::WorkspaceWrite];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    // The whole home folder, which the cluster's storage keeps.
    Volume,
    // De-duplicated copies of one project's files, which the agent keeps.
    Files,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    snapshot: VolumeSnapshot,
    kind: Kind,
}

impl From<VolumeSnapshot> for Shown {
    fn from(snapshot: VolumeSnapshot) -> Self {
        Self { snapshot, kind: Kind::Volume }
    }
}

impl Context {
    /// The volumes, if this call is to use them. They hold files that the `reviewed` profile keeps out of reach.
    pub(super) fn volumes_for(&self, kind: Option<Kind>) -> Result<Option<&dyn Volumes>, Failure> {
        match (kind, self.workspaces.volumes().filter(|_| self.gateway.catalogue.profile != Profile::Reviewed)) {
            (Some(Kind::Files), _) => Ok(None),
            (Some(Kind::Volume), None) => Err(Failure::new("This server has no volume snapshots. Use `kind: files`.")),
            (_, volumes) => Ok(volumes),
        }
    }

    /// The id of the volume snapshot that is meant, or `None` if it can only be a file snapshot.
    async fn volume_snapshot(
        &self,
        workspace: Option<&str>,
        wanted: &str,
        kind: Option<Kind>,
    ) -> Result<Option<(&dyn Volumes, String)>, Failure> {
        let Some(volumes) = self.volumes_for(kind)? else { return Ok(None) };
        let snapshots = volumes.snapshots(self.target(workspace)).await?;
        let wanted = wanted.trim();
        if kind.is_none() && snapshots.iter().all(|snapshot| snapshot.snapshot_id != wanted) {
            if snapshots.iter().all(|snapshot| snapshot.name.as_deref() != Some(wanted)) {
                return Ok(None);
            }
            if self.file_snapshots(workspace).await.is_ok_and(|files| files.iter().any(|file| file["name"] == wanted)) {
                return Err(Failure::new("Snapshots of both kinds have that name. Pass `kind`, or a `snapshot_id`."));
            }
        }
        Ok(Some((volumes, VolumeSnapshot::find(snapshots, wanted)?.snapshot_id)))
    }

    async fn file_snapshots(&self, workspace: Option<&str>) -> Result<Vec<Value>, Failure> {
        let listed = self.call_sandbox(workspace, "list_file_snapshots", json!({})).await?;
        let Output::Record(mut listed) = listed else { return Ok(vec![]) };
        Ok(listed.remove("snapshots").and_then(|list| serde_json::from_value(list).ok()).unwrap_or_default())
    }
}

const fn spec(name: &'static str, scopes: &'static [Scope], effect: Effect, profiles: &'static [Profile]) -> Spec {
    Spec { name, scopes, effect, open_world: false, starts_programs: false, profiles }
}

/// Save the present state, so that restore_snapshot can bring it back. Returns a `snapshot_id`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CreateSnapshot {
    /// A short label.
    #[schemars(extend("x-aliases" = ["snapshot_name", "label"]))]
    name: Option<String>,
    /// `volume` (the default where available): the whole home folder. `files`: the open project, without `.git` and
    /// what it ignores.
    kind: Option<Kind>,
    /// Default: your own.
    workspace: Option<String>,
}

impl Tool for CreateSnapshot {
    type Context = Context;
    const SPEC: Spec = spec("create_snapshot", READ_AND_WRITE, Effect::Adds, &[Profile::Chatgpt]);

    async fn run(self, context: &Context) -> Outcome {
        let (name, workspace) = (self.name.as_deref().map(str::trim), self.workspace.as_deref());
        if name.is_some_and(|name| name.chars().count() > MAX_NAME_CHARACTERS || name.contains(char::is_control)) {
            return Err(Failure::new(format!(
                "A snapshot's name is one line of at most {MAX_NAME_CHARACTERS} characters."
            )));
        }
        let mut note = None;
        if let Some(volumes) = context.volumes_for(self.kind)? {
            match volumes.create_snapshot(context.target(workspace), name).await? {
                Taken::Snapshot(snapshot) => return Output::record(Shown::from(snapshot)),
                Taken::Unsupported(cause) if self.kind.is_some() => {
                    return Err(Failure::new(format!("No snapshot was taken. {cause} Use `kind: files`.")));
                }
                Taken::Unsupported(cause) => note = Some(cause),
            }
        }
        let mut taken = context.call_sandbox(workspace, "create_file_snapshot", json!({"name": name})).await?;
        if let (Output::Record(fields), Some(cause)) = (&mut taken, note) {
            let note = format!("{cause} So this holds only the open project, without `.git` and what it ignores.");
            fields.insert("note".to_owned(), note.into());
        }
        Ok(taken)
    }
}

/// List the snapshots of the workspace's volume and of the open project, newest first.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ListSnapshots {
    /// Only this kind.
    kind: Option<Kind>,
    /// Default: your own.
    workspace: Option<String>,
}

impl Tool for ListSnapshots {
    type Context = Context;
    const SPEC: Spec =
        spec("list_snapshots", &[Scope::WorkspaceRead], Effect::ReadOnly, &[Profile::Chatgpt, Profile::Reviewed]);

    async fn run(self, context: &Context) -> Outcome {
        let workspace = self.workspace.as_deref();
        let Some(volumes) = context.volumes_for(self.kind)? else {
            return context.call_sandbox(workspace, "list_file_snapshots", json!({})).await;
        };
        let snapshots = volumes.snapshots(context.target(workspace)).await?;
        let mut snapshots: Vec<_> = snapshots.into_iter().map(|snapshot| json!(Shown::from(snapshot))).collect();
        if self.kind.is_none() {
            match context.file_snapshots(workspace).await {
                Ok(files) => snapshots.extend(files),
                // A workspace that cannot start is just when the volume's snapshots are wanted.
                Err(failure) => {
                    let note = format!("File snapshots are not listed. {failure}");
                    return Output::record(json!({"snapshots": snapshots, "note": note}));
                }
            }
        }
        snapshots.sort_by(|left, right| right["created_at"].as_str().cmp(&left["created_at"].as_str()));
        Output::record(json!({"snapshots": snapshots}))
    }
}

/// Go back to a snapshot; later files are lost. A `volume` one replaces the home folder and ends all processes. A
/// `files` one changes only its project; `.git` and ignored files stay. Restoring the returned `previous_snapshot_id`
/// undoes it. Ask the user first.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RestoreSnapshot {
    /// The snapshot's id or name.
    #[schemars(extend("x-aliases" = ["id", "name", "snapshot", "snapshot_name"]))]
    snapshot_id: String,
    /// The kind that a name belongs to.
    kind: Option<Kind>,
    /// Default: your own.
    workspace: Option<String>,
}

impl Tool for RestoreSnapshot {
    type Context = Context;
    const SPEC: Spec =
        spec("restore_snapshot", READ_AND_WRITE, Effect::Destructive, &[Profile::Chatgpt, Profile::Reviewed]);

    async fn run(self, context: &Context) -> Outcome {
        let workspace = self.workspace.as_deref();
        let Some((volumes, id)) = context.volume_snapshot(workspace, &self.snapshot_id, self.kind).await? else {
            let arguments = json!({"snapshot_id": self.snapshot_id});
            return context.call_sandbox(workspace, "restore_file_snapshot", arguments).await;
        };
        let mut record = json!({"snapshot_id": id, "kind": Kind::Volume, "finished": true});
        match volumes.restore(context.target(workspace), &id).await? {
            Restored::Finished { undo: None } => {}
            Restored::Finished { undo: Some(undo) } => {
                record["previous_snapshot_id"] = undo.snapshot_id.into();
                record["previous_kept_until"] = undo.keep_until.into();
            }
            Restored::UnderWay => {
                record["finished"] = false.into();
                record["note"] = "The restore goes on; do not ask again. Call workspace_status until it is ready, and \
                                  see whether it has a last_restore_failure."
                    .into();
            }
        }
        Output::record(record)
    }
}

/// Delete a snapshot of either kind for good. The workspace's present files are not touched.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DeleteSnapshot {
    /// The snapshot's id, or the name of the newest that has it.
    #[schemars(extend("x-aliases" = ["id", "name", "snapshot", "snapshot_name"]))]
    snapshot_id: String,
    /// The kind that a name belongs to.
    kind: Option<Kind>,
    /// Default: your own.
    workspace: Option<String>,
}

impl Tool for DeleteSnapshot {
    type Context = Context;
    const SPEC: Spec = spec("delete_snapshot", READ_AND_WRITE, Effect::Destructive, &[]);

    async fn run(self, context: &Context) -> Outcome {
        let workspace = self.workspace.as_deref();
        let Some((volumes, id)) = context.volume_snapshot(workspace, &self.snapshot_id, self.kind).await? else {
            let arguments = json!({"snapshot_id": self.snapshot_id});
            return context.call_sandbox(workspace, "delete_file_snapshot", arguments).await;
        };
        volumes.delete_snapshot(context.target(workspace), &id).await?;
        Output::record(json!({"deleted": id, "kind": Kind::Volume}))
    }
}
