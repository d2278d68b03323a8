//! Reading a document, by chunk or by page.

use std::collections::BTreeSet;

use agentws_proto::tool::Size;
use agentws_sandbox_core::prelude::*;

use super::{Document, SHOWN};
use crate::project::{Notes, Which};
use crate::{NOTES, RESULT_MARGIN_BYTES, json_bytes, store};

const DEFAULT_CHARS: usize = 10_000;
const MAX_CHARS: usize = 100_000;

/// The pages, from 1, that a text such as `1-3,5` names.
fn parse_ranges(ranges: &str, count: usize) -> Result<BTreeSet<usize>, Failure> {
    let range = |part: &str| {
        let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
        let last = if last.trim().is_empty() { count } else { last.trim().parse().ok()? };
        let first = first.trim().parse().ok().filter(|first| (1..=last.min(count)).contains(first))?;
        Some(first..=last.min(count))
    };
    let parts = ranges.trim_matches(['[', ']']).split([',', ';']).filter(|part| !part.trim().is_empty());
    let pages = parts.map(range).try_fold(BTreeSet::new(), |mut pages, range| {
        pages.extend(range?);
        Some(pages)
    });
    let invalid = || failure!(Invalid, "`pages` must be like 1-3,5, and within this document's 1 to {count}.");
    pages.filter(|pages| !pages.is_empty()).ok_or_else(invalid)
}

/// The text of some pages, or of all. Those of a PDF are headed by their numbers.
pub(crate) fn join_pages(pages: Vec<String>, is_pdf: bool, ranges: Option<&str>) -> Result<String, Failure> {
    if !is_pdf {
        let no_pages = failure!(Invalid, "Only a PDF has pages. Leave `pages` out.");
        return if ranges.is_some() { Err(no_pages) } else { Ok(pages.concat()) };
    }
    let wanted = parse_ranges(ranges.unwrap_or("1-"), pages.len())?;
    Ok(wanted.into_iter().map(|number| format!("[Page {number}]\n{}\n\n", pages[number - 1])).collect())
}

impl Document {
    pub fn text(&self, notes: &Notes, ranges: Option<&str>) -> store::Result<String> {
        let mut query = notes.db.prepare("SELECT text FROM pages WHERE document = ? ORDER BY number")?;
        let pages = query.query_map([&self.file_id], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?;
        // Masked whole, since a chunk could end inside a value.
        Ok(notes.context.secrets().conceal(join_pages(pages, self.is_pdf, ranges)?))
    }
}

/// Read a document's text, a chunk at a time or by pages. Go on from `next_start` if there is one.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadProjectFile {
    #[serde(flatten)]
    project: Which,
    /// From list_file.
    #[schemars(extend("x-aliases" = ["filename"]))]
    file_id: String,
    /// The first character, from 0. With `pages`, it counts within them.
    start: Option<usize>,
    /// How many characters, up to 100000. Default: 10000, or all of `pages`.
    length: Option<usize>,
    /// Pages of a PDF, such as `1-3,5`.
    pages: Option<String>,
}

impl Tool<Context> for ReadProjectFile {
    const SPEC: Spec = READS
        .tool("read_project_file", ReadOnly, Callers::PROJECT_GUESTS.and_console(SHOWN), about::PROJECT)
        .profiles(NOTES)
        .reach(Reach::ReadDocuments);
    const RETURNS: Returns = Returns::RECORD.shown_as(Layout::body("content")).sized(Size::Paged);

    async fn run(self, context: &Context) -> Outcome {
        let read = move |notes: &Notes| {
            let document = Document::find(notes, &self.file_id)?;
            let text = document.text(notes, self.pages.as_deref())?;
            let usual = if self.pages.is_some() { MAX_CHARS } else { DEFAULT_CHARS };
            let start = self.start.unwrap_or(0);
            let length = self.length.filter(|length| *length > 0).unwrap_or(usual);
            let mut used = RESULT_MARGIN_BYTES + json_bytes(&document.filename);
            let fits = |(index, letter): &(usize, char)| {
                used += json_bytes(letter) - "\"\"".len();
                *index == 0 || used <= notes.context.max_result_bytes()
            };
            let chunk = text.chars().skip(start).take(length.min(MAX_CHARS)).enumerate().take_while(fits);
            let content: String = chunk.map(|(_, letter)| letter).collect();
            let chars = content.chars().count();
            let total = text.chars().count();
            let next_start = Some(start.saturating_add(chars)).filter(|next| *next < total);
            let note = match document.ocr_state(notes)? {
                "running" => Some("OCR is still running, so scanned pages may be blank. Read them again shortly."),
                "needed" | "failed" => Some("Scanned pages are blank until ocr_project_files has read them."),
                _ => None,
            };
            Ok(json!({
                "file_id": document.file_id,
                "filename": document.filename,
                "start": start,
                "content": content,
                "chars": chars,
                "total_chars": total,
                "total_pages": document.is_pdf.then_some(document.pages),
                "truncated": next_start.is_some(),
                "next_start": next_start,
                "note": note,
            }))
        };
        Output::record(self.project.read(context, read).await?)
    }
}
