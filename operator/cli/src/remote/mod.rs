//! The commands that a person runs against an install, and the sign-in that they share.

pub mod keys;
pub mod login;
pub mod machines;
pub mod shares;

use std::path::PathBuf;
use std::time::Duration;

use agentws_auth::{API_PATH, CLI_CLIENT_ID, now, write_private};
use agentws_gateway::PublicUrl;
use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::options::read_text;
use crate::output::plain;

const FORMAT_VERSION: u32 = 1;
/// A call may have to wake a workspace.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(90);
const REFRESH_MARGIN_SECONDS: u64 = 60;

/// An install's URL, with or without `https://`.
pub fn install_url(text: &str) -> Result<PublicUrl, String> {
    let text = text.trim();
    let whole = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    whole.parse::<PublicUrl>().map_err(|error| error.to_string())
}

/// It follows no redirect, as MCP clients do not.
pub fn http_client() -> Result<reqwest::Client> {
    let mut http = reqwest::Client::builder().timeout(REQUEST_TIMEOUT).redirect(reqwest::redirect::Policy::none());
    if let Some(file) = std::env::var_os("AGENTWS_EXTRA_CA_FILE").filter(|file| !file.is_empty()) {
        http = http.tls_certs_merge(reqwest::Certificate::from_pem_bundle(read_text(file.as_ref())?.as_bytes())?);
    }
    Ok(http.user_agent("agentws").build()?)
}

/// The JSON of a success, or the server's own words as the error.
async fn answer(request: RequestBuilder) -> Result<Value> {
    let response = request.send().await.context("the install does not answer")?;
    let status = response.status();
    let body: Value = response.json().await.unwrap_or_default();
    let said = body["error_description"].as_str().map(plain);
    match said {
        _ if status.is_success() => Ok(body),
        Some(said) if status == StatusCode::UNAUTHORIZED || body["error"] == "invalid_grant" => {
            bail!("{said} Run `agentws login`.")
        }
        Some(said) => bail!(said),
        None => bail!("the install answers {status}; `agentws doctor` may say why"),
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    version: u32,
    origin: String,
    access_token: String,
    expires_at: u64,
    refresh_token: Option<String>,
}

impl Stored {
    fn path() -> Result<PathBuf> {
        Ok(dirs::config_dir().context("you have no configuration directory; set HOME")?.join("agentws/login.json"))
    }

    fn load() -> Result<Self> {
        ensure!(Remote::is_signed_in(), "you are not signed in; run `agentws login URL`");
        let path = Self::path()?;
        let stored =
            serde_json::from_str::<Self>(&read_text(&path)?).ok().filter(|stored| stored.version == FORMAT_VERSION);
        stored.ok_or_else(|| anyhow!("{} is not readable as a sign-in; run `agentws login URL`", path.display()))
    }

    /// Asks for tokens, and keeps them.
    async fn obtain(http: &reqwest::Client, origin: &str, grant: &[(&str, &str)]) -> Result<Self> {
        Self::request(http, origin, grant).await?.keep()
    }

    async fn request(http: &reqwest::Client, origin: &str, grant: &[(&str, &str)]) -> Result<Self> {
        let form = [grant, &[("client_id", CLI_CLIENT_ID)]].concat();
        let tokens = answer(http.post(format!("{origin}/oauth/token")).form(&form)).await?;
        let text = |name: &str| tokens[name].as_str().map(str::to_owned);
        Ok(Self {
            version: FORMAT_VERSION,
            origin: origin.to_owned(),
            access_token: text("access_token").context("the install sent no token")?,
            expires_at: now().saturating_add(tokens["expires_in"].as_u64().unwrap_or(0)),
            refresh_token: text("refresh_token"),
        })
    }

    fn keep(self) -> Result<Self> {
        let (path, json) = (Self::path()?, serde_json::to_string(&self)?);
        let written = path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| write_private(&path, &json));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(self)
    }

    async fn revoke(&self) -> Result<Value> {
        let form = [("client_id", CLI_CLIENT_ID), ("token", self.refresh_token.as_ref().unwrap_or(&self.access_token))];
        answer(http_client()?.post(format!("{}/oauth/revoke", self.origin)).form(&form)).await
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
        Stored::path().is_ok_and(|path| path.exists())
    }

    pub async fn open() -> Result<Self> {
        let (http, mut stored) = (http_client()?, Stored::load()?);
        if let Some(token) =
            stored.refresh_token.as_ref().filter(|_| stored.expires_at < now() + REFRESH_MARGIN_SECONDS)
        {
            stored =
                Stored::obtain(&http, &stored.origin, &[("grant_type", "refresh_token"), ("refresh_token", token)])
                    .await?;
        }
        Ok(Self { http, stored, query: Vec::new() })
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

    /// `path` is under `/api/v1`. Each part stays one part, whatever it holds.
    pub async fn send(&self, method: Method, path: &[&str], body: Option<Value>) -> Result<Value> {
        ensure!(path.iter().all(|part| !matches!(*part, "" | "." | "..")), "a name cannot be empty, `.` or `..`");
        let mut url = Url::parse(&format!("{}{API_PATH}", self.origin()))?;
        url.path_segments_mut().map_err(|()| anyhow!("the stored URL is not usable"))?.extend(path);
        let request = self.http.request(method, url).query(&self.query).bearer_auth(&self.stored.access_token);
        answer(body.iter().fold(request, RequestBuilder::json)).await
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
