//! The tools that the guest of one project may call. Both the gateway and the agent refuse any other.

const FOR_READERS: &[&str] = &[
    "generate_task_ids",
    "get_agents_md_best_practices_and_examples",
    "list_file",
    "list_project_logs",
    "list_projects",
    "project_context",
    "project_memory_get",
    "read_agent",
    "read_progress",
    "read_project_file",
    "review_scratchpad",
    "view_document",
];
const FOR_WRITERS: &[&str] = &[
    "add_project_file",
    "delete_project_file",
    "ocr_project_files",
    "progress_add",
    "progress_set_new_state",
    "project_checkpoint",
    "project_memory_set",
    "revert_project",
    "scratchpad_append_common_memory",
    "scratchpad_initialize",
    "scratchpad_update_task",
    "write_agent",
];

/// Whether such a guest may call `tool`.
pub fn may_call(tool: &str, may_write: bool) -> bool {
    FOR_READERS.contains(&tool) || (may_write && FOR_WRITERS.contains(&tool))
}
