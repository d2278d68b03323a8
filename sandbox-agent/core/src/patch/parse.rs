//! Reading patches as models write them: unified diffs, git diffs, the `*** Begin Patch` format, and mixtures.
//!
//! Line counts in headers are not trusted. Prose, code fences and heredoc markers around a patch are passed over, but
//! a line that looks like part of a change is either understood or an error.

use super::names;

const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";
const MAX_QUOTED_BYTES: usize = 80;
/// Lines that git puts between the start of a file and its hunks, and that say nothing which is needed.
const PASSED_HEADERS: &[&str] = &["similarity index ", "dissimilarity index ", "Index: ", "===="];

#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error(
        "No file is named in it. Start each file with `--- a/PATH` and `+++ b/PATH`, or with `*** Update File: PATH`, \
         `*** Add File: PATH` or `*** Delete File: PATH`."
    )]
    NoFiles,
    #[error("Line {number} (`{text}`) {problem}.")]
    Line { number: usize, text: String, problem: &'static str },
    #[error("It changes nothing in `{0}`: a hunk needs a line that starts with `-` or `+`.")]
    NoChange(String),
    #[error("It changes `{0}` as a binary file, which it cannot do. Use `git apply`.")]
    Binary(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Action {
    #[default]
    Update,
    Add,
    Delete,
    Move,
    Copy,
}

#[derive(Debug, Default)]
pub struct FilePatch<'a> {
    pub action: Action,
    pub path: String,
    /// What the headers may mean instead, if `path` does not exist.
    pub other_path: Option<String>,
    /// Where a move or a copy goes.
    pub destination: String,
    /// Git's, with the type of file in it.
    pub mode: Option<u32>,
    pub hunks: Vec<Hunk<'a>>,
    pub is_git: bool,
    is_binary: bool,
    has_names: bool,
}

#[derive(Debug, Default)]
pub struct Hunk<'a> {
    /// Lines of the file that come before it, each after the last.
    pub anchors: Vec<&'a str>,
    /// Where its header says that it starts, counted from 0.
    pub hint: Option<usize>,
    pub lines: Vec<Line<'a>>,
    pub is_at_end: bool,
    pub old_lacks_newline: bool,
    pub new_lacks_newline: bool,
    /// How many more old and new lines its header promises.
    promised: Option<[i64; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Kept,
    Removed,
    Added,
}

#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    pub sign: Sign,
    /// With its carriage return, if it has one of its own.
    pub text: &'a str,
}

pub fn parse(patch: &str) -> Result<Vec<FilePatch<'_>>, ParseError> {
    let lines = split_lines(patch);
    let mut parser = Parser::default();
    let mut index = 0;
    while index < lines.len() {
        index += parser.step(&lines[index..]).map_err(|problem| {
            let text = lines[index][..lines[index].floor_char_boundary(MAX_QUOTED_BYTES)].to_owned();
            ParseError::Line { number: index + 1, text, problem }
        })?;
    }
    for file in &mut parser.files {
        file.hunks.retain(|hunk| !hunk.lines.is_empty());
        let changes_lines = file.hunks.iter().flat_map(|hunk| &hunk.lines).any(|line| line.sign != Sign::Kept);
        if file.is_binary && file.action != Action::Delete {
            return Err(ParseError::Binary(file.path.clone()));
        }
        if file.action == Action::Update && !changes_lines && (file.mode.is_none() || file.has_names) {
            return Err(ParseError::NoChange(file.path.clone()));
        }
    }
    if parser.files.is_empty() { Err(ParseError::NoFiles) } else { Ok(parser.files) }
}

/// Takes off what was added to every line on the way here: a carriage return, or the indentation of a heredoc.
fn split_lines(patch: &str) -> Vec<&str> {
    let lines = patch.trim_start_matches('\u{FEFF}').split_terminator('\n');
    let starts_patch = |line: &&str| ["*** ", "diff ", "--- "].iter().any(|start| line.trim_start().starts_with(start));
    let first = lines.clone().find(starts_patch).unwrap_or_default();
    let indentation = &first[..first.len() - first.trim_start().len()];
    let unwrapped = lines.map(|line| {
        let line = line.strip_suffix('\r').filter(|_| first.ends_with('\r')).unwrap_or(line);
        line.strip_prefix(indentation).unwrap_or(line)
    });
    unwrapped.collect()
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Within {
    /// Text around the patch.
    #[default]
    Prose,
    /// The headers or hunks of the last file.
    File,
    /// What follows a line that cannot be in a hunk. It is prose, unless the hunk turns out to go on.
    Doubt,
    /// The same after a code fence, where a list of bullets is prose too.
    Fence,
}

#[derive(Default)]
struct Parser<'a> {
    files: Vec<FilePatch<'a>>,
    within: Within,
    is_in_envelope: bool,
    /// Empty lines are context only if more of the hunk follows them.
    pending_blanks: usize,
}

