//! A tool as `tools/list` shows it.

use agentws_proto::tool::{Definition, Effect};
use rmcp::model::{MetaObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

pub(crate) fn listed(definition: &Definition) -> Tool {
    let spec = definition.spec();
    let annotations = ToolAnnotations::new()
        .read_only(spec.effect == Effect::ReadOnly)
        .destructive(spec.effect.is_destructive())
        .idempotent(spec.effect.is_idempotent())
        .open_world(spec.open_world);
    let schema = match definition.input_schema() {
        Value::Object(schema) => schema,
        _ => unreachable!("a definition's schema is an object"),
    };
    let tool = Tool::new(definition.name(), definition.description().to_owned(), schema)
        .with_title(title(definition.name()))
        .with_annotations(annotations);
    match definition.attachments() {
        none if none.is_empty() => tool,
        arguments => with_meta(tool, "openai/fileParams", json!(arguments)),
    }
}

/// Tells ChatGPT that the tool needs a sign-in, and which scopes to ask the provider for.
pub(crate) fn with_security_scheme(tool: Tool, scopes: &[&str]) -> Tool {
    with_meta(tool, "securitySchemes", json!([{"type": "oauth2", "scopes": scopes}]))
}

fn with_meta(mut tool: Tool, key: &str, value: Value) -> Tool {
    tool.meta.get_or_insert_with(MetaObject::new).insert(key.to_owned(), value);
    tool
}

fn title(name: &str) -> String {
    let mut title = name.replace('_', " ");
    if let Some(initial) = title.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    title
}
