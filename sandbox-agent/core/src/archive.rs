//! Writing a tree of files as a tar archive.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use tar::{Builder, EntryType, Header};

use crate::paths::{Folder, Kind};
use crate::prelude::*;

pub trait Selection {
    fn excludes(&self, relative: &Path) -> bool;

    /// Whether something in an excluded folder could be wanted after all.
    fn may_spare_below(&self, folder: &Path) -> bool;
}

/// Adds `top` and all below it as `name`, which may be empty for a folder's contents. No symlink is followed.
/// Returns the number of files.
pub fn add_tree(
    archive: &mut Builder<impl Write>,
    top: &Place,
    name: &Path,
    selection: Option<&dyn Selection>,
) -> Result<usize, Failure> {
    let mut pending = vec![(top.clone(), top.stat().map_err(|error| top.failure("read", &error))?.kind)];
    let mut files = 0;
    while let Some((place, kind)) = pending.pop() {
        let relative = place.path().strip_prefix(top.path()).unwrap_or(Path::new(""));
        let path: PathBuf = name.components().chain(relative.components()).collect();
        let excluded_by = selection.filter(|selection| selection.excludes(relative));
        if excluded_by.is_none() && !path.as_os_str().is_empty() {
            add(archive, &place, &path).map_err(|error| place.failure("read", &error))?;
            files += usize::from(matches!(kind, Kind::File | Kind::Symlink));
        }
        if kind == Kind::Folder && excluded_by.is_none_or(|selection| selection.may_spare_below(relative)) {
            let found = Folder::new(place.clone()).entries().map_err(|error| place.failure("read", &error))?;
            if !found.complete {
                bail!(TooLarge, "`{place}` holds too many entries to send. Leave it out.");
            }
            pending.extend(found.entries.into_iter().rev().map(|entry| (entry.place, entry.kind)));
        }
    }
    Ok(files)
}

fn add(archive: &mut Builder<impl Write>, place: &Place, path: &Path) -> io::Result<()> {
    let stat = place.stat()?;
    let header = |kind, size| {
        let mut header = header(kind, stat.mode, size);
        header.set_mtime(stat.modified.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs()));
        header
    };
    match stat.kind {
        Kind::Folder => archive.append_data(&mut header(EntryType::Directory, 0), path, io::empty()),
        Kind::Symlink => archive.append_link(&mut header(EntryType::Symlink, 0), path, place.read_link()?),
        Kind::File => {
            let (file, metadata) = place.open_file()?;
            // An entry must be as long as its header says, even if the file changes meanwhile.
            let contents = file.chain(io::repeat(0)).take(metadata.len());
            archive.append_data(&mut header(EntryType::Regular, metadata.len()), path, contents)
        }
        Kind::Special => Ok(()),
    }
}

pub fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode & 0o777);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header
}
