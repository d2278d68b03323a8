//! Opening files by folder handle. Nothing here follows a symlink or waits for the other end of a FIFO.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use cap_std::fs::{Dir, Metadata, MetadataExt as _};
use rustix::fs::{Access, AtFlags, CWD, Mode, OFlags};

const ALWAYS: OFlags = OFlags::CLOEXEC.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::NOCTTY);
/// A path handle can pass through a folder that may not be listed.
#[cfg(target_os = "linux")]
const FOLDER: OFlags = OFlags::CLOEXEC.union(OFlags::NOFOLLOW).union(OFlags::DIRECTORY).union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
const FOLDER: OFlags = ALWAYS.union(OFlags::DIRECTORY);

/// Tells files apart, whatever names they go by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileId(u64, u64);

impl From<&fs::Metadata> for FileId {
    fn from(metadata: &fs::Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }
}

impl From<&Metadata> for FileId {
    fn from(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }
}

/// Opens an absolute path in which no component may be a symlink.
pub(crate) fn open_folder(path: &Path) -> io::Result<Dir> {
    #[cfg(target_os = "linux")]
    match rustix::fs::openat2(CWD, path, FOLDER, Mode::empty(), rustix::fs::ResolveFlags::NO_SYMLINKS) {
        // Old kernels, gVisor and some seccomp profiles lack the call.
        Err(rustix::io::Errno::NOSYS | rustix::io::Errno::PERM) => {}
        opened => return Ok(opened?.into()),
    }
    let top = Dir::from(rustix::fs::openat(CWD, "/", FOLDER, Mode::empty())?);
    path.iter().skip(1).try_fold(top, |folder, name| open_subfolder(&folder, name))
}

pub(crate) fn open_subfolder(folder: &Dir, name: &OsStr) -> io::Result<Dir> {
    Ok(rustix::fs::openat(folder, name, FOLDER, Mode::empty())?.into())
}

pub(crate) fn open_file(folder: &Dir, name: &OsStr, write: bool) -> io::Result<File> {
    let access = if write { OFlags::WRONLY } else { OFlags::RDONLY };
    Ok(rustix::fs::openat(folder, name, ALWAYS | access, Mode::empty())?.into())
}

/// Makes a file that did not exist. A private one is for its owner alone until [`copy_access`] opens it up.
pub(crate) fn create_file(folder: &Dir, name: &OsStr, private: bool) -> io::Result<File> {
    let mode = Mode::from_raw_mode(if private { 0o600 } else { 0o666 });
    Ok(rustix::fs::openat(folder, name, ALWAYS | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, mode)?.into())
}

/// Gives `file` the owner, group and mode in `model`.
pub(crate) fn copy_access(model: &fs::Metadata, file: &File) -> io::Result<()> {
    let own = file.metadata()?;
    if (own.uid(), own.gid()) != (model.uid(), model.gid()) {
        // An owner that this user namespace cannot name fails differently, but is just as far out of reach.
        std::os::unix::fs::fchown(file, Some(model.uid()), Some(model.gid()))
            .map_err(|error| io::Error::new(io::ErrorKind::PermissionDenied, error))?;
    }
    file.set_permissions(model.permissions())
}

/// Renaming over a file needs no right to the file itself, so that right is asked for apart.
pub(crate) fn may_write(folder: &Dir, name: &OsStr) -> io::Result<()> {
    Ok(rustix::fs::accessat(folder, name, Access::WRITE_OK, AtFlags::empty())?)
}

pub(crate) fn has_other_names(metadata: &fs::Metadata) -> bool {
    metadata.is_file() && metadata.nlink() > 1
}

/// Makes the folder's entries durable, where the file system and the folder's mode allow it.
pub(crate) fn sync_folder(folder: &Dir) -> io::Result<()> {
    use rustix::io::Errno;
    match rustix::fs::openat(folder, ".", ALWAYS | OFlags::DIRECTORY, Mode::empty()).and_then(rustix::fs::fsync) {
        Err(Errno::INVAL | Errno::NOTSUP | Errno::ACCESS) => Ok(()),
        synced => Ok(synced?),
    }
}

/// Makes or empties a file that is for its owner alone.
pub(crate) fn create_private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Lets every user run the file.
pub fn make_executable(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(0o755))
}
