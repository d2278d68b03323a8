//! Cutting results down to a size.

use serde_json::{Map, Value};

/// Room for the note that marks a cut, with a count of any size.
const NOTE_BYTES: usize = 48;
/// Ids and names are shorter than this, and are useless once cut.
const MIN_STRING_BYTES: usize = 256;

/// Brings `text` within `max_bytes` by replacing its middle with a note of how much is missing.
pub fn cut_middle(text: String, max_bytes: usize) -> String {
    cut_counting(text, max_bytes, str::len)
}

/// The same for text that may have been cut before. The note also counts what the notes that it replaces did.
pub fn cut_middle_again(text: String, max_bytes: usize) -> String {
    let noted = |line: &str| line.strip_prefix("[... ")?.strip_suffix(" bytes omitted ...]\n")?.parse().ok();
    let missing = |middle: &str| {
        let sizes = middle.split_inclusive('\n').map(|line| noted(line).unwrap_or(line.len()));
        sizes.fold(0, usize::saturating_add)
    };
    cut_counting(text, max_bytes, missing)
}

fn cut_counting(text: String, max_bytes: usize, missing: impl Fn(&str) -> usize) -> String {
    if text.len() <= max_bytes {
        return text;
    }
    let Some(kept) = max_bytes.checked_sub(NOTE_BYTES) else {
        return text[..text.floor_char_boundary(max_bytes)].to_owned();
    };
    let head_end = text.floor_char_boundary(kept / 2);
    let tail_start = text.ceil_char_boundary(text.len() - kept / 2);
    let omitted = missing(&text[head_end..tail_start]);
    format!("{}\n[... {omitted} bytes omitted ...]\n{}", &text[..head_end], &text[tail_start..])
}

/// Brings a record's JSON within `max_bytes`, and sets its `truncated` field if anything was cut.
///
/// Long strings are cut first, then the ends of lists. Returns nothing if even that is not enough.
pub(super) fn shrink_record(fields: Map<String, Value>, max_bytes: usize) -> Option<Map<String, Value>> {
    if json_size(&fields) <= max_bytes {
        return Some(fields);
    }
    let attempt = |caps: Caps| {
        let mut cut = caps.apply_to_fields(&fields);
        cut.insert("truncated".to_owned(), Value::Bool(true));
        (json_size(&cut) <= max_bytes).then_some(cut)
    };
    largest_that_fits(MIN_STRING_BYTES, max_bytes, |string_bytes| attempt(Caps { string_bytes, items: max_bytes }))
        .or_else(|| largest_that_fits(0, max_bytes, |items| attempt(Caps { string_bytes: MIN_STRING_BYTES, items })))
}

fn largest_that_fits<T>(mut low: usize, mut high: usize, attempt: impl Fn(usize) -> Option<T>) -> Option<T> {
    let mut best = attempt(low)?;
    while low < high {
        let middle = low + (high - low).div_ceil(2);
        match attempt(middle) {
            Some(fitting) => {
                best = fitting;
                low = middle;
            }
            None => high = middle - 1,
        }
    }
    Some(best)
}

#[derive(Clone, Copy)]
struct Caps {
    string_bytes: usize,
    items: usize,
}

impl Caps {
    fn apply_to_fields(self, fields: &Map<String, Value>) -> Map<String, Value> {
        let mut cut = Map::new();
        for (name, value) in fields {
            cut.insert(name.clone(), self.apply(value));
            if let Some(items) = value.as_array().filter(|items| items.len() > self.items) {
                cut.insert(format!("{name}_omitted"), (items.len() - self.items).into());
            }
        }
        cut
    }

    fn apply(self, value: &Value) -> Value {
        match value {
            Value::String(text) => cut_middle(text.clone(), self.string_bytes).into(),
            Value::Array(items) => items.iter().take(self.items).map(|item| self.apply(item)).collect(),
            Value::Object(fields) => self.apply_to_fields(fields).into(),
            scalar => scalar.clone(),
        }
    }
}

fn json_size(fields: &Map<String, Value>) -> usize {
    serde_json::to_vec(fields).map_or(usize::MAX, |json| json.len())
}
