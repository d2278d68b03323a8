//! A tool as `tools/list` shows it.

use agentws_proto::tool::{Definition, Effect, WORKSPACE_ARGUMENT};
use rmcp::model::{MetaObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

pub(crate) fn listed(definition: &Definition, has_cluster: bool) -> Tool {
    let spec = definition.spec();
    let annotations = ToolAnnotations::new()
        .read_only(spec.effect == Effect::ReadOnly)
        .destructive(spec.effect.is_destructive())
        .idempotent(spec.effect.is_idempotent())
        .open_world(spec.open_world);
    let Value::Object(mut schema) = definition.input_schema() else { unreachable!("a tool's schema is an object") };
    if let Some(Value::Object(fields)) = schema.get_mut("properties").filter(|_| !has_cluster) {
        fields.shift_remove(WORKSPACE_ARGUMENT);
    }
    let mut tool = Tool::new(definition.name(), definition.description().to_owned(), schema)
        .with_title(title(definition.name()))
        .with_annotations(annotations);
    if definition.is_everyday() {
        tool = with_meta(tool, "anthropic/alwaysLoad", true.into());
    }
    if !definition.attachments().is_empty() {
        tool = with_meta(tool, "openai/fileParams", json!(definition.attachments()));
    }
    tool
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
