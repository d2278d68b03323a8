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

use super::grants::Denial;
use super::{SignIn, parameters};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    grant_type: String,
    client_id: String,
    client_secret: Option<String>,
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
    let asked = authenticated(&sign_in, &headers, body)?;
    sign_in.check_resource(&asked.resource).map_err(|description| Denial::new("invalid_target", description))?;
    let client = &asked.client_id;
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
    let asked = authenticated(&sign_in, &headers, body)?;
    sign_in.revoke(&asked.client_id, &asked.token).await
}

fn authenticated(sign_in: &SignIn, headers: &HeaderMap, body: Body) -> Result<Parameters, Denial> {
    let asked = body.ok().filter(|body| !body.starts_with(b"{")).and_then(|body| parameters::parse(&body));
    let mut asked: Parameters = asked.ok_or_else(|| {
        Denial::new("invalid_request", "Send a small application/x-www-form-urlencoded body, with each parameter once.")
    })?;
    let mut spellings = vec![(asked.client_id.clone(), asked.client_secret.take())];
    if let Some((id, secret)) = basic_credentials(headers) {
        // OAuth has both parts form-encoded first, and many clients do not do that.
        spellings = vec![(form_decoded(&id), Some(form_decoded(&secret))), (id, Some(secret))];
    }
    let known = spellings.into_iter().find(|(id, secret)| sign_in.clients.is_client(id, secret.as_deref()));
    let (client_id, _) = known.ok_or_else(|| Denial::new("invalid_client", "The client_id or its secret is wrong."))?;
    Ok(Parameters { client_id, ..asked })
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
