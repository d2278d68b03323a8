//! What a caller may have meant by a path that does not exist.

use std::path::Path;

use unicode_normalization::UnicodeNormalization;

use super::{Place, folder};

const MAX_SUGGESTIONS: usize = 3;
/// This runs on the thread that all calls share.
const MAX_COMPARED_ENTRIES: usize = 2000;
const MIN_SIMILARITY: f64 = 0.6;

/// A sentence that names the entries nearest to the first missing part of the path.
pub(super) fn advice(missing: &Place) -> String {
    let mut absent = missing.clone();
    while let Some(parent) = absent.parent() {
        let Ok(listing) = folder::read(&parent, MAX_COMPARED_ENTRIES) else {
            absent = parent;
            continue;
        };
        let wanted = comparable_name(&absent);
        let scored = listing.entries.into_iter().map(|entry| (similarity(&wanted, &entry.place), entry.place));
        let mut near: Vec<_> = scored.filter(|(score, _)| *score >= MIN_SIMILARITY).collect();
        near.sort_by(|left, right| right.0.total_cmp(&left.0));
        let rest = missing.path().strip_prefix(absent.path()).unwrap_or(Path::new(""));
        let names: Vec<_> = near.iter().take(MAX_SUGGESTIONS).map(|(_, place)| spell(place, rest)).collect();
        if names.is_empty() {
            return format!("list_files shows what `{parent}` holds.");
        }
        return format!("Did you mean {}?", names.join(" or "));
    }
    "Check the path with list_files.".to_owned()
}

/// Names that look alike to a reader are equal in this form.
fn comparable_name(place: &Place) -> String {
    place.name().nfkc().flat_map(char::to_lowercase).collect()
}

fn similarity(wanted: &str, place: &Place) -> f64 {
    let name = comparable_name(place);
    let same_stem = Path::new(wanted).file_stem() == Path::new(&name).file_stem();
    strsim::normalized_damerau_levenshtein(wanted, &name).max(if same_stem { MIN_SIMILARITY } else { 0.0 })
}

/// Adds the spelling in JSON escapes where the eye could not tell it from what was asked for.
fn spell(place: &Place, rest: &Path) -> String {
    let path = if rest.as_os_str().is_empty() { place.to_string() } else { format!("{place}/{}", rest.display()) };
    if path.is_ascii() {
        return format!("`{path}`");
    }
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    format!("`{path}` (in JSON, \"{}\")", path.encode_utf16().map(escape).collect::<String>())
}
