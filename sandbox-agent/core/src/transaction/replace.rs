//! Replacing one file's contents on disk, in two steps of which only the second can be seen.
//!
//! A finished copy is renamed over the file, which is atomic. Where that would change more than the contents (other
//! hard links, an owner that cannot be given away) or cannot be done (a closed folder, a mounted file), the file is
//! rewritten in place.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};

use cap_std::fs::Dir;

use super::Original;
use crate::os;
use crate::paths::Place;

/// New contents that are ready to take a file's place. Dropping them leaves no trace.
pub(super) struct Staged<'a> {
    folder: Dir,
    name: &'a OsStr,
    original: Option<&'a Original>,
    contents: &'a [u8],
    /// The name of the copy beside the file, while there is one.
    copy: Option<OsString>,
}

impl<'a> Staged<'a> {
    pub(super) fn new(place: &'a Place, original: Option<&'a Original>, contents: &'a [u8]) -> io::Result<Self> {
        let (folder, name) = place.make_parent()?;
        let mut staged = Self { folder, name, original, contents, copy: None };
        let Some(original) = original else { return staged.write_copy().map(|()| staged) };
        os::may_write(&staged.folder, name)?;
        if !os::has_other_names(&original.metadata) {
            match staged.write_copy() {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => staged.discard_copy(),
                written => written?,
            }
        }
        Ok(staged)
    }

    pub(super) fn publish(mut self) -> io::Result<()> {
        if let Some(copy) = &self.copy {
            match self.folder.rename(copy, &self.folder, self.name) {
                Ok(()) => {
                    self.copy = None;
                    return os::sync_folder(&self.folder);
                }
                Err(error) if error.kind() == ErrorKind::ResourceBusy => self.discard_copy(),
                Err(error) => return Err(error),
            }
        }
        let old = self.original.map_or(&[][..], |original| &original.contents);
        rewrite(&mut os::open_file(&self.folder, self.name, true)?, old, self.contents)
    }

    fn write_copy(&mut self) -> io::Result<()> {
        let name = OsString::from(format!(".agentws-{:016x}.tmp", getrandom::u64().map_err(io::Error::other)?));
        let mut file = os::create_file(&self.folder, &name, self.original.is_some())?;
        self.copy = Some(name);
        file.write_all(self.contents)?;
        if let Some(original) = self.original {
            os::copy_access(&original.metadata, &file)?;
        }
        file.sync_all()
    }

    fn discard_copy(&mut self) {
        if let Some(copy) = self.copy.take() {
            self.folder.remove_file(copy).ok();
        }
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        self.discard_copy();
    }
}

/// The file grows first, so that a full disk is met before any old byte is overwritten.
fn rewrite(file: &mut File, old: &[u8], new: &[u8]) -> io::Result<()> {
    let (overlap, growth) = new.split_at(old.len().min(new.len()));
    if let Err(error) = write_at(file, overlap.len(), growth) {
        file.set_len(old.len() as u64)?;
        return Err(error);
    }
    if let Err(error) = write_at(file, 0, overlap) {
        file.set_len(old.len() as u64).and_then(|()| write_at(file, 0, old)).map_err(|_| {
            io::Error::other(format!("{error}, and the old contents could not be put back. Check the file"))
        })?;
        return Err(error);
    }
    file.set_len(new.len() as u64)?;
    file.sync_all()
}

fn write_at(file: &mut File, offset: usize, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset as u64))?;
    file.write_all(bytes)?;
    file.sync_data()
}
