//! A path that a call may use, and the ways to open it.

use std::ffi::OsStr;
use std::fmt::{self, Write};
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentws_proto::tool::Failure;
use cap_std::fs::Dir;

use super::{View, suggest};
use crate::os::{self, FileId};

/// An absolute path that has passed a call's policy. No folder on the way to it is a symlink; it may not exist.
///
/// It displays as a model should name it: relative to the project where it lies inside.
#[derive(Clone, Debug)]
pub struct Place {
    view: Arc<View>,
    path: PathBuf,
}

impl Place {
    pub(super) fn new(view: Arc<View>, path: PathBuf) -> Self {
        Self { view, path }
    }

    /// The absolute path, to hand to a program. Opening it directly would bypass the confinement.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens a regular file for reading. Anything else is refused unopened, so a FIFO or a device cannot hang a call.
    pub fn open_file(&self) -> io::Result<(File, Metadata)> {
        let (folder, name) = self.open_parent()?;
        let kind = folder.symlink_metadata(name)?.file_type();
        if kind.is_dir() {
            return Err(ErrorKind::IsADirectory.into());
        }
        let irregular = || io::Error::other("it is a FIFO, a socket or a device, not a regular file");
        if !kind.is_file() {
            return Err(irregular());
        }
        let file = os::open_file(&folder, name, false)?;
        let metadata = file.metadata()?;
        if metadata.is_file() { Ok((file, metadata)) } else { Err(irregular()) }
    }

    /// Says why `action` (such as "read") failed here, and what to do next.
    pub fn failure(&self, action: &str, error: &io::Error) -> Failure {
        Failure::new(match error.kind() {
            ErrorKind::NotFound => format!("`{self}` does not exist. {}", suggest::advice(self)),
            ErrorKind::IsADirectory => {
                format!("Cannot {action} `{self}`: it is a folder. list_files shows what it holds.")
            }
            ErrorKind::NotADirectory => {
                format!("Cannot {action} `{self}`: the path names a file where a folder is needed. Check the path.")
            }
            ErrorKind::PermissionDenied => {
                format!("Cannot {action} `{self}`: permission denied. Check the mode and owner of it and its folder.")
            }
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                format!("Cannot {action} `{self}`: the disk is full. The file is unchanged. Free some space and retry.")
            }
            _ => format!("Cannot {action} `{self}`: {error}."),
        })
    }

    /// The folder that holds this one, if the call may use it.
    pub(super) fn parent(&self) -> Option<Self> {
        let parent = self.path.parent().filter(|parent| self.view.base_of(parent).is_some())?;
        self.view.resolve(parent.to_str()?).ok()
    }

    /// An entry of this folder, unless the policy withholds it. A symlink is not followed. Give a folder's identity.
    pub(super) fn entry(&self, name: &OsStr, folder: Option<FileId>) -> Option<Self> {
        let path = self.path.join(name);
        self.view.permits_entry(&path, folder).then(|| Self::new(self.view.clone(), path))
    }

    pub(crate) fn open_folder(&self) -> io::Result<Dir> {
        os::open_folder(&self.path)
    }

    /// Opens this folder, first making it and those above it where they are missing.
    pub(super) fn make_folder(&self) -> io::Result<Dir> {
        self.make(&self.path)
    }

    /// The folder that holds this, and its name there.
    pub(crate) fn open_parent(&self) -> io::Result<(Dir, &OsStr)> {
        let (parent, name) = split(&self.path)?;
        Ok((os::open_folder(parent)?, name))
    }

    /// As [`Self::open_parent`], but makes missing folders.
    pub(crate) fn make_parent(&self) -> io::Result<(Dir, &OsStr)> {
        let (parent, name) = split(&self.path)?;
        Ok((self.make(parent)?, name))
    }

    fn make(&self, folder: &Path) -> io::Result<Dir> {
        let mut missing = Vec::new();
        let mut nearest = folder;
        let mut opened = loop {
            match os::open_folder(nearest) {
                Err(error) if error.kind() == ErrorKind::NotFound && self.view.base_of(nearest).is_some() => {
                    let (parent, name) = split(nearest)?;
                    missing.push(name);
                    nearest = parent;
                }
                opened => break opened?,
            }
        };
        for name in missing.into_iter().rev() {
            match opened.create_dir(name) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => os::sync_folder(&opened)?,
            }
            opened = os::open_subfolder(&opened, name)?;
        }
        Ok(opened)
    }
}

fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(|| ErrorKind::IsADirectory.into())
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self.path.strip_prefix(self.view.project()).unwrap_or(&self.path);
        if shown.as_os_str().is_empty() {
            return formatter.write_char('.');
        }
        if shown.starts_with("~") {
            formatter.write_str("./")?;
        }
        // A name with a line break in it must not pass for two lines of a listing.
        shown.to_string_lossy().chars().try_for_each(|character| {
            if character.is_control() {
                write!(formatter, "\\u{:04x}", u32::from(character))
            } else {
                formatter.write_char(character)
            }
        })
    }
}
