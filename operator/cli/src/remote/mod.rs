//! The commands that a person runs against an install, and the client that they share.

pub mod copy;
pub mod exec;
pub mod forward;
pub mod keys;
pub mod login;
pub mod machines;
pub mod shares;
mod stored;
pub mod tools;
pub mod workspaces;

use std::time::Duration;

use agentws_auth::API_PATH;
use agentws_gateway::{PublicUrl, websocket};
use anyhow::{Context, Error, Result, anyhow, ensure};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use url::Url;

use crate::options::read_text;
use crate::output::plain;
use stored::Stored;

/// A call may have to wake a workspace.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(90);
/// With both set, they take the place of a sign-in.
const KEY_VARIABLE: &str = "AGENTWS_API_KEY";
const URL_VARIABLE: &str = "AGENTWS_URL";

#[derive(clap::Args)]
struct Which {
    /// The workspace. [default: your default one]
    #[arg(long, short, value_name = "NAME")]
    workspace: Option<String>,
}

fn variable(name: &str) -> Option<String> {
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
async fn answer(request: RequestBuilder) -> Result<Value> {
    Ok(accepted(request).await?.json().await.unwrap_or_default())
}

async fn accepted(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.map_err(unanswered)?;
    if response.status().is_success() { Ok(response) } else { Err(refusal(response).await) }
}

fn unanswered(error: reqwest::Error) -> Error {
    let causes = || std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    // The error of a body that could not be read here.
    match causes().find_map(|cause| cause.downcast_ref::<reqwest::Error>().filter(|cause| cause.is_body())) {
        Some(body) => anyhow!(agentws_auth::with_causes(std::error::Error::source(body).unwrap_or(body))),
        None => Error::new(error).context("the install does not answer"),
    }
}

async fn refusal(response: Response) -> Error {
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

/// The install that the person is signed in to.
pub struct Remote {
    http: reqwest::Client,
    stored: Stored,
    query: Vec<(&'static str, String)>,
}

impl Remote {
    pub fn is_signed_in() -> bool {
        variable(KEY_VARIABLE).is_some() || Stored::path().is_ok_and(|path| path.exists())
    }

    fn has_api_key(&self) -> bool {
        variable(KEY_VARIABLE).is_some()
    }

    pub async fn open() -> Result<Self> {
        let stored = variable(KEY_VARIABLE).map_or_else(Stored::load, Stored::from_key)?;
        Ok(Self { http: http_client()?, stored, query: Vec::new() })
    }

    pub fn in_workspace(self, name: Option<String>) -> Self {
        self.with("workspace", name)
    }

    /// Adds to the query of every request, if there is a value.
    pub fn with(mut self, name: &'static str, value: Option<String>) -> Self {
        self.query.extend(value.map(|value| (name, value)));
        self
    }

    pub fn origin(&self) -> &str {
        &self.stored.origin
    }

    pub async fn send(&self, method: Method, path: &[&str], body: Option<Value>) -> Result<Value> {
        answer(body.iter().fold(self.request(method, path).await?, RequestBuilder::json)).await
    }

    async fn dial(&self, path: &[&str]) -> Result<websocket::Dialled> {
        match websocket::dial(self.request(Method::GET, path).await?).await.map_err(unanswered)? {
            Ok(socket) => Ok(socket),
            Err(response) => Err(refusal(response).await),
        }
    }

    /// `path` is under `/api/v1`. Each part stays one part, whatever it holds.
    async fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        ensure!(path.iter().all(|part| !matches!(*part, "" | "." | "..")), "a name cannot be empty, `.` or `..`");
        let mut url = Url::parse(&format!("{}{API_PATH}", self.origin()))?;
        url.path_segments_mut().map_err(|()| anyhow!("the stored URL is not usable"))?.extend(path);
        let renewed = if self.stored.renewal().is_some() { Some(self.stored.renewed(&self.http).await?) } else { None };
        let token = &renewed.as_ref().unwrap_or(&self.stored).access_token;
        Ok(self.http.request(method, url).query(&self.query).bearer_auth(token))
    }
}

pub async fn logout() -> Result<()> {
    let stored = Stored::load()?;
    let revoked = stored.revoke().await;
    std::fs::remove_file(Stored::path()?)?;
    revoked.context("the sign-in is removed from this machine, but could not be revoked")?;
    eprintln!("Signed out of {}.", stored.origin);
    Ok(())
}
