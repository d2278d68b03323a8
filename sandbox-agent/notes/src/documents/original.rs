//! A document as it was added, for the console's download.

use agentws_sandbox_core::prelude::*;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Document, SHOWN};
use crate::project::{Notes, Which};

/// A part of a document's bytes.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ViewDocument {
    #[serde(flatten)]
    project: Which,
    /// From list_file.
    file_id: String,
    /// The last `next_offset`.
    offset: Option<usize>,
}

impl Tool<Context> for ViewDocument {
    const SPEC: Spec =
        READS.tool("view_document", ReadOnly, Callers::PROJECT_GUESTS.only_console(SHOWN), about::PROJECT);

    async fn run(self, context: &Context) -> Outcome {
        let read = move |notes: &Notes| {
            let contents = Document::find(notes, &self.file_id)?.original(notes)?;
            let start = self.offset.unwrap_or(0).min(contents.len());
            let end = contents.len().min(start + notes.context.max_result_bytes() / 2);
            let next_offset = (end < contents.len()).then_some(end);
            Ok(json!({"base64": STANDARD.encode(&contents[start..end]), "next_offset": next_offset}))
        };
        Output::record(self.project.read(context, read).await?)
    }
}
