//! An install's API, as the person who is signed in.

use agentws_auth::API_PATH;
use agentws_gateway::websocket;
use anyhow::{Context, Result, anyhow, ensure};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use url::Url;

use crate::request::{KEY_VARIABLE, answer, http_client, refusal, unanswered, variable};
use crate::stored::StoredSignIn;

#[derive(clap::Args)]
pub(crate) struct Which {
    /// The workspace. [default: your default one]
    #[arg(long, short, value_name = "NAME")]
    pub(crate) workspace: Option<String>,
}

/// The install that the person is signed in to.
pub struct Remote {
    pub(crate) http: reqwest::Client,
    pub(crate) stored: StoredSignIn,
    pub(crate) query: Vec<(&'static str, String)>,
}

impl Remote {
    pub fn is_signed_in() -> bool {
        Self::has_api_key() || StoredSignIn::path().is_ok_and(|path| path.exists())
    }

    pub(crate) fn has_api_key() -> bool {
        variable(KEY_VARIABLE).is_some()
    }

    pub async fn open() -> Result<Self> {
        let stored = variable(KEY_VARIABLE).map_or_else(StoredSignIn::load, StoredSignIn::from_key)?;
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

    pub(crate) async fn dial(&self, path: &[&str]) -> Result<websocket::Dialled> {
        match websocket::dial(self.request(Method::GET, path).await?).await.map_err(unanswered)? {
            Ok(socket) => Ok(socket),
            Err(response) => Err(refusal(response).await),
        }
    }

    /// `path` is under `/api/v1`. Each part stays one part, whatever it holds.
    pub(crate) async fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        ensure!(path.iter().all(|part| !matches!(*part, "" | "." | "..")), "a name cannot be empty, `.` or `..`");
        let mut url = Url::parse(&format!("{}{API_PATH}", self.origin()))?;
        url.path_segments_mut().map_err(|()| anyhow!("the stored URL is not usable"))?.extend(path);
        let renewed = if self.stored.renewal().is_some() { Some(self.stored.renewed(&self.http).await?) } else { None };
        let token = &renewed.as_ref().unwrap_or(&self.stored).access_token;
        Ok(self.http.request(method, url).query(&self.query).bearer_auth(token))
    }
}

pub async fn logout() -> Result<()> {
    let stored = StoredSignIn::load()?;
    let revoked = stored.revoke().await;
    std::fs::remove_file(StoredSignIn::path()?)?;
    revoked.context("the sign-in is removed from this machine, but could not be revoked")?;
    eprintln!("Signed out of {}.", stored.origin);
    Ok(())
}
