//! `read_file`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind};

use agentws_proto::tool::{Effect, Failure, Outcome, Output, Profile, Scope, Spec, Tool};
use agentws_sandbox_core::Context;
use agentws_sandbox_core::hash::Hashing;
use agentws_sandbox_core::text::{Encoding, Style, whole_characters};
use schemars::JsonSchema;
use serde::Deserialize;

use super::FOOTER_BYTES;
use super::page::{Page, Pager, Position};

const DEFAULT_LINES: u64 = 300;
/// Reading a file of this size takes about as long as handing it to another thread.
const MAX_INLINE_BYTES: u64 = 64 * 1024;
/// Beyond this, each page of a file would wait for seconds on a hash that no edit could use.
const MAX_HASHED_BYTES: u64 = 256 * 1024 * 1024;
const MIN_BUFFER_BYTES: u64 = 1024;
const MAX_BUFFER_BYTES: u64 = 64 * 1024;

/// How some binary formats begin.
const SIGNATURES: &[(&[u8], &str)] = &[
    (b"\x89PNG", "PNG image"),
    (b"\xFF\xD8\xFF", "JPEG image"),
    (b"GIF8", "GIF image"),
    (b"%PDF-", "PDF document"),
    (b"PK\x03\x04", "ZIP archive"),
    (b"\x1F\x8B", "gzip archive"),
    (b"\x7FELF", "ELF program"),
    (b"SQLite format 3", "SQLite database"),
];

/// Read a text file. Each line comes as `N: text`; the number is not part of the file. The result ends with how to
/// read on, if there is more, and the file's SHA-256. A binary file is only described.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadFile {
    /// Path of the file, relative to the project or absolute.
    file_path: String,
    /// First line to read, from 1.
    #[schemars(extend("x-aliases" = ["offset"]))]
    start_line: Option<u64>,
    /// Most lines to return. Default 300.
    #[schemars(range(min = 1), extend("x-aliases" = ["limit"]))]
    max_lines: Option<u64>,
    /// Bytes of the first line to skip, to go on inside a line that was cut.
    start_byte: Option<u64>,
}

impl Tool for ReadFile {
    type Context = Context;
    const SPEC: Spec = Spec {
        name: "read_file",
        scopes: &[Scope::WorkspaceRead],
        effect: Effect::ReadOnly,
        open_world: false,
        starts_programs: false,
        profiles: &[Profile::Chatgpt, Profile::Minimal, Profile::Reviewed, Profile::Semantic],
    };

    async fn run(self, context: &Context) -> Outcome {
        let place = context.resolve(&self.file_path)?;
        let (file, metadata) = place.open_file().map_err(|error| place.failure("read", &error))?;
        let size = metadata.len();
        let read = move |context: &Context| {
            self.read(file, size, context).map(Output::Text).map_err(|error| match error.kind() {
                ErrorKind::TimedOut => Failure::new(format!(
                    "`{place}` has {size} bytes, and that line was not reached in time. Use a command such as `tail`."
                )),
                _ => place.failure("read", &error),
            })
        };
        // Files in /proc claim to be empty, whatever they hold.
        if (1..=MAX_INLINE_BYTES).contains(&size) { read(context) } else { context.blocking(read).await }
    }
}

impl ReadFile {
    fn read(&self, file: File, size: u64, context: &Context) -> io::Result<String> {
        let capacity = size.saturating_add(1).clamp(MIN_BUFFER_BYTES, MAX_BUFFER_BYTES) as usize;
        let mut reader = BufReader::with_capacity(capacity, Hashing::new(file));
        let sample = reader.fill_buf()?;
        let format = SIGNATURES.iter().find(|(start, _)| sample.starts_with(start)).map(|(_, name)| name);
        let encoding = Encoding::detect(if sample.len() == capacity { whole_characters(sample) } else { sample });
        let storage = encoding.unwrap_or_default();
        reader.consume(storage.mark().len());

        let mut pager = Pager::new(storage.body(&mut reader), storage, context.deadline());
        let start = Position { line: self.start_line.unwrap_or(1).max(1), byte: self.start_byte.unwrap_or(0) };
        let room = context.max_result_bytes().saturating_sub(FOOTER_BYTES);
        let room = room.min(context.limits().max_read_bytes.unwrap_or(usize::MAX));
        let page = encoding.map(|_| pager.page(start, self.max_lines.unwrap_or(DEFAULT_LINES), room)).transpose()?;
        let total_lines = match (size <= MAX_HASHED_BYTES).then(move || pager.count_lines()) {
            Some(Err(error)) if error.kind() == ErrorKind::TimedOut => None,
            counted => counted.transpose()?,
        };

        let mut text = match page {
            Some(page) => {
                let summary = summarize(&page, start, total_lines, Style { encoding: storage, crlf: page.crlf });
                page.text + &summary
            }
            None => format!(
                "[Binary file{}, {size} bytes. Use a command to inspect it.]\n",
                format.map(|name| format!(" ({name})")).unwrap_or_default()
            ),
        };
        text += &match total_lines {
            Some(_) => format!("SHA-256: {}", reader.into_inner().finish()),
            None => format!("SHA-256: not computed, because the file is large ({size} bytes)."),
        };
        Ok(text)
    }
}

/// The line that says what a page holds, and how to get the next.
fn summarize(page: &Page, start: Position, total_lines: Option<u64>, style: Style) -> String {
    let of_total = total_lines.map(|total| format!(" of {total}")).unwrap_or_default();
    let held = match (page.lines, total_lines) {
        (0, Some(0)) => "The file is empty.".to_owned(),
        (0, Some(total)) => format!("Nothing there: the file ends at line {total}."),
        (0, None) => "Nothing there: the file ends earlier.".to_owned(),
        (lines, _) => format!("Lines {}-{}{of_total}.", start.line, start.line + lines - 1),
    };
    let stored = if style == Style::default() { String::new() } else { format!(" Stored as {style}.") };
    let onward = match page.next {
        None => String::new(),
        Some(Position { line, byte: 0 }) => format!(" Go on with start_line={line}."),
        Some(Position { line, byte }) => format!(" The line was cut. Go on with start_line={line} start_byte={byte}."),
    };
    format!("[{held}{stored}{onward}]\n")
}
