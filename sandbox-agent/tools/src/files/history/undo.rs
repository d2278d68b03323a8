//! `undo_changes`.

use agentws_sandbox_core::history::Change;
use agentws_sandbox_core::prelude::*;

use crate::files::{EDITORS, counted};

const MAX_LISTED: usize = 50;

/// List recent changes made by file tools (with no arguments), or revert some. Changes made by commands are not
/// recorded. An undo is a change too, so it can be undone.
#[derive(Deserialize, JsonSchema)]
pub(super) struct UndoChanges {
    /// Revert this change.
    #[schemars(extend("x-aliases" = ["id"]))]
    change_id: Option<String>,
    /// Revert your last so many changes in this project.
    #[schemars(extend("x-aliases" = ["last", "steps"]))]
    count: Option<usize>,
    /// Revert even if that overwrites later edits.
    force: Option<bool>,
}

impl Tool<Context> for UndoChanges {
    const SPEC: Spec = WRITES.tool("undo_changes", Destructive, EDITORS, &[]).profiles(&[Chatgpt, Semantic]);
    const RETURNS: Returns = Returns::TEXT;

    async fn run(self, context: &Context) -> Outcome {
        context.blocking(move |context| self.undo(context).map(Output::Text)).await
    }
}

impl UndoChanges {
    fn undo(&self, context: &Context) -> Result<String, Failure> {
        let changes = context.changes().list()?;
        let chosen: Vec<_> = match (self.change_id.as_deref().map(str::trim), self.count.unwrap_or(0)) {
            (None, 0) => return Ok(list(&changes)),
            (None, count) => {
                let last: Vec<_> = changes.iter().filter(|change| change.is_next_to_undo()).take(count).collect();
                if last.len() < count {
                    let there_are = counted(last.len(), "change");
                    bail!(Invalid, "Nothing was undone: you have {there_are} to undo here.\n{}", list(&changes));
                }
                last
            }
            (Some(id), 0 | 1) => vec![changes.iter().find(|change| change.id() == id).ok_or_else(|| {
                failure!(NotFound, "There is no change `{id}`; it may have expired.").advise(list(&changes))
            })?],
            (Some(_), _) => bail!(Invalid, "Give either `change_id` or `count`, not both."),
        };
        let mut report = String::new();
        for change in chosen {
            let done =
                context.changes().undo(change, self.force == Some(true)).map_err(|failure| failure.after(&report))?;
            report += &format!("Undid {change}\n");
            report.extend(done.warning.map(|warning| format!("[{warning}]\n")));
        }
        Ok(report)
    }
}

fn list(changes: &[Change]) -> String {
    let listed = changes.iter().filter(|change| change.is_in_project()).take(MAX_LISTED);
    match listed.map(|change| format!("{change}\n")).collect::<String>() {
        lines if lines.is_empty() => "No changes are recorded in this project.".to_owned(),
        lines => format!("{lines}[Newest first. To revert, pass `change_id` or `count`.]"),
    }
}
