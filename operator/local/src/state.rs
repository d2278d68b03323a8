//! The keys and the access records, in the state folder.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agentws_auth::records::{Files, Known, Records};
use agentws_keys::{Keyring, Sealer, now};
use anyhow::{Context, Result};

const KEY_LIFETIME_SECONDS: u64 = 30 * 24 * 3600;
const KEY_CHECK_INTERVAL: Duration = Duration::from_secs(3600);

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

pub fn records(state: &Path, known: Arc<Known>) -> Result<Arc<Records>> {
    let records = state.join("access-records");
    let files =
        Files::open(records.clone(), known.clone()).with_context(|| format!("cannot use {}", records.display()))?;
    Ok(Records::new(files, known))
}
