//! The parameters of a client's request.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

/// Nothing if one is given twice. Only `resource` may be (RFC 8707), so it is a list.
pub(super) fn parse<T: DeserializeOwned>(encoded: &[u8]) -> Option<T> {
    let mut fields = Map::new();
    let mut resources = Vec::new();
    for (name, value) in url::form_urlencoded::parse(encoded) {
        if name == "resource" {
            resources.push(value);
        } else if fields.insert(name.into_owned(), value.into()).is_some() {
            return None;
        }
    }
    fields.insert("resource".to_owned(), json!(resources));
    serde_json::from_value(Value::Object(fields)).ok()
}
