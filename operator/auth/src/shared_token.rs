//! The generated token of `agentws local`. It is kept in a file, so that clients keep working after a restart.

use std::io;
use std::path::{Path, PathBuf};

use agentws_keys::{random_hex, same, staged_beside};

/// Lets secret scanners recognise a token, and gives the format a version.
const PREFIX: &str = "agentws_local1_";
const RANDOM_BYTES: usize = 32;
/// For a token that the owner chose and put in the file.
const MIN_CHARS: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum TokenFileError {
    #[error("cannot read or create the token file {}: {source}", path.display())]
    Access { path: PathBuf, source: io::Error },
    #[error(
        "{} must hold one token of at least {MIN_CHARS} ASCII characters with no spaces; delete it to get a new one",
        path.display()
    )]
    Unusable { path: PathBuf },
}

pub struct SharedToken(String);

impl SharedToken {
    /// Reads the token at `path`, first making one that only this user can read if there is none.
    pub fn load_or_create(path: &Path) -> Result<Self, TokenFileError> {
        let text = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => create(path),
            read => read,
        };
        let text = text.map_err(|source| TokenFileError::Access { path: path.to_owned(), source })?;
        let token = text.trim_start_matches('\u{feff}').trim();
        if token.len() < MIN_CHARS || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(TokenFileError::Unusable { path: path.to_owned() });
        }
        Ok(Self(token.to_owned()))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    pub(crate) fn matches(&self, offered: &str) -> bool {
        same(&self.0, offered)
    }
}

fn create(path: &Path) -> io::Result<String> {
    let file = staged_beside(path, &format!("{PREFIX}{}", random_hex::<RANDOM_BYTES>()))?;
    match file.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => std::fs::read_to_string(path),
    }
}
