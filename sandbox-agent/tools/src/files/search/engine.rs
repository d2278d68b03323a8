//! Searching a tree on several threads, with a result that does not depend on their timing.
//!
//! Threads take numbered batches from one sorted walk, and stop taking them once enough has been found. The batches
//! that were taken are the start of the walk, so put back in order they are what one thread would have found.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use agentws_sandbox_core::paths::{Kind, Opener, Walk};
use agentws_sandbox_core::prelude::*;
use grep_matcher::LineTerminator;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder};
use parking_lot::Mutex;

use super::globs::Globs;
use super::hits::{Collector, Hit, Room};
use super::{DEFAULT_RESULTS, RegexSearch};
use crate::files::{FOOTER_BYTES, counted};

const MAX_THREADS: usize = 8;
const BATCH_FILES: usize = 16;
const HEAD_BYTES: usize = 64 << 10;
const MAX_PATTERN_BYTES: usize = 10_000;
const MAX_COMPILED_BYTES: usize = 20 << 20;
/// The memory of one thread, and so the longest line that can be searched.
const MAX_BUFFER_BYTES: usize = 32 << 20;
const MAX_ERROR_BYTES: usize = 1000;

static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS));

pub(super) fn search(query: &RegexSearch, context: &Context) -> Outcome {
    let matcher = compile(query)?;
    let top = context.resolve(query.directory.as_deref().unwrap_or("."))?;
    let unreadable = |error| top.failure("search", &error);
    let room = Room {
        matches: query.max_results.unwrap_or(DEFAULT_RESULTS),
        bytes: context.max_result_bytes().saturating_sub(FOOTER_BYTES),
    };
    let search = Search { query, context, matcher, room, tally: Tally::default() };
    let hits = if top.stat().map_err(unreadable)?.kind == Kind::Folder {
        let walk = Walk::new(top.clone(), query.include_ignored == Some(true)).map_err(unreadable)?;
        search.tree(walk, &Globs::new(&query.glob, &top, false)?)
    } else {
        let mut hits = Vec::new();
        search.file(&mut search.worker(), &top, Ok(top.open_file().map_err(unreadable)?), &mut hits);
        hits
    };
    Ok(Output::Text(search.render(&hits, &top)))
}

fn compile(query: &RegexSearch) -> Result<RegexMatcher, Failure> {
    if !(1..=MAX_PATTERN_BYTES).contains(&query.pattern.len()) {
        bail!("The text to search for has 1 to {MAX_PATTERN_BYTES} bytes.");
    }
    let mut builder = RegexMatcherBuilder::new();
    builder.multi_line(true).crlf(true).size_limit(MAX_COMPILED_BYTES).dfa_size_limit(MAX_COMPILED_BYTES);
    builder.case_insensitive(query.case_sensitive == Some(false)).fixed_strings(query.literal == Some(true));
    builder.build(&query.pattern).map_err(|error| {
        let advice = match error.kind() {
            grep_regex::ErrorKind::NotAllowed(_) => "Lines are searched one at a time, so search for one of them.",
            _ => "Put `\\` before a character such as `(` to mean it literally. Look-around is not supported.",
        };
        failure!("The pattern cannot be used: {}\n{advice}", cut_middle(error.to_string(), MAX_ERROR_BYTES))
    })
}

struct Search<'a> {
    query: &'a RegexSearch,
    context: &'a Context,
    matcher: RegexMatcher,
    room: Room,
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    files: AtomicUsize,
    matches: AtomicUsize,
    bytes: AtomicUsize,
    unreadable: AtomicUsize,
    is_any_ignored: AtomicBool,
    is_late: AtomicBool,
}

/// What a thread keeps from one file to the next.
struct Worker {
    searcher: Searcher,
    matcher: RegexMatcher,
    head: Vec<u8>,
}

