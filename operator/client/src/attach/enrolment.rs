//! The machine's credential. It is in the agent's state folder, which file tools cannot reach.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use agentws_keys::{digest, write_private};
use agentws_proto::format::Format;
use agentws_runtime::read_text;
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::machines;

const FILE: &str = "machine.json";
const LOCK_FILE: &str = "machine.lock";
const ORIGIN_DIGEST_CHARS: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Enrolment {
    pub origin: String,
    name: String,
    pub workspace: String,
    pub credential: String,
}

/// One for each install and name.
pub fn default_folder(origin: &str, name: &str) -> Result<PathBuf> {
    let data = dirs::data_local_dir().context("you have no data directory; pass --state-dir")?;
    Ok(data.join("agentws").join("machines").join(format!("{name}.{}", &digest(origin)[..ORIGIN_DIGEST_CHARS])))
}

/// Two processes with one credential would take the connection from each other for ever.
pub fn lock(state: &Path) -> Result<File> {
    let path = state.join(LOCK_FILE);
    let file = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!("`agentws attach` is running already with the state in {}", state.display())
        }
        // A file system without locks is no reason to stop.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(file),
    }
}

impl Format for Enrolment {
    const VERSION: u32 = 1;
}

impl Enrolment {
    /// The stored one or else a new one. One that was revoked is never renewed unasked.
    pub async fn obtain(state: &Path, origin: &str, name: &str, replace: bool, no_browser: bool) -> Result<Self> {
        let path = state.join(FILE);
        if path.exists() && !replace {
            let stored = Self::from_json(read_text(&path)?).ok().with_context(|| {
                format!("{} is not readable as a machine's credential; add --replace to enrol anew", path.display())
            })?;
            ensure!(
                stored.origin == origin && stored.name == name,
                "{} is the state of `{}` at {}; choose another --state-dir",
                state.display(),
                stored.name,
                stored.origin
            );
            return Ok(stored);
        }
        let (workspace, credential) = machines::enrol(origin, name, replace, no_browser).await?;
        let new = Self { origin: origin.to_owned(), name: name.to_owned(), workspace, credential };
        write_private(&path, &new.to_json())
            .with_context(|| format!("cannot write {}; mend that, and add --replace", path.display()))?;
        Ok(new)
    }
}
