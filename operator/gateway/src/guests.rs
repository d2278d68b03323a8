//! Sharing a workspace, and what its guests may do there. Each rule is a list, so a new tool starts out refused.

use std::collections::BTreeMap;

use agentws_proto::project_guests;
use agentws_proto::tool::{Arguments, Definition, Failure, Scope, Scopes};
use agentws_proto::v1::PathPolicy;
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
    "view_folder",
    "view_projects",
];
/// Of the gateway's own tools.
const FOR_WRITERS: &[&str] = &["workspace_restart", "create_snapshot", "list_snapshots", "import_file", "port_preview"];
const FOR_ALL_GUESTS: &[&str] = &["workspace_status", "export_file"];
const PROJECT_ARGUMENTS: &[&str] = &["project_id", "cwd"];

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
    /// To the whole workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
    /// To the notes of single projects, by folder.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub projects: BTreeMap<String, Access>,
}

/// The share under which one call is made.
pub(crate) struct Grant {
    access: Access,
    pub project: Option<String>,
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
    /// The folder of the one project whose notes it covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
}

/// Workspaces of several people.
#[async_trait]
pub trait Sharing: Send + Sync {
    /// The name of a workspace that the user owns, and its shares.
    async fn shares(&self, target: Target<'_>) -> Result<(String, Vec<Share>), Failure>;

    /// Grants, changes or, with no `access`, revokes one. A guest has one for the workspace, and one for each project.
    async fn set_share(
        &self,
        target: Target<'_>,
        guest: &Guest,
        project: Option<&str>,
        access: Option<Access>,
    ) -> Result<(), Failure>;

    /// Every workspace with its owner's subject, by name, for administrators.
    fn everyones(&self) -> Vec<(Workspace, Option<String>)>;
}

impl Grant {
    /// Those of both the grant and the user's own token.
    pub fn scopes(&self, own: Scopes) -> Scopes {
        match (self.access, &self.project) {
            (Access::ReadOnly, _) => own.within([Scope::WorkspaceRead].into_iter().collect()),
            (Access::ReadWrite, Some(_)) => {
                own.within([Scope::WorkspaceRead, Scope::WorkspaceWrite].into_iter().collect())
            }
            (Access::ReadWrite, None) => own.without([Scope::DeployRun].into_iter().collect()),
        }
    }

    pub fn path_policy(&self) -> PathPolicy {
        match (self.access, &self.project) {
            (_, Some(_)) => PathPolicy::Notes,
            (Access::ReadOnly, None) => PathPolicy::Projects,
            (Access::ReadWrite, None) => PathPolicy::Standard,
        }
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
        let projects = self.projects.iter().map(|(project, access)| {
            format!("`{project}` ({})", if *access == Access::ReadWrite { "read-write" } else { "read-only" })
        });
        let notes = format!(
            "the notes, tasks and documents of {}, with that name as `project_id`",
            projects.collect::<Vec<_>>().join(", ")
        );
        let allowed = match self.access {
            Some(Access::ReadWrite) => return self.owners_only(),
            Some(Access::ReadOnly) => format!(
                "this workspace is shared with you read-only. You can list, search and read the files in ~/workspace{}",
                if self.projects.is_empty() { String::new() } else { format!(", use {notes}") }
            ),
            None => format!("in this workspace you can use {notes}"),
        };
        Failure::new(format!(
            "Nothing was done: {allowed}, and nothing else. Leave `workspace` out to work in your own."
        ))
    }

    pub(crate) fn allows_own_tool(&self, tool: &str) -> Result<(), Failure> {
        let is_allowed = self.access.is_some_and(|access| {
            FOR_ALL_GUESTS.contains(&tool) || (access == Access::ReadWrite && FOR_WRITERS.contains(&tool))
        });
        if is_allowed { Ok(()) } else { Err(self.refusal()) }
    }

    /// The share that allows a call of a sandbox tool: the workspace's, or else that of the project that it is about.
    pub(crate) fn grant(&self, tool: &Definition, arguments: &Arguments) -> Result<Grant, Failure> {
        let is_listed = |access: &Access| *access == Access::ReadWrite || FOR_READERS.contains(&tool.name());
        let whole = self.access.filter(is_listed).map(|access| Grant { access, project: None });
        let single = self.project_of(tool, arguments).and_then(|(project, access)| {
            project_guests::may_call(tool.name(), *access == Access::ReadWrite)
                .then(|| Grant { access: *access, project: Some(project.clone()) })
        });
        let needed = tool.scopes_for(arguments);
        whole.into_iter().chain(single).find(|grant| grant.scopes(needed) == needed).ok_or_else(|| self.refusal())
    }

    /// The share of the whole workspace, if it gives these scopes.
    pub(crate) fn grant_whole(&self, needed: Scopes) -> Result<Grant, Failure> {
        let whole = self.access.map(|access| Grant { access, project: None });
        whole.filter(|grant| grant.scopes(needed) == needed).ok_or_else(|| self.refusal())
    }

    /// Only the agent knows ids and names, so where there is no choice it is left to check what a call names.
    fn project_of(&self, tool: &Definition, arguments: &Arguments) -> Option<(&String, &Access)> {
        let schema = tool.input_schema();
        let Some(argument) = PROJECT_ARGUMENTS.iter().find(|name| schema["properties"].get(name).is_some()) else {
            return self.projects.first_key_value();
        };
        let named = arguments.get(*argument).and_then(|name| self.projects.get_key_value(name.as_str()?.trim()));
        named.or_else(|| self.projects.first_key_value().filter(|_| self.projects.len() == 1))
    }
}
