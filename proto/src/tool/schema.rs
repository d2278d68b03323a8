//! Turns a tool's argument struct into a schema that every MCP client accepts.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

/// The schema of `T` with nothing referenced and one type for each field. It still holds the `x-` keys.
pub(super) fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    visit(&mut schema, &simplify);
    schema
}

/// The fields that `T` is written with, and their types. It says nothing of what is inside them and allows others,
/// since a cut adds fields at any depth.
pub(super) fn of_record<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize().with(|settings| settings.inline_subschemas = true);
    let whole = settings.into_generator().into_root_schema_for::<T>().to_value();
    let mut fields = Map::new();
    for (name, field) in whole["properties"].as_object().into_iter().flatten() {
        let mut field = field.as_object().cloned().unwrap_or_default();
        field.retain(|key, _| key == "type" || key == "description");
        fields.insert(name.clone(), field.into());
    }
    fields.entry("truncated").or_insert_with(|| json!({"type": "boolean"}));
    json!({"type": "object", "properties": fields, "required": whole.get("required").unwrap_or(&json!([]))})
}

/// `schema` without the keys that are ours alone.
pub(super) fn published(mut schema: Value) -> Value {
    visit(&mut schema, &|node| node.retain(|key, _| !key.starts_with("x-")));
    visit(&mut schema, &describe_default);
    schema
}

/// Codex shows its model no `default`.
fn describe_default(node: &mut Map<String, Value>) {
    let Some(default) = node.get("default").filter(|value| **value != false && **value != "").cloned() else { return };
    if let Some(Value::String(description)) = node.get_mut("description")
        && !description.to_lowercase().contains("default")
    {
        *description += &format!(" Default: {}.", default.as_str().map_or(default.to_string(), str::to_owned));
    }
}

fn visit(schema: &mut Value, change: &impl Fn(&mut Map<String, Value>)) {
    let Some(node) = schema.as_object_mut() else { return };
    change(node);
    for (key, child) in node {
        match (key.as_str(), child) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(|field| visit(field, change)),
            ("items" | "additionalProperties", child) => visit(child, change),
            _ => {}
        }
    }
}

fn simplify(node: &mut Map<String, Value>) {
    for combinator in ["anyOf", "oneOf"] {
        if let Some(Value::Array(branches)) = node.get(combinator).cloned() {
            flatten_branches(node, combinator, branches);
        }
    }
    if let Some(Value::Array(types)) = node.get("type")
        && let [only] = types.iter().filter(|name| *name != "null").collect::<Vec<_>>()[..]
    {
        node.insert("type".to_owned(), only.clone());
    }
    if let Some(Value::Array(choices)) = node.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::String(description)) = node.get_mut("description") {
        *description = unwrap_lines(description);
    }
    // Clients refuse formats such as `uint32`, and a default of null or of nothing only costs tokens.
    node.retain(|key, value| match key.as_str() {
        "title" | "format" => false,
        "default" => !(value.is_null() || value == &Value::Array(Vec::new()) || value == &Value::Object(Map::new())),
        _ => true,
    });
}

/// Rewrites "this or null" as "this", and an enum with documented variants as a plain list of names.
fn flatten_branches(node: &mut Map<String, Value>, combinator: &str, mut branches: Vec<Value>) {
    branches.retain(|branch| branch["type"] != "null");
    let choices = |branch: &Value| match (branch.get("const"), branch.get("enum")) {
        (Some(choice), _) => Some(vec![choice.clone()]),
        (None, listed) => listed?.as_array().cloned(),
    };
    if let [Value::Object(only)] = &branches[..]
        && !only.contains_key("const")
    {
        node.shift_remove(combinator);
        for (key, value) in only {
            node.entry(key).or_insert_with(|| value.clone());
        }
    } else if let Some(choices) = branches.iter().map(choices).collect::<Option<Vec<_>>>() {
        node.shift_remove(combinator);
        node.insert("type".to_owned(), "string".into());
        node.insert("enum".to_owned(), choices.concat().into());
    }
}

/// Doc comments are wrapped for the source file. Only paragraphs and list items are real line breaks.
fn unwrap_lines(comment: &str) -> String {
    let paragraphs = comment.split("\n\n").map(|paragraph| {
        paragraph.lines().map(str::trim).fold(String::new(), |mut joined, line| {
            if !joined.is_empty() {
                joined.push(if line.starts_with("- ") { '\n' } else { ' ' });
            }
            joined + line
        })
    });
    paragraphs.collect::<Vec<_>>().join("\n")
}
