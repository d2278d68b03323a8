//! A record as the text that a model reads.
//!
//! ```text
//! exit_code: 1, project: shop      status and handles
//! headers: {"etag":"7"}            each list or object
//! 3 passed                         the main body, as it is
//! [stderr]                         every other body, under its name
//! 1 failed
//! ```

use serde_json::{Map, Value};

/// False is their usual state. Any other false is an answer, as in `matched: false`.
const FLAGS: &[&str] = &["running", "stdin_enabled", "timed_out", "truncated"];

/// How a record is shown as text. A field that it does not name is shown too.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The body that needs no label.
    pub main: Option<&'static str>,
    /// The other bodies. Any text of several lines is one too.
    pub labelled: &'static [&'static str],
    /// Fields that tell a model nothing more than the others do.
    pub redundant: &'static [&'static str],
    /// Reshapes the record first. It runs in the gateway, on what a sandbox sent, so it must accept any record.
    pub arrange: fn(&mut Map<String, Value>),
}

impl Layout {
    /// With no body.
    pub const FIELDS: Self = Self { main: None, labelled: &[], redundant: &[], arrange: |_| {} };
    /// With what a program printed.
    pub const STREAMS: Self = Self { labelled: &["stderr"], ..Self::body("stdout") };

    pub const fn body(name: &'static str) -> Self {
        Self { main: Some(name), ..Self::FIELDS }
    }

    pub fn render(&self, mut record: Map<String, Value>) -> String {
        (self.arrange)(&mut record);
        let mut status = Vec::new();
        let mut parts = Vec::new();
        let mut main = None;
        let mut labelled = Vec::new();
        for (name, value) in telling(&record).filter(|(name, _)| !self.redundant.contains(name)) {
            match value {
                Value::String(text) if self.main == Some(name) => main = Some(text.clone()),
                Value::String(text) if self.labelled.contains(&name) || text.contains('\n') => {
                    labelled.push(format!("[{name}]\n{text}"));
                }
                Value::Array(items) if items.iter().all(Value::is_object) => {
                    parts.push(format!("{name}:"));
                    parts.extend(items.iter().filter_map(Value::as_object).map(list_item));
                }
                Value::Array(_) | Value::Object(_) => parts.push(pair(name, value)),
                _ => status.push(pair(name, value)),
            }
        }
        let status = (!status.is_empty()).then(|| status.join(", "));
        let mut text = String::new();
        for part in status.into_iter().chain(parts).chain(main).chain(labelled) {
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            text += &part;
        }
        // An empty result would read as a fault.
        if text.is_empty() { Value::Object(record).to_string() } else { text }
    }
}

/// The fields that are not empty or in their usual state.
fn telling(record: &Map<String, Value>) -> impl Iterator<Item = (&str, &Value)> {
    record.iter().map(|(name, value)| (name.as_str(), value)).filter(|(name, value)| match value {
        Value::Null => false,
        Value::Bool(flag) => *flag || !FLAGS.contains(name),
        Value::Number(count) => count.as_u64() != Some(0) || !name.ends_with("_omitted"),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    })
}

fn list_item(record: &Map<String, Value>) -> String {
    let pairs: Vec<_> = telling(record).map(|(name, value)| pair(name, value)).collect();
    format!("- {}", pairs.join(", "))
}

/// A string has quotes only where it could be taken for more than one value.
fn pair(name: &str, value: &Value) -> String {
    let is_plain = |text: &str| text.trim() == text && !text.contains([',', '"']) && !text.contains(char::is_control);
    match value {
        Value::String(text) if is_plain(text) => format!("{name}: {text}"),
        other => format!("{name}: {other}"),
    }
}