impl Search<'_> {
    fn worker(&self) -> Worker {
        let around = self.query.context_lines.unwrap_or(0);
        let mut builder = SearcherBuilder::new();
        builder.line_terminator(LineTerminator::crlf()).binary_detection(BinaryDetection::quit(0));
        builder.before_context(around).after_context(around).heap_limit(Some(MAX_BUFFER_BYTES));
        Worker { searcher: builder.build(), matcher: self.matcher.clone(), head: vec![0; HEAD_BYTES] }
    }

    fn tree(&self, walk: Walk, globs: &Globs) -> Vec<Hit> {
        let source = Mutex::new((walk, 0));
        let found = Mutex::new(Vec::new());
        let work = || {
            let mut worker = self.worker();
            let mut opener = Opener::default();
            while let Some((number, batch)) = self.next_batch(&source, globs) {
                let mut hits = Vec::new();
                for place in &batch {
                    self.file(&mut worker, place, opener.open(place), &mut hits);
                }
                found.lock().extend((!hits.is_empty()).then_some((number, hits)));
            }
        };
        thread::scope(|scope| {
            for _ in 1..*THREADS {
                // Where no more threads may start, the others do the work.
                thread::Builder::new().spawn_scoped(scope, work).ok();
            }
            work();
        });
        self.tally.unreadable.fetch_add(source.lock().0.partial_folders(), Relaxed);
        let mut found = found.into_inner();
        found.sort_by_key(|(number, _)| *number);
        found.into_iter().flat_map(|(_, hits)| hits).collect()
    }

    fn next_batch(&self, source: &Mutex<(Walk, usize)>, globs: &Globs) -> Option<(usize, Vec<Place>)> {
        let (walk, number) = &mut *source.lock();
        if self.tally.matches.load(Relaxed) > self.room.matches || self.tally.bytes.load(Relaxed) > self.room.bytes {
            return None;
        }
        let in_time = walk.take_while(|_| !self.is_late());
        let wanted = in_time.filter(|entry| {
            self.tally.is_any_ignored.fetch_or(entry.ignored, Relaxed);
            entry.kind == Kind::File && !entry.ignored && globs.admit(&entry.place)
        });
        let batch: Vec<_> = wanted.map(|entry| entry.place).take(BATCH_FILES).collect();
        *number += 1;
        (!batch.is_empty()).then_some((*number, batch))
    }

    fn is_late(&self) -> bool {
        self.context.is_late() && {
            self.tally.is_late.store(true, Relaxed);
            true
        }
    }

    /// Adds to the hits of a batch, up to one more than a result can hold.
    fn file(&self, worker: &mut Worker, place: &Place, opened: io::Result<(File, Metadata)>, hits: &mut Vec<Hit>) {
        let Worker { searcher, matcher, head } = worker;
        let before = Room::taken_by(hits);
        if before.exceeds(self.room) {
            return;
        }
        let mut collector = Collector {
            place,
            matcher,
            unless_after: self.query.unless_after,
            hits,
            taken: before,
            room: self.room,
            separates: self.query.context_lines > Some(0),
        };
        let searched = opened.and_then(|(file, metadata)| {
            let contents = read_ahead(Timed { file, search: self }, metadata.len(), head)?;
            searcher.search_reader(&*matcher, contents, &mut collector)
        });
        match searched {
            Err(error) if !matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::NotFound) => {
                self.tally.unreadable.fetch_add(1, Relaxed)
            }
            _ => self.tally.files.fetch_add(1, Relaxed),
        };
        self.tally.matches.fetch_add(collector.taken.matches - before.matches, Relaxed);
        self.tally.bytes.fetch_add(collector.taken.bytes - before.bytes, Relaxed);
    }

    fn render(&self, hits: &[Hit], top: &Place) -> String {
        let mut text = String::new();
        let mut taken = Room::default();
        for hit in hits {
            if taken.with(hit).exceeds(self.room) {
                let shown = taken.matches;
                return text
                    + &format!(
                        "[There are more matches than these {shown}. Narrow the search, or raise max_results.]\n"
                    );
            }
            taken = taken.with(hit);
            text += if hit.starts_group && !text.is_empty() { "--\n" } else { "" };
            text += &hit.line;
        }
        if self.tally.is_late.load(Relaxed) {
            text += "[Time ran out before the search ended. Search a smaller folder.]\n";
        } else if hits.is_empty() {
            let is_any_ignored = self.tally.is_any_ignored.load(Relaxed) && self.query.include_ignored != Some(true);
            let ignored = if is_any_ignored { " Ignored files were not searched." } else { "" };
            text +=
                &format!("[No match in {} of `{top}`.{ignored}]\n", counted(self.tally.files.load(Relaxed), "file"));
        }
        match self.tally.unreadable.load(Relaxed) {
            0 => text,
            count => text + &format!("[Files and folders that could not be searched to their end: {count}.]\n"),
        }
    }
}

/// A searcher reads once for a byte order mark, once for the text and once to find the end. System calls are most of a
/// search, so this makes them one for a file that fits in `head`.
fn read_ahead(mut file: impl Read, size: u64, head: &mut [u8]) -> io::Result<impl Read> {
    let count = file.read(head)?;
    let is_whole = count < head.len() && count as u64 == size;
    Ok(head[..count].chain(file.take(if is_whole { 0 } else { u64::MAX })))
}

/// A file that ends with an error when time runs out.
struct Timed<'a> {
    file: File,
    search: &'a Search<'a>,
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.search.is_late() { Err(ErrorKind::TimedOut.into()) } else { self.file.read(buffer) }
    }
}
