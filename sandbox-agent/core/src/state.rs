//! The folder in which the agent keeps its own files.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::{StartError, os};

/// Raised whenever an older agent would misread the folder.
pub(crate) const FORMAT: u32 = 1;
const FORMAT_FILE: &str = "format";

/// The state folder, known to be in a format that this agent understands. File tools cannot reach it.
#[derive(Clone, Debug)]
pub struct StateFolder(PathBuf);

impl StateFolder {
    pub(crate) fn open(path: &Path) -> Result<Self, StartError> {
        let unusable = |source| StartError::Folder { path: path.to_owned(), source };
        os::create_private_folder(path).map_err(unusable)?;
        let folder = Self(os::real_path(path).map_err(unusable)?);
        let marker = folder.0.join(FORMAT_FILE);
        match fs::read_to_string(&marker) {
            Ok(text) => match text.trim().parse() {
                Ok(FORMAT) => {}
                Ok(found) if found > FORMAT => return Err(StartError::NewerState { path: folder.0, found }),
                _ => return Err(StartError::DamagedState { path: marker }),
            },
            Err(error) if error.kind() == ErrorKind::NotFound => {
                // An agent must start on a full disk, or nobody could make room on it.
                if let Err(error) = folder.store(FORMAT_FILE, format!("{FORMAT}\n").as_bytes()) {
                    tracing::warn!(%error, "cannot record the state folder's format");
                }
            }
            Err(error) => return Err(unusable(error)),
        }
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Makes the file `name` hold `contents`, all at once, and returns its path.
    pub(crate) fn store(&self, name: &str, contents: &[u8]) -> io::Result<PathBuf> {
        let path = self.0.join(name);
        if fs::read(&path).is_ok_and(|present| present == contents) {
            return Ok(path);
        }
        let draft = self.0.join(format!("{name}.{}.tmp", std::process::id()));
        let mut file = os::create_private_file(&draft)?;
        let stored = file.write_all(contents).and_then(|()| file.sync_all()).and_then(|()| fs::rename(&draft, &path));
        if stored.is_err() {
            fs::remove_file(&draft).ok();
        }
        stored.map(|()| path)
    }
}
