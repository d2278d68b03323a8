//! The output of one stream: its head and its tail, as bytes, addressed by offsets into all that was ever written.

use crate::text::{from_character_start, whole_characters};

const HEAD_BYTES: usize = 256 * 1024;
const TAIL_BYTES: usize = 768 * 1024;
/// How far the tail may overgrow, so that it is not moved for every write.
const SLACK_BYTES: usize = 256 * 1024;
const MAX_LAST_LINE_BYTES: usize = 200;

/// Which part of the output to read.
#[derive(Clone, Copy, Debug)]
pub enum Window {
    /// All of it, without its middle if it is too long.
    Ends,
    /// The latest lines.
    Latest {
        /// How many.
        lines: usize,
    },
    /// The lines from an offset on.
    From {
        /// Where to start.
        offset: u64,
        /// How many.
        lines: usize,
    },
}

/// Some output, as text.
#[derive(Debug)]
pub struct Excerpt {
    /// The text, with a note wherever bytes were left out.
    pub text: String,
    /// The offset to go on from.
    pub next: u64,
    /// Whether bytes before `next` were left out.
    pub truncated: bool,
    /// Whether there is output after `next` already.
    pub more: bool,
}

/// One stream's output.
#[derive(Debug, Default)]
pub struct Log {
    /// The head, then the tail. What was dropped lay at `HEAD_BYTES`.
    kept: Vec<u8>,
    dropped: u64,
    dropped_lines: u64,
    closed: bool,
}

impl Log {
    pub(super) fn append(&mut self, bytes: &[u8]) {
        self.kept.extend_from_slice(bytes);
        if self.kept.len() > HEAD_BYTES + TAIL_BYTES + SLACK_BYTES {
            let middle = HEAD_BYTES..self.kept.len() - TAIL_BYTES;
            self.dropped += middle.len() as u64;
            self.dropped_lines += memchr::memchr_iter(b'\n', &self.kept[middle.clone()]).count() as u64;
            self.kept.drain(middle);
        }
    }

    pub(super) fn close(&mut self) {
        self.closed = true;
    }

    /// The offset after the last byte that can be read.
    pub fn end(&self) -> u64 {
        self.readable().len() as u64 + self.dropped
    }

    /// The offset that follows this many lines, or the nearest that is known.
    pub fn offset_after_lines(&self, lines: u64) -> u64 {
        let after = |bytes: &[u8], lines: u64| match lines.checked_sub(1) {
            None => Some(0),
            Some(last) => memchr::memchr_iter(b'\n', bytes).nth(last.try_into().ok()?).map(|at| at as u64 + 1),
        };
        let (head, tail) = self.parts(0);
        let before_tail = memchr::memchr_iter(b'\n', head).count() as u64 + self.dropped_lines;
        after(head, lines)
            .or_else(|| (lines <= before_tail).then_some(head.len() as u64))
            .or_else(|| Some(self.end() - tail.len() as u64 + after(tail, lines - before_tail)?))
            .unwrap_or(self.end())
    }

    /// Whether `text` occurs at or after `offset`.
    pub fn contains(&self, offset: u64, text: &str) -> bool {
        <[_; 2]>::from(self.parts(offset)).iter().any(|part| memchr::memmem::find(part, text.as_bytes()).is_some())
    }

    /// Reads about `max_bytes` at most, and never half of a character.
    pub fn read(&self, window: Window, max_bytes: usize) -> Excerpt {
        let end = self.end();
        let (front, omitted, back, next) = match window {
            Window::Ends if self.dropped == 0 && end <= max_bytes as u64 => (self.readable(), 0, &[][..], end),
            Window::Ends => {
                let (head, tail) = self.parts(0);
                let front = first_bytes(if self.dropped == 0 { tail } else { head }, max_bytes / 2);
                let back = last_bytes(tail, max_bytes - front.len());
                (front, end - (front.len() + back.len()) as u64, back, end)
            }
            Window::Latest { lines } => {
                let back = last_lines(last_bytes(self.parts(0).1, max_bytes), lines);
                (&[][..], end - back.len() as u64, back, end)
            }
            Window::From { offset, lines } => {
                let offset = offset.min(end);
                let (part, start) = match self.parts(offset) {
                    ([], tail) => (tail, end - tail.len() as u64),
                    (head, _) => (head, offset),
                };
                let back = first_lines(first_bytes(part, max_bytes), lines);
                (&[][..], start - offset, back, start + back.len() as u64)
            }
        };
        let mut text = String::from_utf8_lossy(front).into_owned();
        if omitted > 0 {
            let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            text += &format!("{gap}[... {omitted} bytes omitted ...]\n");
        }
        text += &String::from_utf8_lossy(back);
        Excerpt { text, next, truncated: omitted > 0, more: next < end }
    }

    /// The end of the last line that is not blank.
    pub(super) fn last_line(&self) -> String {
        let end = String::from_utf8_lossy(last_bytes(self.readable(), MAX_LAST_LINE_BYTES));
        end.trim_end().rsplit(['\n', '\r']).next().unwrap_or_default().to_owned()
    }

    /// The start of a character is held back while its end may still come.
    fn readable(&self) -> &[u8] {
        if self.closed { &self.kept } else { whole_characters(&self.kept) }
    }

    /// What is kept from `offset` on: the part before the dropped bytes, and the part that runs to the end.
    fn parts(&self, offset: u64) -> (&[u8], &[u8]) {
        fn skip(bytes: &[u8], count: u64) -> &[u8] {
            usize::try_from(count).ok().and_then(|count| bytes.get(count..)).unwrap_or_default()
        }
        let (head, tail) = self.readable().split_at(if self.dropped == 0 { 0 } else { HEAD_BYTES });
        (skip(head, offset), skip(tail, offset.saturating_sub(head.len() as u64 + self.dropped)))
    }
}

fn first_bytes(bytes: &[u8], count: usize) -> &[u8] {
    if bytes.len() <= count { bytes } else { whole_characters(&bytes[..count]) }
}

fn last_bytes(bytes: &[u8], count: usize) -> &[u8] {
    if bytes.len() <= count { bytes } else { from_character_start(&bytes[bytes.len() - count..]) }
}

fn first_lines(bytes: &[u8], count: usize) -> &[u8] {
    &bytes[..bytes.split_inclusive(|byte| *byte == b'\n').take(count).map(<[u8]>::len).sum()]
}

fn last_lines(bytes: &[u8], count: usize) -> &[u8] {
    let length: usize = bytes.split_inclusive(|byte| *byte == b'\n').rev().take(count).map(<[u8]>::len).sum();
    &bytes[bytes.len() - length..]
}
