//! Sharing a workspace, and what its guests may do there. Each rule is a list, so a new tool starts out refused.

use agentws_proto::tool::{Definition, Failure, Scope, Scopes};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Target, Workspace};

/// They read the projects' files, and run nothing.
const FOR_READERS: &[&str] = &[
    "close_project",
    "diff_files",
    "file_hash",
    "find_file",
    "find_files",
    "find_symbol",
    "get_file_info",
    "get_repo_tree",
    "list_directory",
    "list_files",
    "list_projects",
    "open_project",
    "pwd",
    "read_binary_file",
    "read_file",
    "read_file_range",
    "read_files",
    "read_symlink",
    "regex_search",
    "rg",
    "search_all_matches",
    "search_code",
    "search_files",
    "stat_path",
    "switch_project",
    "tail_file",
    "tree",
];
/// Of the gateway's own tools.
const FOR_WRITERS: &[&str] = &["workspace_restart", "create_snapshot", "list_snapshots"];
const FOR_ALL_GUESTS: &[&str] = &["workspace_status"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    ReadOnly,
    ReadWrite,
}

/// How a guest comes to use a workspace.
#[derive(Clone, Debug, Serialize)]
pub struct Shared {
    /// The owner's subject.
    pub shared_by: String,
    pub access: Access,
}

/// Someone at the owner's identity provider.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Guest {
    Subject(String),
    /// In lower case. It counts only where the provider has verified it.
    Email(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Share {
    #[serde(flatten)]
    pub guest: Guest,
    pub access: Access,
}

/// Workspaces of several people.
#[async_trait]
pub trait Sharing: Send + Sync {
    /// The name of a workspace that the user owns, and its shares.
    async fn shares(&self, target: Target<'_>) -> Result<(String, Vec<Share>), Failure>;

    /// Grants, changes or, with no `access`, revokes one.
    async fn set_share(&self, target: Target<'_>, guest: &Guest, access: Option<Access>) -> Result<(), Failure>;

    /// Every workspace with its owner's subject, by name, for administrators.
    fn everyones(&self) -> Vec<(Workspace, Option<String>)>;
}

/// Those of both the grant and the user's own token.
pub(crate) fn scopes(own: Scopes, access: Option<Access>) -> Scopes {
    match access {
        None => own,
        Some(Access::ReadOnly) => own.within([Scope::WorkspaceRead].into_iter().collect()),
        Some(Access::ReadWrite) => own.without([Scope::DeployRun].into_iter().collect()),
    }
}

impl Shared {
    pub fn owners_only(&self) -> Failure {
        Failure::new(format!(
            "Nothing was done: you are a guest in this workspace, and only its owner, {}, can do that. Ask them.",
            self.shared_by
        ))
    }

    fn refusal(&self) -> Failure {
        match self.access {
            Access::ReadWrite => self.owners_only(),
            Access::ReadOnly => Failure::new(
                "Nothing was done: this workspace is shared with you read-only. You can list, search and read the \
                 files in ~/workspace, and nothing else. Leave `workspace` out to work in your own.",
            ),
        }
    }

    pub(crate) fn allows_own_tool(&self, tool: &str) -> Result<(), Failure> {
        let is_allowed =
            FOR_ALL_GUESTS.contains(&tool) || (self.access == Access::ReadWrite && FOR_WRITERS.contains(&tool));
        if is_allowed { Ok(()) } else { Err(self.refusal()) }
    }

    pub(crate) fn allows_sandbox_tool(&self, tool: &Definition, needed: Scopes) -> Result<(), Failure> {
        let is_listed = self.access == Access::ReadWrite || FOR_READERS.contains(&tool.name());
        if is_listed && scopes(needed, Some(self.access)) == needed { Ok(()) } else { Err(self.refusal()) }
    }
}
