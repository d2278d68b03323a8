//! The diff of a change that has been made. Undo keeps only what was replaced, so the other side is looked for.

use std::sync::Arc;

use agentws_proto::tool::Failure;

use super::diff_of_contents;
use super::state::{Difference, State};
use crate::paths::Place;
use crate::store::StoredPath;
use crate::{Context, hash};

impl Context {
    pub(super) fn diff_of_past(
        &self,
        moved: Option<&[StoredPath; 2]>,
        differences: &[Difference],
    ) -> Result<String, Failure> {
        let mut diff = String::new();
        if let Some([from, to]) = moved {
            diff += &format!("[Moved {} to {}.]\n", self.view.exact(&from.0)?, self.view.exact(&to.0)?);
        }
        for (shown, step) in differences.iter().enumerate() {
            if diff.len() > self.max_result_bytes() / 2 || self.is_late() {
                return Ok(format!("{diff}[{} more paths are not shown.]\n", differences.len() - shown));
            }
            diff += &self.diff_of_step(&self.view.exact(&step.path.0)?, step)?;
        }
        Ok(diff)
    }

    fn diff_of_step(&self, place: &Place, step: &Difference) -> Result<String, Failure> {
        let old = self.kept_contents(&step.before)?;
        let mut note = String::new();
        let new = match &step.after {
            // A later change has kept it, or else it may still be in the file.
            State::File { sha256, .. } => self.kept_contents(&step.after).ok().flatten().or_else(|| {
                let present = place.read_whole().ok().map(Arc::new);
                if present.as_ref().is_none_or(|bytes| hash::sha256(bytes) != *sha256) {
                    note = format!("[Something else has changed {place} since. This compares with how it is now.]\n");
                }
                present
            }),
            _ => None,
        };
        let diff = note + &diff_of_contents(place, old, new);
        Ok(match &step.after {
            _ if !diff.is_empty() => diff,
            State::Missing => format!("[Removed {place}.]\n"),
            State::Link(target) => format!("[Linked {place} to {}.]\n", target.0.display()),
            State::Mode(mode) => format!("[Set the mode of {place} to {mode:o}.]\n"),
            State::Folder { .. } => format!("[Made the folder {place}.]\n"),
            State::File { .. } => format!("[The contents of {place} are the same.]\n"),
        })
    }
}
