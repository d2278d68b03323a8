//! The machine's credential. It is in the agent's state folder, which file tools cannot reach.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use agentws_auth::{digest, write_private};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::Options;
use crate::options::read_text;
use crate::remote::machines;

const FORMAT_VERSION: u32 = 1;
const FILE: &str = "machine.json";
const LOCK_FILE: &str = "machine.lock";
const ORIGIN_DIGEST_CHARS: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Enrolment {
    version: u32,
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

impl Enrolment {
    /// The stored one or else a new one. One that was revoked is never renewed unasked.
    pub async fn obtain(options: &Options, state: &Path) -> Result<Self> {
        let (path, origin, name) = (state.join(FILE), options.url.origin(), &options.name);
        if path.exists() && !options.replace {
            let stored = serde_json::from_str::<Self>(&read_text(&path)?).ok();
            let stored = stored.filter(|stored| stored.version == FORMAT_VERSION).with_context(|| {
                format!("{} is not readable as a machine's credential; add --replace to enrol anew", path.display())
            })?;
            ensure!(
                stored.origin == origin && stored.name == *name,
                "{} is the state of `{}` at {}; choose another --state-dir",
                state.display(),
                stored.name,
                stored.origin
            );
            return Ok(stored);
        }
        let (workspace, credential) = machines::enrol(origin, name, options.replace, options.no_browser).await?;
        let new =
            Self { version: FORMAT_VERSION, origin: origin.to_owned(), name: name.clone(), workspace, credential };
        write_private(&path, &serde_json::to_string(&new)?)
            .with_context(|| format!("cannot write {}; mend that, and add --replace", path.display()))?;
        Ok(new)
    }
}
