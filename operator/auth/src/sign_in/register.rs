//! Dynamic client registration (RFC 7591). Nothing is stored.

use std::sync::Arc;

use agentws_audit::{self as audit, Event};
use agentws_keys::{digest, now, random_hex};
use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::{Value, json};

use super::SignIn;
use super::client::Client;
use super::redirects::not_allowed;
use crate::page::json_error;

/// The id travels in URLs.
const MAX_ID_BYTES: usize = 2048;

pub(super) async fn register(State(sign_in): State<Arc<SignIn>>, body: Bytes) -> Response {
    match registration(&sign_in, &serde_json::from_slice(&body).unwrap_or_default()) {
        Ok(registered) => (StatusCode::CREATED, Json(registered)).into_response(),
        Err((code, description)) => {
            audit::record(Event::anonymous("registration").refused(&description));
            json_error(StatusCode::BAD_REQUEST, code, &description)
        }
    }
}

fn registration(sign_in: &SignIn, metadata: &Value) -> Result<Value, (&'static str, String)> {
    let mut client = Client::described_by(metadata);
    let first = client.redirect_uris.first().cloned();
    let first = first.ok_or(("invalid_client_metadata", "Send a JSON object with `redirect_uris`.".to_owned()))?;
    // A client may list several and use one. The answer says which were registered.
    client.redirect_uris.retain(|uri| sign_in.clients.allows_redirect(uri));
    if client.redirect_uris.is_empty() {
        return Err(("invalid_redirect_uri", not_allowed(&first)));
    }
    let method = match metadata["token_endpoint_auth_method"].as_str() {
        Some(method @ ("client_secret_post" | "client_secret_basic")) => method,
        None => "client_secret_basic",
        Some(_) => "none",
    };
    let secret = (method != "none").then(random_hex::<32>);
    client.secret_digest = secret.as_deref().map(digest);
    let id = client.to_id();
    if id.len() > MAX_ID_BYTES {
        return Err(("invalid_client_metadata", "Register fewer or shorter redirect_uris.".to_owned()));
    }
    let mut registered = json!({
        "client_id": id,
        "client_id_issued_at": now(),
        "client_name": client.name,
        "redirect_uris": client.redirect_uris,
        "token_endpoint_auth_method": method,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
    });
    if let Some(secret) = secret {
        registered["client_secret"] = secret.into();
        registered["client_secret_expires_at"] = 0.into();
    }
    Ok(registered)
}
