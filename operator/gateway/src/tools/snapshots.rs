//! Saving a workspace's state, and going back to it.

use agentws_proto::tool::{Effect, Failure, Outcome, Profile, Scope, Spec, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Context;

const MAX_NAME_CHARACTERS: usize = 81;

/// What a snapshot holds. Its id starts with its kind and a `-`, so an id alone says which it is.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    /// De-duplicated copies of one project's files, which the agent keeps.
    Files,
}

impl Kind {
    /// The kind that is taken where none is asked for.
    fn default_in(_: &Context) -> Self {
        Self::Files
    }

    /// Returns nothing for what is not an id, such as a name.
    fn of_id(id: &str) -> Option<Self> {
        serde_json::from_value(id.trim().split_once('-')?.0.into()).ok()
    }
}

const fn spec(name: &'static str, scopes: &'static [Scope], effect: Effect, profiles: &'static [Profile]) -> Spec {
    Spec { name, scopes, effect, open_world: false, starts_programs: false, profiles }
}

/// Save the open project's files, without `.git` and what it ignores, so that restore_snapshot can bring them back.
/// Returns a `snapshot_id`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CreateSnapshot {
    /// A short label.
    #[schemars(extend("x-aliases" = ["snapshot_name", "label"]))]
    name: Option<String>,
    /// What to save.
    kind: Option<Kind>,
    /// Workspace name. Omit for your default one.
    workspace: Option<String>,
}

impl Tool for CreateSnapshot {
    type Context = Context;
    const SPEC: Spec =
        spec("create_snapshot", &[Scope::WorkspaceRead, Scope::WorkspaceWrite], Effect::Adds, &[Profile::Chatgpt]);

    async fn run(self, context: &Context) -> Outcome {
        let name = self.name.as_deref().map(str::trim);
        if name.is_some_and(|name| name.chars().count() > MAX_NAME_CHARACTERS || name.contains(char::is_control)) {
            return Err(Failure::new(format!(
                "A snapshot's name is one line of at most {MAX_NAME_CHARACTERS} characters."
            )));
        }
        match self.kind.unwrap_or_else(|| Kind::default_in(context)) {
            Kind::Files => {
                context.call_sandbox(self.workspace.as_deref(), "create_file_snapshot", json!({"name": name})).await
            }
        }
    }
}

/// List the snapshots of the open project, newest first.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ListSnapshots {
    /// Only this kind.
    kind: Option<Kind>,
    /// Workspace name. Omit for your default one.
    workspace: Option<String>,
}

impl Tool for ListSnapshots {
    type Context = Context;
    const SPEC: Spec =
        spec("list_snapshots", &[Scope::WorkspaceRead], Effect::ReadOnly, &[Profile::Chatgpt, Profile::Reviewed]);

    async fn run(self, context: &Context) -> Outcome {
        match self.kind {
            None | Some(Kind::Files) => {
                context.call_sandbox(self.workspace.as_deref(), "list_file_snapshots", json!({})).await
            }
        }
    }
}

/// Put a project's files back as a snapshot holds them, and delete newer ones; `.git` and ignored files stay. It first
/// saves the present state, as `previous_snapshot_id`. Ask the user before you do this.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RestoreSnapshot {
    /// The snapshot's id or name.
    #[schemars(extend("x-aliases" = ["id", "name", "snapshot", "snapshot_name"]))]
    snapshot_id: String,
    /// The kind that a name belongs to.
    kind: Option<Kind>,
    /// Workspace name. Omit for your default one.
    workspace: Option<String>,
}

impl Tool for RestoreSnapshot {
    type Context = Context;
    const SPEC: Spec = spec(
        "restore_snapshot",
        &[Scope::WorkspaceRead, Scope::WorkspaceWrite],
        Effect::Overwrites,
        &[Profile::Chatgpt, Profile::Reviewed],
    );

    async fn run(self, context: &Context) -> Outcome {
        let arguments = json!({"snapshot_id": self.snapshot_id});
        match Kind::of_id(&self.snapshot_id).or(self.kind).unwrap_or_else(|| Kind::default_in(context)) {
            Kind::Files => context.call_sandbox(self.workspace.as_deref(), "restore_file_snapshot", arguments).await,
        }
    }
}
