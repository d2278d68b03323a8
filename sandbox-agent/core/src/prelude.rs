//! The words in which every tool is written.

pub use agentws_proto::tool::Effect::{Adds, Destructive, Ensures, Overwrites, ReadOnly};
pub use agentws_proto::tool::Profile::{Chatgpt, Minimal, Reviewed, Semantic};
pub use agentws_proto::tool::{
    Callers, ConsoleUse, Failure, Layout, Needs, Outcome, Output, Pace, Profile, Reach, Returns, Scope, Spec, Subject,
    Tool, Toolbox, cut_middle,
};
pub use agentws_proto::{bail, failure};
pub use schemars::JsonSchema;
pub use serde::{Deserialize, Serialize};
pub use serde_json::{Map, Value, json};

pub use crate::paths::Place;
pub use crate::{Context, Family};

pub const READS: Needs = Needs::scopes(&[Scope::WorkspaceRead]);
pub const WRITES: Needs = Needs::scopes(&[Scope::WorkspaceRead, Scope::WorkspaceWrite]);
/// To run a program in the project.
pub const RUNS: Needs = Needs::scopes(&[Scope::WorkspaceRead, Scope::CommandRun]).programs();

pub mod about {
    use super::Subject;

    pub const COMMAND: &[Subject] = &[Subject::Text("command")];
    pub const DIRECTORY: &[Subject] = &[Subject::Path("directory")];
    pub const FILE_PATH: &[Subject] = &[Subject::Path("file_path")];
    pub const PATH: &[Subject] = &[Subject::Path("path")];
    pub const PROCESS: &[Subject] = &[Subject::Text("process_id")];
    pub const PROJECT: &[Subject] = &[Subject::Project("project_id")];
    pub const SESSION: &[Subject] = &[Subject::Text("session_id")];
    pub const URL: &[Subject] = &[Subject::Text("url")];
}
