//! The MCP `instructions`: how to work here, told with only the tools that the profile publishes.

use agentws_proto::tool::Profile;

use crate::catalogue::Catalogue;

/// Advice, after the tools that it needs. Some clients read only the first 512 characters, so order matters.
const ADVICE: &[(&[&str], &str)] = &[
    (&["list_projects", "open_project"], "Choose a project with list_projects and open_project."),
    (&["list_projects", "init_project"], "list_projects shows the projects, and init_project starts one."),
    (&["project_context"], "Then call project_context."),
    (&["list_files"], "Look around with list_files, and read a file before you change it."),
    (
        &["prepare_changes", "apply_changes"],
        "To change files, call prepare_changes, show the user its diffs, and call apply_changes only once they agree.",
    ),
    (
        &["run_command", "get_process_output"],
        "A command that outlasts the call keeps running and returns a process_id: follow it with \
         get_process_output, and do not start it again.",
    ),
    (&["exec_vps"], "If exec_vps returns a process_id, repeat the call with it to wait for that command."),
    (&["run_command"], "In a repository, work on a branch, and run the project's tests before you say you are done."),
    (&["run_command"], "Ask the user before you deploy, publish or delete anything that you did not make."),
    (
        &["start_process", "terminal_open"],
        "Use start_process for servers, and terminal_open for what needs a keyboard.",
    ),
    (&["run_command"], "Never ask for a secret's value: name a stored one in secret_refs."),
    (&["replace_in_file", "apply_patch"], "Edit with replace_in_file or apply_patch, not with a command."),
    (
        &["progress_add", "progress_set_new_state", "project_checkpoint"],
        "Track work that outlasts a chat with progress_add and progress_set_new_state, and call project_checkpoint \
         before you stop.",
    ),
    (&["read_agent", "write_agent"], "Keep what every later chat must know in AGENTS.md, with write_agent."),
    (&["scratchpad_initialize"], "For working notes on one job, use scratchpad_initialize."),
    (&["list_file", "read_project_file"], "list_file and read_project_file give the project's documents."),
    (&["scratchpad_subagent"], "scratchpad_subagent hands a focused question to another model."),
    (&["project_verify"], "project_verify runs the tests and other checks."),
    (&["run_project_check"], "Call run_project_check only when the user asks for a check."),
    (&["undo_changes"], "undo_changes reverts what file tools did."),
    (&["create_snapshot"], "Call create_snapshot before a risky step."),
    (
        &["browser_session_open", "browser_session_interact"],
        "Check a web page with browser_session_open, and give browser_session_interact several actions at once.",
    ),
    (&["port_preview"], "To show the user a running web app, give them a link from port_preview."),
    (&["export_file", "import_file"], "export_file and import_file pass files of any size to and from the user."),
    (&["cdp_list_targets", "cdp_call"], "For the browser, take a target from cdp_list_targets and use cdp_call."),
    (
        &["deployment_status", "deployment_preflight"],
        "To deploy, start with deployment_status and deployment_preflight.",
    ),
    (&["workspace_status"], "If the workspace does not answer, workspace_status says why."),
];

pub(crate) fn instructions(catalogue: &Catalogue, policy: Option<&str>) -> String {
    let mut text = match catalogue.profile {
        Profile::Readonly => "These tools read the user's workspace, and cannot change it.",
        Profile::Reviewed => "These tools work on the user's projects with no shell. Sensitive files are out of reach.",
        Profile::Notes => "These tools keep each project's notes and tasks from one chat to the next.",
        _ => "These tools work on the user's own computer, a workspace whose files last from one chat to the next.",
    }
    .to_owned();
    for (_, advice) in ADVICE.iter().filter(|(tools, _)| tools.iter().all(|tool| catalogue.published(tool).is_some())) {
        text.push(' ');
        text.push_str(advice);
    }
    if let Some(policy) = policy.map(str::trim).filter(|policy| !policy.is_empty()) {
        text.push_str("\n\nThe administrator's policy:\n");
        text.push_str(policy);
    }
    text
}
