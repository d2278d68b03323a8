//! How clients of `agentws local` prove who they are.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agentws_auth::records::{Files, Known, Records};
use agentws_auth::{Authenticator, Keyring, Sealer, SharedToken, Totp, now};
use agentws_gateway::PublicUrl;
use anyhow::{Context, Result};

use super::{Folders, Options};

const KEY_LIFETIME_SECONDS: u64 = 30 * 24 * 3600;
const KEY_CHECK_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Auth {
    /// A generated bearer token, kept in the state folder.
    Token,
    /// No credentials. Only on loopback.
    None,
    /// OAuth with the codes of your authenticator app, for ChatGPT and Claude.
    Totp,
    /// OAuth with --oidc-issuer. Everyone whom it gives scopes shares this one workspace.
    Oidc,
}

/// Also returns what to add to an authenticator app, if that has yet to be done.
pub fn start(
    options: &Options,
    public_url: &PublicUrl,
    folders: &Folders,
    sealer: &Arc<Sealer>,
) -> Result<(Authenticator, Option<String>)> {
    let known = Arc::new(Known::default());
    let (planned, enrolment) = match options.auth {
        Auth::Token => return Ok((Authenticator::Token(SharedToken::load_or_create(&folders.token_file())?), None)),
        Auth::None => return Ok((Authenticator::None, None)),
        Auth::Oidc => {
            (options.sign_in.with_provider(options.oidc.config(public_url)?, public_url, known.clone())?, None)
        }
        Auth::Totp => {
            let totp = Totp::load_or_create(folders.state.join("totp.json"), &public_url.host())?;
            let enrolment = totp.enrolment_url();
            (options.sign_in.with_totp(totp, public_url, options.oidc.extra_ca_pem()?)?, enrolment)
        }
    };
    Ok((planned.start(|| Ok((sealer.clone(), records(&folders.state, known)?)), |_| false)?, enrolment))
}

pub fn sealer(state: &Path) -> Result<Arc<Sealer>> {
    let keys = state.join(Keyring::FILE);
    Keyring::advance_file(&keys, now(), KEY_LIFETIME_SECONDS)
        .with_context(|| format!("cannot use {}", keys.display()))?;
    let sealer = Sealer::follow(keys.clone())?;
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(KEY_CHECK_INTERVAL).await;
            if let Err(error) = Keyring::advance_file(&keys, now(), KEY_LIFETIME_SECONDS) {
                tracing::warn!(%error, "cannot rotate the sign-in keys");
            }
        }
    });
    Ok(sealer)
}

fn records(state: &Path, known: Arc<Known>) -> Result<Arc<Records>> {
    let records = state.join("access-records");
    let files =
        Files::open(records.clone(), known.clone()).with_context(|| format!("cannot use {}", records.display()))?;
    Ok(Records::new(files, known))
}
