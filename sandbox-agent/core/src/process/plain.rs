//! Output as a model should read it: without escape sequences, and with only the last state of a redrawn line.
//!
//! A terminal's parser would not do. It turns bytes into characters one at a time, and after a stray escape in binary
//! output it can swallow all that follows. Here plain text is copied whole, and no sequence outlasts its line.

use super::Log;

const BELL: u8 = 0x07;
const BACKSPACE: u8 = 0x08;
const ESCAPE: u8 = 0x1b;
/// The most spaces that one move to the right stands for.
const MAX_GAP: usize = 200;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Within {
    #[default]
    Text,
    Escape,
    /// After `ESC (` and its like, which one more character ends.
    Designation,
    /// After `ESC [`, with the number so far.
    Control(usize),
    /// After `ESC ]` and its like: a title, a link or an image.
    Payload,
}

/// The state of one stream between reads.
#[derive(Default)]
pub(super) struct Plain {
    within: Within,
    /// Where in its row the next text goes, if the cursor has moved back.
    column: Option<usize>,
    /// Whether the control sequence has had a `;`, so that its number is not its first.
    has_separator: bool,
    /// How many columns a jump of the cursor has left out before the open line.
    indent: usize,
    /// A terminal's width. A pipe has none.
    pub(super) width: Option<usize>,
}

impl Plain {
    pub(super) fn write(&mut self, mut bytes: &[u8], log: &mut Log) {
        while let Some(&byte) = bytes.first() {
            let (within, used) = match (self.within, byte) {
                (Within::Text, _) => match self.text_length(bytes) {
                    0 => (self.obey(byte, log), 1),
                    length => {
                        self.print(&bytes[..length], log);
                        (Within::Text, length)
                    }
                },
                (Within::Payload, BELL) => (Within::Text, 1),
                (Within::Payload, _) if byte != ESCAPE && byte != b'\n' => (Within::Payload, 1),
                (_, ..b' ' | 0x7f..) => (Within::Text, 0),
                (Within::Escape, b'[') | (Within::Control(_), b';') => {
                    self.has_separator = byte == b';';
                    (Within::Control(0), 1)
                }
                (Within::Escape, b']' | b'P' | b'X' | b'^' | b'_') => (Within::Payload, 1),
                (Within::Escape | Within::Designation, b' '..=b'/') => (Within::Designation, 1),
                (Within::Control(number), b'0'..=b'9') => {
                    (Within::Control(number.saturating_mul(10).saturating_add((byte - b'0').into())), 1)
                }
                (Within::Control(_), ..b'@') => (self.within, 1),
                (Within::Control(number), _) => {
                    self.control(byte, number, log);
                    (Within::Text, 1)
                }
                _ => (Within::Text, 1),
            };
            self.within = within;
            bytes = &bytes[used..];
        }
    }

    /// In a pipe, other control characters may be data.
    fn text_length(&self, bytes: &[u8]) -> usize {
        let end = match self.width {
            None => memchr::memchr3(ESCAPE, b'\r', BACKSPACE, bytes),
            Some(_) => bytes.iter().position(|byte| *byte < b' ' && !matches!(byte, b'\n' | b'\t')),
        };
        end.unwrap_or(bytes.len())
    }

    fn obey(&mut self, byte: u8, log: &mut Log) -> Within {
        match byte {
            ESCAPE => return Within::Escape,
            b'\r' => self.column = Some(0),
            BACKSPACE => self.control(b'D', 1, log),
            _ => {}
        }
        Within::Text
    }

    fn control(&mut self, command: u8, number: usize, log: &mut Log) {
        let count = number.max(1);
        match (command, self.column) {
            (b'C', None) => log.append(&[b' '; MAX_GAP][..count.min(MAX_GAP)]),
            (b'C', Some(column)) => self.column = Some(column.saturating_add(count)),
            (b'D', Some(column)) => self.column = Some(column.saturating_sub(count)),
            (b'D', None) => self.column = self.row(log).map(|row| characters(row).count().saturating_sub(count)),
            (b'G', _) => self.column = Some(count - 1),
            // A whole row that is wiped stays until something replaces it, so that a last state is not lost.
            (b'K', Some(1..)) if number == 0 => self.erase_from_cursor(log),
            // A program that draws all over the screen goes on in another row.
            (b'H' | b'f' | b'd', _) => {
                self.column = None;
                if let Some(length) = self.wrap_filler(log) {
                    return log.retract(length);
                }
                self.indent = if self.has_separator { count - 1 } else { 0 };
                if log.open_line().is_none_or(|line| !line.is_empty()) {
                    log.append(b"\n");
                }
            }
            _ => {}
        }
    }

    fn print(&mut self, text: &[u8], log: &mut Log) {
        if text[0] != b'\n' {
            self.erase_from_cursor(log);
        } else if self.column.take() == Some(0) && self.width.is_none() {
            // In a pipe, CRLF is how the data ends its lines.
            log.append(b"\r");
        }
        if self.indent > 0 && text.contains(&b'\n') {
            self.indent = 0;
        }
        log.append(text);
    }

    fn erase_from_cursor(&mut self, log: &mut Log) {
        let Some(column) = self.column.take() else { return };
        match self.row(log).map(|row| characters(row).nth(column).map_or(0, |start| row.len() - start)) {
            Some(count) => log.retract(count),
            None => log.append(b"\n"),
        }
    }

    /// Vim makes a row wrap by writing its last character twice, and then moves back over the second. This is the
    /// length of that one, if the open line ends so.
    fn wrap_filler(&self, log: &Log) -> Option<usize> {
        let width = self.width?;
        let line = log.open_line()?;
        let (before, last) = line.split_at(characters(line).last()?);
        let starts_row = self.indent.saturating_add(characters(before).count()).is_multiple_of(width);
        (starts_row && before.ends_with(last)).then_some(last.len())
    }

    /// The part of the open line that the cursor can move in: in a terminal, what follows the last wrap.
    fn row<'a>(&self, log: &'a Log) -> Option<&'a [u8]> {
        let line = log.open_line()?;
        Some(&line[self.width.and_then(|width| characters(line).step_by(width).last()).unwrap_or(0)..])
    }
}

/// The offsets at which characters start.
fn characters(bytes: &[u8]) -> impl Iterator<Item = usize> {
    (0..bytes.len()).filter(|at| bytes[*at] & 0xC0 != 0x80)
}
