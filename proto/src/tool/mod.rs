//! The rules for tools: how one is declared, how its arguments are read, and what it may return.
//!
//! A tool is one argument struct and one `impl Tool`, listed once in a [`Toolbox`]. The struct's doc comment is the
//! description that a model reads, its fields' comments describe the arguments, and its types give the schema.
//!
//! A field can say more with `#[schemars(extend("KEY" = VALUE))]`. These keys are never published:
//!
//! | Key | Meaning |
//! |---|---|
//! | `x-aliases` | other names that are accepted for it, such as `["limit"]` |
//! | `x-keep-empty` | `true` where `""` in an optional string means something, and so is not "absent" |
//! | `x-scope` | a scope that the caller needs in order to pass it, such as `"workspace:write"` |
//! | `x-secret` | `true` if it names secrets, which the gateway then sends along; or the name that is meant when it is absent. Passing it needs `secrets:use` |

mod arguments;
mod bound;
mod definition;
mod output;
mod profile;
mod schema;
mod scope;
mod toolbox;

pub use arguments::{ArgumentError, Arguments};
pub use bound::cut_middle;
pub use definition::{Definition, WORKSPACE_ARGUMENT};
pub use output::{Failure, MAX_IMAGE_BYTES, Outcome, Output};
pub use profile::{Profile, UnknownProfile};
pub use scope::{Scope, Scopes, UnknownScope};
pub use toolbox::Toolbox;

use crate::models::ModelUse;

/// A tool, whose value is the arguments of one call.
pub trait Tool: serde::de::DeserializeOwned + schemars::JsonSchema + Send + 'static {
    /// What the tool works on, and who is calling.
    type Context: Send + Sync + 'static;

    /// What a client and the gateway need to know about the tool.
    const SPEC: Spec;

    /// A result limit of the tool's own, for one whose contract states it. It replaces the install's limit.
    const MAX_RESULT_BYTES: Option<usize> = None;

    /// Whether the gateway sends the install's models, and their keys, with each call.
    const MODEL_USE: ModelUse = ModelUse::Never;

    /// Whether it does without programs and the network where a machine's owner allows only files.
    const WORKS_ON_FILES_ALONE: bool = false;

    /// Does the work. The arguments have been normalised and the caller's scopes checked.
    fn run(self, context: &Self::Context) -> impl Future<Output = Outcome> + Send;
}

/// The facts about a tool that its types cannot give. None has a default, so that each is decided.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    /// The name that a model calls.
    pub name: &'static str,
    /// A caller needs all of these to see or call the tool.
    pub scopes: &'static [Scope],
    /// The most that the tool can do, with any arguments.
    pub effect: Effect,
    /// Whether it can reach anything outside the workspace.
    pub open_world: bool,
    /// Whether it starts a program.
    pub starts_programs: bool,
    /// The profiles that hold it, besides [`Profile::Full`] and [`Profile::Readonly`], which are derived.
    pub profiles: &'static [Profile],
}

/// What a tool can do to the workspace. The MCP annotations derive from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// Changes nothing, and runs none of the project's code.
    ReadOnly,
    /// Loses nothing, and repeating the call changes nothing more.
    Ensures,
    /// Loses nothing, but each call adds something.
    Adds,
    /// May replace or remove data; repeating the call changes nothing more.
    Overwrites,
    /// May replace or remove data, each time that it is called.
    Destructive,
}

impl Effect {
    /// MCP's `destructiveHint`.
    pub fn is_destructive(self) -> bool {
        matches!(self, Self::Overwrites | Self::Destructive)
    }

    /// MCP's `idempotentHint`.
    pub fn is_idempotent(self) -> bool {
        matches!(self, Self::ReadOnly | Self::Ensures | Self::Overwrites)
    }
}
