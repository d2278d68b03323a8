//! The token and revocation endpoints.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, header};
use serde::Deserialize;
use serde_json::Value;

use super::assertion::{ASSERTION_TYPE, claimed_client};
use super::client::Credentials;
use super::grants::Denial;
use super::{SignIn, parameters};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    grant_type: String,
    client_id: String,
    client_secret: Option<String>,
    client_assertion_type: String,
    client_assertion: String,
    code: String,
    code_verifier: String,
    redirect_uri: String,
    refresh_token: String,
    scope: String,
    resource: Vec<String>,
    token: String,
}

type Body = Result<Bytes, BytesRejection>;

pub(super) async fn token(
    State(sign_in): State<Arc<SignIn>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Denial> {
    let asked = parse(body)?;
    let client = &credentials(&sign_in, &headers, &asked)?;
    sign_in.check_resource(&asked.resource).map_err(|description| Denial::new("invalid_target", description))?;
    match asked.grant_type.as_str() {
        "authorization_code" => {
            sign_in.spend_code(client, &asked.code, &asked.code_verifier, &asked.redirect_uri).await
        }
        "refresh_token" => sign_in.refresh(client, &asked.refresh_token, &asked.scope).await,
        _ => {
            Err(Denial::new("unsupported_grant_type", "Use authorization_code or refresh_token. Scripts use API keys."))
        }
    }
    .map(Json)
}

pub(super) async fn revoke(State(sign_in): State<Arc<SignIn>>, headers: HeaderMap, body: Body) -> Result<(), Denial> {
    let asked = parse(body)?;
    let client = credentials(&sign_in, &headers, &asked)?;
    sign_in.revoke(&client, &asked.token).await
}

fn parse(body: Body) -> Result<Parameters, Denial> {
    let asked = body.ok().filter(|body| !body.starts_with(b"{")).and_then(|body| parameters::parse(&body));
    asked.ok_or_else(|| {
        Denial::new("invalid_request", "Send a small application/x-www-form-urlencoded body, with each parameter once.")
    })
}

fn credentials(sign_in: &SignIn, headers: &HeaderMap, asked: &Parameters) -> Result<Credentials, Denial> {
    let assertion = Some(asked.client_assertion.clone()).filter(|jwt| !jwt.is_empty());
    if assertion.is_some() && asked.client_assertion_type != ASSERTION_TYPE {
        return Err(Denial::new("invalid_client", format!("Send client_assertion_type={ASSERTION_TYPE}.")));
    }
    // An assertion names its client, so the id may be left out (RFC 7521).
    let id = match &assertion {
        Some(jwt) if asked.client_id.is_empty() => claimed_client(jwt).unwrap_or_default(),
        _ => asked.client_id.clone(),
    };
    let mut spellings = vec![(id, asked.client_secret.clone())];
    if let Some((id, secret)) = basic_credentials(headers) {
        // OAuth has both parts form-encoded first, and many clients do not do that.
        spellings = vec![(form_decoded(&id), Some(form_decoded(&secret))), (id, Some(secret))];
    }
    let known = spellings.into_iter().find(|(id, secret)| sign_in.clients.is_client(id, secret.as_deref()));
    let (client_id, _) = known.ok_or_else(|| Denial::new("invalid_client", "The client_id or its secret is wrong."))?;
    Ok(Credentials { client_id, assertion })
}

fn basic_credentials(headers: &HeaderMap) -> Option<(String, String)> {
    let (scheme, encoded) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let pair = String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (id, secret) = pair.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some((id.to_owned(), secret.to_owned()))
}

fn form_decoded(text: &str) -> String {
    url::form_urlencoded::parse(text.as_bytes()).next().map(|(decoded, _)| decoded.into_owned()).unwrap_or_default()
}
