//! Which tools the console has. A profile is chosen for a model's sake too, so a person gets some that it leaves
//! out; but only where it publishes one that reaches as far.

use std::collections::HashMap;

use agentws_proto::tool::Definition;

use crate::catalogue::{Entry, RunsIn};
use crate::listing;

/// The tools, and those of which the install must publish one, unless it publishes the tool itself.
const RULES: &[(&[&str], &[&str])] = &[
    (&["view_folder"], &["list_files", "list_directory", "get_repo_tree"]),
    (&["view_projects"], &["list_projects", "list_files", "list_directory", "get_repo_tree"]),
    (&["view_feed"], &["read_file", "read_file_range", "read_progress", "exec_vps"]),
    (&["read_file", "view_change"], &["read_file", "read_file_range"]),
    (&["undo_changes", "create_directory", "move_path", "delete_path"], &["write_file"]),
    (&["view_change_sets", "view_change_set"], &["get_change_diff", "apply_changes"]),
    (&["apply_changes", "discard_changes"], &["apply_changes"]),
    (&["view_jobs", "view_screen", "view_output"], &["get_process_output", "terminal_read"]),
    (&["terminal_open", "terminal_write", "terminal_resize", "terminal_close"], &["run_command"]),
    (&["send_process_input", "stop_process", "workspace_restart"], &["run_command"]),
    (&["view_browser_sessions", "view_browser_page"], &["browser_session_screenshot"]),
    (&["browser_input"], &["browser_session_interact"]),
    (&["view_snapshots"], &["list_snapshots"]),
    (&["delete_snapshot"], &["create_snapshot"]),
    (&["workspace_delete"], &["workspace_fork"]),
    (&["read_progress", "read_agent", "list_project_logs"], &["read_progress"]),
    (&["list_file", "read_project_file", "view_document"], &["read_progress", "read_project_file"]),
    (&["write_agent", "revert_project", "add_project_file", "delete_project_file"], &["write_file"]),
    (&["ocr_project_files"], &["write_file"]),
    (&["browser_session_open", "browser_session_close", "progress_add", "progress_set_new_state"], &[]),
    (&["list_snapshots", "create_snapshot", "restore_snapshot", "workspace_fork", "summarize_project_file"], &[]),
];

/// Those that carry a person's keys and mouse.
pub(super) const FOR_TYPING: &[&str] = &["terminal_write", "browser_input"];

/// A tool that the administrator excludes by name is never among them.
pub(crate) fn allowed(
    all: Vec<(Definition, RunsIn)>,
    is_published: impl Fn(&str) -> bool,
    excluded: &[String],
) -> HashMap<&'static str, Entry> {
    let is_allowed = |name: &str| {
        let rule = RULES.iter().find(|(tools, _)| tools.contains(&name));
        let has_equal = |(_, equals): &(_, &[&str])| is_published(name) || equals.iter().any(|tool| is_published(tool));
        rule.is_some_and(has_equal) && excluded.iter().all(|other| other != name)
    };
    let allowed = all.into_iter().filter(|(definition, _)| is_allowed(definition.name()));
    allowed
        .map(|(definition, runs_in)| {
            (definition.name(), Entry { listed: listing::listed(&definition), definition, runs_in })
        })
        .collect()
}