type Problem = &'static str;
const UNSIGNED: Problem = "cannot be in a hunk, where every line starts with a space, `-` or `+`";

impl<'a> Parser<'a> {
    /// Reads the first of `ahead`, and returns how many lines it took.
    fn step(&mut self, ahead: &[&'a str]) -> Result<usize, Problem> {
        let line = ahead[0];
        let is_last = || ahead[1..].iter().all(|line| line.trim().is_empty());
        if line.starts_with("*** ") && self.envelope_line(line.trim_end())? {
            return Ok(1);
        }
        if self.is_in_envelope && line.strip_prefix('+') == Some(END) && is_last() {
            return Ok(1);
        }
        if let Some(both) = line.strip_prefix("diff --git ") {
            self.begin(FilePatch { path: names::of_git_header(both)?, is_git: true, ..FilePatch::default() });
        } else if let Some((old, new)) = self.name_lines(ahead) {
            self.name_file(old, new)?;
            return Ok(2);
        } else if line.starts_with("Binary files ") && !self.files.last().is_some_and(|file| file.is_git) {
            return Err("stands for a change that the patch does not hold");
        } else if line.starts_with("@@") && self.within != Within::Doubt {
            self.begin_hunk(line)?;
        } else if self.within == Within::File {
            self.file_line(line)?;
        } else if self.is_rest_of_hunk(line) {
            return Err("follows a line that does not start with a space, `-` or `+`, as every line of a hunk must");
        } else if self.is_in_envelope && line.starts_with(['+', '-']) {
            return Err("comes before any `*** Update File:` or `*** Add File:` line");
        }
        Ok(1)
    }

    fn is_rest_of_hunk(&self, line: &str) -> bool {
        let is_markdown = line == "---" || line.strip_prefix("- ").is_some_and(|rest| !rest.starts_with(' '));
        line.starts_with(['+', '-', '@'])
            && (self.within == Within::Doubt || (self.within == Within::Fence && !is_markdown))
    }

    fn begin(&mut self, file: FilePatch<'a>) {
        self.files.push(file);
        self.within = Within::File;
        self.pending_blanks = 0;
    }

    /// Returns false for a line that is only prose.
    fn envelope_line(&mut self, line: &'a str) -> Result<bool, Problem> {
        let (word, path) = line["***".len()..].split_once(':').unwrap_or((&line["***".len()..], ""));
        let path = || Some(path.trim().to_owned()).filter(|path| !path.is_empty()).ok_or("names no file");
        let action = match word.trim().to_ascii_lowercase().as_str() {
            "update file" => Action::Update,
            "add file" => Action::Add,
            "delete file" => Action::Delete,
            "move to" => {
                let file = self.files.last_mut().filter(|file| file.action == Action::Update);
                let file = file.ok_or("must follow an `*** Update File:` line")?;
                file.action = Action::Move;
                file.destination = path()?;
                return Ok(true);
            }
            "end of file" => {
                if let Some(hunk) = self.last_hunk() {
                    hunk.is_at_end = true;
                }
                return Ok(true);
            }
            _ if line.starts_with(BEGIN) || line.starts_with(END) => {
                self.is_in_envelope = line.starts_with(BEGIN);
                self.within = Within::Prose;
                return Ok(true);
            }
            _ if self.is_in_envelope => {
                return Err("is not `*** Add File:`, `Update File:`, `Delete File:` or `Move to:`");
            }
            _ => return Ok(false),
        };
        self.is_in_envelope = true;
        self.begin(FilePatch { action, path: path()?, ..FilePatch::default() });
        Ok(true)
    }

    /// The names in a `---` and a `+++` line, unless those remove a line `-- x` and add a line `++ y`.
    fn name_lines(&mut self, ahead: &[&'a str]) -> Option<(&'a str, &'a str)> {
        let names = ahead[0].strip_prefix("--- ").zip(ahead.get(1)?.strip_prefix("+++ "))?;
        let is_named_otherwise = self.files.last().is_some_and(|file| file.is_git || !file.has_names);
        let is_in_hunk = self.within == Within::File;
        let Some(hunk) = self.last_hunk().filter(|_| is_in_hunk) else { return Some(names) };
        let is_promised = is_named_otherwise && hunk.promised.is_none_or(|left| left == [1, 1]);
        let starts_file = ahead.get(2).is_some_and(|next| next.starts_with("@@")) && !is_promised;
        (starts_file || hunk.promised == Some([0, 0])).then_some(names)
    }

    fn name_file(&mut self, old: &str, new: &str) -> Result<(), Problem> {
        let is_begun = self.within == Within::File;
        match self.files.last_mut().filter(|file| is_begun && file.hunks.is_empty() && !file.has_names) {
            Some(file) if !file.is_git || file.action != Action::Update => {}
            Some(file) => {
                let FilePatch { action, path, other_path, destination, .. } = named(old, new)?;
                file.action = action;
                file.path = path;
                file.other_path = other_path;
                file.destination = destination;
                file.has_names = true;
            }
            None => self.begin(named(old, new)?),
        }
        Ok(())
    }

    fn begin_hunk(&mut self, line: &'a str) -> Result<(), Problem> {
        let file = self
            .files
            .last_mut()
            .ok_or("starts a hunk before any file is named; put `--- a/PATH` and `+++ b/PATH` first")?;
        if file.hunks.last().is_none_or(|hunk| !hunk.lines.is_empty()) {
            file.hunks.push(Hunk::default());
        }
        self.within = Within::File;
        self.pending_blanks = 0;
        let Some(hunk) = file.hunks.last_mut() else { return Ok(()) };
        let rest = line.trim_start_matches('@').trim();
        match parse_ranges(rest) {
            Some([(start, old), (_, new)]) => {
                hunk.hint = Some(if old == 0 { start } else { start.saturating_sub(1) } as usize);
                hunk.promised = Some([old.into(), new.into()]);
            }
            None => {
                let anchor = rest.strip_prefix("@@").unwrap_or(rest).trim_end_matches("@@").trim();
                let is_placeholder =
                    anchor.chars().all(|character| matches!(character, '.' | '…' | ' ' | '-' | '+' | ','));
                hunk.anchors.extend((!is_placeholder).then_some(anchor));
            }
        }
        Ok(())
    }

    fn file_line(&mut self, line: &'a str) -> Result<(), Problem> {
        let Some(file) = self.files.last_mut() else { return Ok(()) };
        if file.hunks.is_empty() && file.is_git && (git_header(file, line.trim_end())? || file.is_binary) {
            return Ok(());
        }
        let is_complete = file.hunks.last().is_some_and(|hunk| hunk.promised == Some([0, 0]));
        let sign = match line.bytes().next() {
            // The signature of an email from `git format-patch`.
            Some(b'-') if is_complete && line == "-- " => {
                self.within = Within::Prose;
                return Ok(());
            }
            Some(b' ') => Sign::Kept,
            Some(b'-') => Sign::Removed,
            Some(b'+') => Sign::Added,
            Some(b'\\') if line.starts_with("\\ ") => {
                if let Some(hunk) = file.hunks.last_mut() {
                    hunk.mark_no_newline();
                }
                return Ok(());
            }
            _ if line.trim_end_matches('\r').is_empty() => {
                self.pending_blanks += 1;
                return Ok(());
            }
            _ if self.is_in_envelope && !line.starts_with("```") => return Err(UNSIGNED),
            _ => {
                self.within = if line.starts_with("```") { Within::Fence } else { Within::Doubt };
                return Ok(());
            }
        };
        if file.action == Action::Add && sign != Sign::Added {
            return Err("is in a new file, where every line starts with `+`");
        }
        let blanks = if file.hunks.is_empty() { 0 } else { self.pending_blanks };
        self.pending_blanks = 0;
        if file.hunks.is_empty() {
            file.hunks.push(Hunk::default());
        }
        let blank = Line { sign: if file.action == Action::Add { Sign::Added } else { Sign::Kept }, text: "" };
        if let Some(hunk) = file.hunks.last_mut() {
            std::iter::repeat_n(blank, blanks)
                .chain([Line { sign, text: &line[1..] }])
                .for_each(|line| hunk.push(line));
        }
        Ok(())
    }

    fn last_hunk(&mut self) -> Option<&mut Hunk<'a>> {
        self.files.last_mut()?.hunks.last_mut()
    }
}

impl<'a> Hunk<'a> {
    fn push(&mut self, line: Line<'a>) {
        if let Some([old, new]) = &mut self.promised {
            *old -= i64::from(line.sign != Sign::Added);
            *new -= i64::from(line.sign != Sign::Removed);
        }
        self.lines.push(line);
    }

