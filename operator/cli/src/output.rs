//! What commands print.

use std::io::Write;

use serde_json::Value;

/// A reader that stops early, such as `head`, is no error.
pub fn print(text: &str) {
    std::io::stdout().write_all(text.as_bytes()).ok();
}

/// Text from elsewhere, without what could steer a terminal.
pub fn plain(text: &str) -> String {
    text.chars().map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}

/// Prints these fields of each row, or `if_empty` to standard error.
pub fn table(rows: &Value, fields: &[&str], if_empty: &str) {
    let Some(rows) = rows.as_array().filter(|rows| !rows.is_empty()) else { return eprintln!("{if_empty}") };
    let heading = fields.iter().map(|field| field.to_uppercase().replace('_', " ")).collect();
    let cells = rows.iter().map(|row| fields.iter().map(|field| cell(&row[field])).collect());
    let lines: Vec<Vec<String>> = std::iter::once(heading).chain(cells).collect();
    let widths: Vec<_> =
        (0..fields.len()).filter_map(|column| lines.iter().map(|line| line[column].chars().count()).max()).collect();
    for line in lines {
        let padded: String = line.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        print(&format!("{}\n", padded.trim_end()));
    }
}

pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => plain(text),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
