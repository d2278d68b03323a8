//! Enrolling and removing machines.

use agentws_runtime::output::cell;
use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::{Value, json};

use crate::login;
use crate::remote::Remote;
use crate::request::http_client;
use crate::stored::StoredSignIn;

#[derive(clap::Args)]
pub struct Detach {
    /// The machine's name, or that of its workspace.
    name: String,
}

pub async fn detach(options: Detach) -> Result<()> {
    let removed = Remote::open().await?.send(Method::DELETE, &["machines", options.name.trim()], None).await?;
    eprintln!("Removed {}. Its credential is revoked, and its files are untouched.", cell(&removed["workspace"]));
    Ok(())
}

/// Returns the workspace and its credential. A sign-in that is made only for this is never stored, and then revoked:
/// it could do far more than the credential, and a command on the machine could read it.
pub async fn enrol(origin: &str, name: &str, replace: bool, no_browser: bool) -> Result<(String, String)> {
    let request =
        async |remote: &Remote| remote.send(Method::PUT, &["machines", name], Some(json!({"replace": replace}))).await;
    let enrolled: Value = if StoredSignIn::load().is_ok_and(|stored| stored.origin == origin) {
        request(&Remote::open().await?).await?
    } else {
        let stored = login::sign_in(origin, no_browser).await?;
        let remote = Remote { http: http_client()?, stored, query: Vec::new() };
        let enrolled = request(&remote).await;
        // If this fails, the tokens still end with this function.
        remote.stored.revoke().await.ok();
        enrolled?
    };
    let text = |field: &str| enrolled[field].as_str().map(str::to_owned).context("the install sent no credential");
    Ok((text("workspace")?, text("credential")?))
}