    fn mark_no_newline(&mut self) {
        if let Some(last) = self.lines.last() {
            self.old_lacks_newline |= last.sign != Sign::Added;
            self.new_lacks_newline |= last.sign != Sign::Removed;
            self.is_at_end = true;
        }
    }
}

/// The starts and counts in `-1,2 +3 @@ anything`.
fn parse_ranges(text: &str) -> Option<[(u32, u32); 2]> {
    let mut words = text.split("@@").next()?.split_whitespace();
    let mut range = |sign| {
        let numbers = words.next()?.strip_prefix(sign)?;
        let (start, count) = numbers.split_once(',').unwrap_or((numbers, "1"));
        start.parse().ok().zip(count.parse().ok())
    };
    Some([range('-')?, range('+')?])
}

/// Returns whether `line` is one of git's extended headers.
fn git_header(file: &mut FilePatch, line: &str) -> Result<bool, Problem> {
    let mode = |digits| u32::from_str_radix(digits, 8).map(Some).map_err(|_| "has no valid mode");
    if let Some(digits) = line.strip_prefix("new file mode ") {
        file.action = Action::Add;
        file.mode = mode(digits)?;
    } else if let Some(digits) = line.strip_prefix("new mode ") {
        file.mode = mode(digits)?;
    } else if line.starts_with("deleted file mode ") {
        file.action = Action::Delete;
    } else if let Some(name) = line.strip_prefix("rename from ").or_else(|| line.strip_prefix("copy from ")) {
        file.path = names::unquote(name)?;
    } else if let Some(name) = line.strip_prefix("rename to ") {
        file.action = Action::Move;
        file.destination = names::unquote(name)?;
    } else if let Some(name) = line.strip_prefix("copy to ") {
        file.action = Action::Copy;
        file.destination = names::unquote(name)?;
    } else if line.starts_with("index ") {
        file.mode = file.mode.or(line.ends_with(" 120000").then_some(super::SYMLINK_MODE));
    } else if line.starts_with("Binary files ") || line == "GIT binary patch" {
        file.is_binary = true;
    } else {
        return Ok(line.starts_with("old mode ") || PASSED_HEADERS.iter().any(|start| line.starts_with(start)));
    }
    Ok(true)
}

/// The file that a `---` and a `+++` line name.
fn named<'a>(old: &str, new: &str) -> Result<FilePatch<'a>, Problem> {
    let file =
        |action, path: &str| FilePatch { action, path: path.to_owned(), has_names: true, ..FilePatch::default() };
    let bare = |name: &str| name.strip_prefix("a/").or_else(|| name.strip_prefix("b/")).unwrap_or(name).to_owned();
    Ok(match (names::of_line(old)?, names::of_line(new)?) {
        (None, None) => return Err("names no file"),
        (None, Some(new)) => file(Action::Add, &bare(&new)),
        (Some(old), None) => file(Action::Delete, &bare(&old)),
        (Some(old), Some(new)) if old == new => {
            FilePatch { other_path: Some(bare(&new)), ..file(Action::Update, &new) }
        }
        (Some(old), Some(new)) => match names::without_prefixes(&old, &new) {
            Some(path) => file(Action::Update, path),
            None if old.starts_with("a/") && new.starts_with("b/") => {
                FilePatch { destination: bare(&new), ..file(Action::Move, &bare(&old)) }
            }
            None => FilePatch { other_path: Some(bare(&old)), ..file(Action::Update, &bare(&new)) },
        },
    })
}
