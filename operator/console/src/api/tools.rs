//! The install's tools, called as an MCP client would.

use agentws_proto::tool::{Arguments, Output};
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{Path, State};
use axum::{Extension, Json};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::StatusCode;
use serde_json::{Value, json};

use super::{Answer, Caller, Problem, Shared};

/// As for MCP.
pub(super) const MAX_ARGUMENT_BYTES: usize = 8 * 1024 * 1024;

pub(super) async fn list(State(console): Shared, Extension(user): Caller) -> Answer {
    Ok(Json(json!({"tools": console.gateway.tools_for(&user).collect::<Vec<_>>()})))
}

pub(super) async fn call(
    State(console): Shared,
    Extension(user): Caller,
    Path(name): Path<String>,
    body: Result<Bytes, BytesRejection>,
) -> Answer {
    let body = body.map_err(|rejection| Problem(rejection.status(), rejection.body_text()))?;
    let arguments = if body.is_empty() { Ok(Arguments::new()) } else { serde_json::from_slice(&body) };
    let arguments =
        arguments.map_err(|error| Problem::invalid(format!("Send the arguments as a JSON object: {error}.")))?;
    let outcome = console.gateway.call_listed(user, name, arguments).await.map_err(|missing| {
        Problem(StatusCode::FORBIDDEN, format!("That needs scopes that you lack: {missing}. Ask an administrator."))
    })?;
    let is_error = outcome.is_err();
    let (text, record, image) = match outcome {
        Ok(Output::Text(text)) => (text, None, None),
        Ok(Output::Record(fields)) => (json!(fields).to_string(), Some(Value::Object(fields)), None),
        Ok(Output::Image { mime_type, data, caption }) => {
            (caption, None, Some(json!({"mime_type": mime_type, "data": STANDARD.encode(data)})))
        }
        Ok(_) => ("The tool ran, but this route cannot carry its result.".to_owned(), None, None),
        Err(failure) => (failure.into_message(), None, None),
    };
    Ok(Json(json!({"is_error": is_error, "text": text, "record": record, "image": image})))
}
