//! The person's sign-in: its file, its renewal and its end.

use std::path::PathBuf;

use agentws_auth::CLI_CLIENT_ID;
use agentws_keys::{now, write_private};
use agentws_proto::format::Format;
use agentws_runtime::read_text;
use anyhow::{Context, Error, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::request::{KEY_VARIABLE, URL_VARIABLE, answer, http_client, install_url, variable};

const REFRESH_MARGIN_SECONDS: u64 = 60;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StoredSignIn {
    pub origin: String,
    pub access_token: String,
    expires_at: u64,
    refresh_token: Option<String>,
}

impl Format for StoredSignIn {
    const VERSION: u32 = 1;
}

impl StoredSignIn {
    pub fn path() -> Result<PathBuf> {
        Ok(dirs::config_dir().context("you have no configuration directory; set HOME")?.join("agentws/login.json"))
    }

    pub fn load() -> Result<Self> {
        let path = Self::path()?;
        ensure!(path.exists(), "you are not signed in; run `agentws login URL`");
        let stored = Self::from_json(read_text(&path)?).ok();
        stored.ok_or_else(|| anyhow!("{} is not readable as a sign-in; run `agentws login URL`", path.display()))
    }

    pub fn from_key(key: String) -> Result<Self> {
        let url = variable(URL_VARIABLE).with_context(|| format!("{KEY_VARIABLE} is set; set {URL_VARIABLE} too"))?;
        let origin = install_url(&url).map_err(Error::msg)?.origin().to_owned();
        Ok(Self { origin, access_token: key, expires_at: u64::MAX, refresh_token: None })
    }

    /// The refresh token, if it is time to use it.
    pub fn renewal(&self) -> Option<&str> {
        self.refresh_token.as_deref().filter(|_| self.expires_at < now() + REFRESH_MARGIN_SECONDS)
    }

    /// One command at a time renews the sign-in, since a refresh token that is used twice ends it.
    pub async fn renewed(&self, http: &reqwest::Client) -> Result<Self> {
        let lock = std::fs::File::create(Self::path()?.with_extension("lock")).context("cannot lock the sign-in")?;
        let _held = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        let latest = Self::load()?;
        ensure!(latest.origin == self.origin, "you have signed in to another install meanwhile");
        let Some(token) = latest.renewal() else { return Ok(latest) };
        Self::request(http, &latest.origin, &[("grant_type", "refresh_token"), ("refresh_token", token)]).await?.keep()
    }

    pub async fn request(http: &reqwest::Client, origin: &str, grant: &[(&str, &str)]) -> Result<Self> {
        let form = [grant, &[("client_id", CLI_CLIENT_ID)]].concat();
        let tokens = answer(http.post(format!("{origin}/oauth/token")).form(&form)).await?;
        let text = |name: &str| tokens[name].as_str().map(str::to_owned);
        Ok(Self {
            origin: origin.to_owned(),
            access_token: text("access_token").context("the install sent no token")?,
            expires_at: now().saturating_add(tokens["expires_in"].as_u64().unwrap_or(0)),
            refresh_token: text("refresh_token"),
        })
    }

    pub fn keep(self) -> Result<Self> {
        let path = Self::path()?;
        let written =
            path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| write_private(&path, &self.to_json()));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(self)
    }

    pub async fn revoke(&self) -> Result<Value> {
        let form = [("client_id", CLI_CLIENT_ID), ("token", self.refresh_token.as_ref().unwrap_or(&self.access_token))];
        answer(http_client()?.post(format!("{}/oauth/revoke", self.origin)).form(&form)).await
    }
}
