//! Writing a container's files into the workspace, as one change that can be undone.

use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use agentws_sandbox_core::paths::Kind;
use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::transaction::Transaction;
use tar::{Archive, EntryType};

/// An archive is held in memory until all of it is known to fit.
pub(crate) const MAX_ARCHIVE_BYTES: usize = 256 << 20;
const MAX_ENTRIES: usize = 20_000;

/// Plans for the archive's one top entry to become `top`. Returns the number of files.
pub(crate) fn unpack(archive: &[u8], top: &Place, plan: &mut Transaction) -> Result<usize, Failure> {
    let damaged = |error: io::Error| failure!("Nothing was copied: Docker sent a bad archive: {error}.");
    let place_of = |path: &Path| {
        let below: PathBuf = path.components().skip(1).collect();
        if !below.components().all(|step| matches!(step, Component::Normal(_))) {
            return Err(damaged(io::Error::other("a path in it leads upwards")));
        }
        if below.as_os_str().is_empty() { Ok(top.clone()) } else { top.join(below) }
    };
    let mut files = 0;
    let mut bytes = 0;
    for (index, entry) in Archive::new(archive).entries().map_err(damaged)?.enumerate() {
        let mut entry = entry.map_err(damaged)?;
        let place = place_of(&entry.path().map_err(damaged)?)?;
        let kind = entry.header().entry_type();
        let target = entry.link_name().map_err(damaged)?.unwrap_or_default().into_owned();
        let present = plan.entry(&place)?.kind();
        if present.is_some_and(|present| (present == Kind::Folder) != kind.is_dir()) {
            bail!(
                "Nothing was copied: `{place}` is a folder on one side and not on the other. Choose another destination."
            );
        }
        let mut contents = Vec::new();
        match kind {
            EntryType::Directory => plan.entry(&place)?.make_folder(),
            EntryType::Symlink => plan.entry(&place)?.link(target),
            EntryType::Link => contents = plan.entry(&place_of(&target)?)?.contents().unwrap_or_default().to_vec(),
            EntryType::Regular => drop(entry.read_to_end(&mut contents).map_err(damaged)?),
            _ => continue,
        }
        files += usize::from(!kind.is_dir());
        bytes += contents.len();
        if index >= MAX_ENTRIES || bytes > MAX_ARCHIVE_BYTES {
            bail!(
                "Nothing was copied: one copy holds at most {MAX_ENTRIES} entries and {} MiB. Copy a part, or have \
                 the worker write to the mounted project.",
                MAX_ARCHIVE_BYTES >> 20
            );
        }
        if matches!(kind, EntryType::Regular | EntryType::Link) {
            let draft = plan.entry(&place)?;
            draft.write(contents);
            draft.set_mode(entry.header().mode().map_err(damaged)? & 0o777);
        }
    }
    Ok(files)
}
