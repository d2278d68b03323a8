//! Showing a model what a file really says, where it looked for text that is not there.

use std::cmp::Reverse;
use std::collections::HashMap;

use agentws_proto::tool::cut_middle;

const MAX_SEARCHED_LINES: usize = 200_000;
const MAX_WANTED_LINES: usize = 40;
const MAX_LINE_BYTES: usize = 300;
const MAX_LISTED_LINES: usize = 10;
const MIN_SIMILARITY: f64 = 0.4;

/// A passage that quotes the part of `text` most like `wanted`, with line numbers.
pub fn nearest(text: &str, wanted: &str) -> String {
    let lines: Vec<_> = text.lines().take(MAX_SEARCHED_LINES).collect();
    let wanted: Vec<_> = wanted.lines().take(MAX_WANTED_LINES).map(str::trim).collect();
    let Some(start) = by_equal_lines(&lines, &wanted).or_else(|| by_likeness(&lines, &wanted)) else {
        return "Nothing in the file is like it. Read the file again.".to_owned();
    };
    let quote = |(index, line): (usize, &&str)| {
        format!("\n{}: {}", index + 1, cut_middle((*line).to_owned(), MAX_LINE_BYTES).replace('\n', " "))
    };
    let quoted: String = lines.iter().enumerate().skip(start).take(wanted.len()).map(quote).collect();
    format!("The nearest text is at line {}. Copy it exactly, without the line numbers:{quoted}", start + 1)
}

/// The first few of some line numbers, as in "3, 8, 21".
pub fn line_list(numbers: impl IntoIterator<Item = usize>) -> String {
    let mut numbers = numbers.into_iter();
    let listed: Vec<_> = numbers.by_ref().take(MAX_LISTED_LINES).map(|number| number.to_string()).collect();
    listed.join(", ") + if numbers.next().is_some() { " and more" } else { "" }
}

/// Each line that is also wanted votes, by its length, for where the wanted text would then start.
fn by_equal_lines(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let mut votes = HashMap::<usize, usize>::new();
    for (index, line) in lines.iter().map(|line| line.trim()).enumerate() {
        for (offset, _) in wanted.iter().enumerate().filter(|(_, other)| **other == line) {
            *votes.entry(index.saturating_sub(offset)).or_default() += line.len();
        }
    }
    // A lone bracket says less than a long line that is nearly right.
    let enough = wanted.iter().map(|line| line.len()).sum::<usize>() / 4;
    let best = votes.into_iter().max_by_key(|(start, weight)| (*weight, Reverse(*start)));
    best.filter(|(_, weight)| *weight > enough).map(|(start, _)| start)
}

fn by_likeness(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    fn start(line: &str) -> &str {
        &line[..line.floor_char_boundary(MAX_LINE_BYTES)]
    }
    let (offset, longest) = wanted.iter().enumerate().max_by_key(|(_, line)| line.len())?;
    let likeness =
        |line: &str| if line.contains(longest) { 1.0 } else { strsim::sorensen_dice(start(line), start(longest)) };
    let scored = lines.iter().enumerate().rev().map(|(index, line)| (likeness(line), index));
    let (score, index) = scored.max_by(|left, right| left.0.total_cmp(&right.0))?;
    (score >= MIN_SIMILARITY).then(|| index.saturating_sub(offset))
}
