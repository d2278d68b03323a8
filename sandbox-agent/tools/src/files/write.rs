//! `write_file`.

use agentws_proto::tool::{Effect, Failure, Outcome, Output, Profile, Scope, Spec, Tool};
use agentws_sandbox_core::text::Style;
use agentws_sandbox_core::transaction::Draft;
use agentws_sandbox_core::{Context, hash};
use schemars::JsonSchema;
use serde::Deserialize;

/// Create a text file, or replace all of one. Missing folders are made. An existing file keeps its mode, links,
/// encoding and CRLF line endings. Returns the new SHA-256.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WriteFile {
    /// Path of the file, relative to the project or absolute.
    file_path: String,
    /// The whole new text, without line numbers.
    contents: String,
    /// Write only if the file still has this SHA-256, from read_file.
    expected_sha256: Option<String>,
}

impl Tool for WriteFile {
    type Context = Context;
    const SPEC: Spec = Spec {
        name: "write_file",
        scopes: &[Scope::WorkspaceRead, Scope::WorkspaceWrite],
        effect: Effect::Overwrites,
        open_world: false,
        starts_programs: false,
        profiles: &[Profile::Chatgpt, Profile::Minimal, Profile::Semantic],
    };

    async fn run(self, context: &Context) -> Outcome {
        let place = context.resolve(&self.file_path)?;
        if self.file_path.ends_with(std::path::is_separator) {
            return Err(Failure::new(format!("`{place}/` names a folder. Add the name of the file to write.")));
        }
        context.transact(vec![place], move |drafts| self.plan(&mut drafts[0])).await
    }
}

impl WriteFile {
    fn plan(&self, draft: &mut Draft) -> Outcome {
        draft.expect_sha256(self.expected_sha256.as_deref())?;
        let place = draft.place();
        let style = draft.original().and_then(Style::of).unwrap_or_default();
        let bytes = style.encode(&self.contents).map_err(|lacking| {
            Failure::new(format!(
                "`{place}` is stored as {}, which has no {lacking:?}, so nothing was written. \
                 Leave that character out, or first convert the file to UTF-8 (for example with `iconv`).",
                style.encoding
            ))
        })?;
        let verb = if draft.original().is_some() { "Replaced" } else { "Created" };
        let kept = if style == Style::default() { String::new() } else { format!(", kept as {style}") };
        let report = format!("{verb} `{place}` ({} bytes{kept}).\nSHA-256: {}", bytes.len(), hash::sha256(&bytes));
        draft.write(bytes);
        Ok(Output::Text(report))
    }
}
