//! The MCP `instructions`: how to work here, told with only the tools that the install lists.
//!
//! Codex shows a model their first 240 characters, and later repeats all of them for each tool. Others cut their end.
//! So the essentials come first, then the administrator's policy, and then what the tools' own descriptions cannot say.

use agentws_proto::tool::{Profile, Scopes};

use crate::catalogue::Catalogue;

/// Each sentence comes after the tools that it needs.
type Advice = &'static [(&'static [&'static str], &'static str)];

const ESSENTIALS: Advice = &[
    (&["open_project", "project_context"], "Start with open_project, then project_context."),
    (&["init_project", "project_context"], "project_context recalls a project."),
];
const POLICY_EXISTS: &str = "You must follow the administrator's policy";
const ADVICE: Advice = &[
    (
        &["prepare_changes", "apply_changes"],
        "Show the user the diffs of prepare_changes, and call apply_changes only once they agree.",
    ),
    (&["run_command"], "Ask before you deploy, publish or delete what you did not make."),
    (&["run_command"], "Never ask for a secret's value: name a stored one in secret_refs."),
    (&["run_command"], "Work on a branch, and run the tests before you finish."),
    (&["exec_vps"], "If exec_vps returns a process_id, repeat the call with it."),
    (&["replace_in_file", "apply_patch"], "Edit with replace_in_file or apply_patch."),
    (&["create_snapshot"], "Call create_snapshot before a risky step."),
    (&["progress_add", "project_checkpoint"], "Keep long work in progress_add and project_checkpoint."),
    (&["run_project_check"], "Call run_project_check only when asked."),
    (&["port_preview", "export_file"], "port_preview and export_file give the user links."),
    (&["browser_session_open"], "Check pages with browser_session_open."),
    (&["read_agent", "write_agent"], "Keep what every later chat must know in AGENTS.md, with write_agent."),
    (&["scratchpad_initialize"], "For working notes on one job, use scratchpad_initialize."),
    (&["list_file", "read_project_file"], "list_file and read_project_file give the project's documents."),
    (&["cdp_list_targets", "cdp_call"], "For the browser, take a target from cdp_list_targets and use cdp_call."),
];
/// Without the policy. Advice that does not fit is left out, from the end.
const MAX_OWN_CHARS: usize = 700;

pub(crate) fn instructions(catalogue: &Catalogue, policy: Option<&str>) -> String {
    let is_listed = |tool: &&str| catalogue.listed(Scopes::all()).any(|listed| listed.name == *tool);
    let usable = |advice: Advice| advice.iter().filter(|(tools, _)| tools.iter().all(is_listed)).map(|(_, text)| *text);
    let purpose = match catalogue.profile {
        Profile::Readonly => "These tools read the user's workspace, and cannot change it.",
        Profile::Reviewed => "These tools work on the user's projects with no shell. Sensitive files are out of reach.",
        Profile::Notes => "These tools keep each project's notes and tasks from one chat to the next.",
        _ => "These tools work on the user's own computer, whose files last between chats.",
    };
    let mut text = [purpose].into_iter().chain(usable(ESSENTIALS).take(1)).collect::<Vec<_>>().join(" ");
    let policy = policy.map(str::trim).unwrap_or_default();
    let mut separator = " ";
    if !policy.is_empty() {
        let source = if is_listed(&"project_context") { ", which project_context also shows" } else { "" };
        text += &format!(" {POLICY_EXISTS}{source}:\n{policy}");
        separator = "\n\n";
    }
    for advice in usable(ADVICE) {
        if text.len() - policy.len() + separator.len() + advice.len() > MAX_OWN_CHARS {
            break;
        }
        text = text + separator + advice;
        separator = " ";
    }
    text
}
