//! Sending a request to an install, and reading its answer.

use std::time::Duration;

use agentws_gateway::PublicUrl;
use agentws_runtime::output::plain;
use agentws_runtime::read_text;
use anyhow::{Error, Result, anyhow};
use reqwest::{RequestBuilder, Response, StatusCode};
use serde_json::Value;

/// A call may have to wake a workspace.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(90);
/// With both set, they take the place of a sign-in.
pub(crate) const KEY_VARIABLE: &str = "AGENTWS_API_KEY";
pub(crate) const URL_VARIABLE: &str = "AGENTWS_URL";

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// An install's URL, with or without `https://`.
pub fn install_url(text: &str) -> Result<PublicUrl, String> {
    let text = text.trim();
    let whole = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    whole.parse::<PublicUrl>().map_err(|error| error.to_string())
}

/// It follows no redirect, as MCP clients do not.
pub fn http_client() -> Result<reqwest::Client> {
    let file = std::env::var_os("AGENTWS_EXTRA_CA_FILE").filter(|file| !file.is_empty());
    let pem = file.map(|file| read_text(file.as_ref())).transpose()?;
    Ok(agentws_auth::http_client(pem.as_deref().map(str::as_bytes), |http| {
        http.timeout(REQUEST_TIMEOUT).redirect(reqwest::redirect::Policy::none())
    })?)
}

/// The JSON of a success, or the server's own words as the error.
pub(crate) async fn answer(request: RequestBuilder) -> Result<Value> {
    Ok(accepted(request).await?.json().await.unwrap_or_default())
}

pub(crate) async fn accepted(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.map_err(unanswered)?;
    if response.status().is_success() { Ok(response) } else { Err(refusal(response).await) }
}

pub(crate) fn unanswered(error: reqwest::Error) -> Error {
    let causes = || std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    // The error of a body that could not be read here.
    match causes().find_map(|cause| cause.downcast_ref::<reqwest::Error>().filter(|cause| cause.is_body())) {
        Some(body) => anyhow!(agentws_auth::with_causes(std::error::Error::source(body).unwrap_or(body))),
        None => Error::new(error).context("the install does not answer"),
    }
}

pub(crate) async fn refusal(response: Response) -> Error {
    let status = response.status();
    let body: Value = response.json().await.unwrap_or_default();
    match body["error_description"].as_str().map(plain) {
        Some(said) if status == StatusCode::UNAUTHORIZED || body["error"] == "invalid_grant" => {
            anyhow!("{said} Run `agentws login`.")
        }
        Some(said) => anyhow!(said),
        None => anyhow!("the install answers {status}; `agentws doctor` may say why"),
    }
}
