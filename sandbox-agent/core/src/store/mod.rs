//! What undo, change sets and file snapshots keep, in the state folder.
//!
//! ```text
//! store/objects/<sha256>    the contents of files, each once
//! store/<shelf>/<record>    records that name them, of which the oldest expire
//! ```
//!
//! Several agents may share the folder. Whoever uses objects holds a shared file lock, and the sweep that deletes the
//! unnamed ones runs only when it can have that lock alone.

mod records;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

pub use records::timestamp;
pub(crate) use records::{Record, Shelf, StoredPath, tag};

use crate::state::StateFolder;
use crate::{hash, os};

const OBJECTS: &str = "objects";
/// History never takes the last of a disk, or deleting a file could not make room on it.
const RESERVED_BYTES: u64 = 32 << 20;
/// A sweep reads every record, so it waits until about this much can be freed.
const SWEEP_BYTES: u64 = 8 << 20;
/// What a small file takes on disk.
const BLOCK_BYTES: u64 = 4096;
/// How a record names an object. The sweep looks only for this, so it spares what a later version's records name.
const REFERENCE: &[u8] = br#""sha256":""#;

pub(crate) struct Store {
    folder: PathBuf,
    /// Bytes that may have lost their last record since the last sweep.
    garbage: AtomicU64,
}

impl Store {
    pub(crate) fn new(state: &StateFolder) -> Self {
        // What an earlier agent left is not known, so the first garbage brings a sweep.
        Self { folder: state.path().join("store"), garbage: AtomicU64::new(SWEEP_BYTES - 1) }
    }

    /// Keeps every object in place until it is dropped. Blocks.
    pub(crate) fn lease(&self) -> io::Result<Lease<'_>> {
        os::create_private_folder(&self.folder.join(OBJECTS))?;
        let lock =
            File::options().read(true).write(true).create(true).truncate(false).open(self.folder.join("lock"))?;
        lock.lock_shared()?;
        Ok(Lease { store: self, lock, unnamed_bytes: 0, flush: None })
    }

    /// Opens an object. Its reader checks the hash, since what is not flushed can be damaged by a power cut.
    pub(crate) fn open(&self, sha256: &str) -> io::Result<File> {
        if !hash::is_sha256(sha256) {
            return Err(damaged());
        }
        File::open(self.object(sha256))
            .map_err(|error| if error.kind() == ErrorKind::NotFound { damaged() } else { error })
    }

    fn object(&self, sha256: &str) -> PathBuf {
        self.folder.join(OBJECTS).join(sha256)
    }

    fn sweep(&self) -> io::Result<()> {
        let mut named = HashSet::new();
        for shelf in fs::read_dir(&self.folder)? {
            let shelf = shelf?;
            if shelf.file_name() == OBJECTS || !shelf.file_type()?.is_dir() {
                continue;
            }
            for record in fs::read_dir(shelf.path())? {
                let bytes = fs::read(record?.path())?;
                let starts = memchr::memmem::find_iter(&bytes, REFERENCE).map(|at| at + REFERENCE.len());
                named.extend(starts.filter_map(|start| bytes[start..].first_chunk::<64>().copied()));
            }
        }
        for object in fs::read_dir(self.folder.join(OBJECTS))? {
            let object = object?;
            if !named.contains(object.file_name().as_encoded_bytes()) {
                fs::remove_file(object.path())?;
            }
        }
        Ok(())
    }
}

pub(crate) fn damaged() -> io::Error {
    io::Error::other("its saved copy is missing or damaged")
}

/// The right to add objects and records, and to rely on them.
pub(crate) struct Lease<'a> {
    store: &'a Store,
    lock: File,
    /// Added since the last record was filed.
    unnamed_bytes: u64,
    flush: Option<os::Flush>,
}

impl Lease<'_> {
    /// Makes the next record, and the objects added for it, survive a power cut.
    pub(crate) fn durable(mut self) -> Self {
        self.flush = Some(os::Flush::default());
        self
    }

    /// Keeps `contents`, and returns their hash.
    pub(crate) fn keep(&mut self, contents: &[u8]) -> io::Result<String> {
        let sha256 = hash::sha256(contents);
        let size = contents.len() as u64;
        let path = self.store.object(&sha256);
        if !path.metadata().is_ok_and(|present| present.len() == size) {
            if os::disk(&self.store.folder)?.available_bytes < size + RESERVED_BYTES {
                return Err(io::Error::new(ErrorKind::StorageFull, "the disk is nearly full"));
            }
            self.write(&path, contents)?;
            self.unnamed_bytes += size.max(BLOCK_BYTES);
        }
        Ok(sha256)
    }

    /// The draft lies among the objects, where a sweep finds it if the agent is killed.
    fn write(&mut self, path: &Path, contents: &[u8]) -> io::Result<()> {
        let draft = self.store.object(&format!("{:016x}.tmp", getrandom::u64().map_err(io::Error::other)?));
        let mut file = File::create_new(&draft)?;
        file.write_all(contents)
            .and_then(|()| self.flush.as_mut().map_or(Ok(()), |flush| flush.add(file)))
            .and_then(|()| fs::rename(&draft, path))
            .inspect_err(|_| _ = fs::remove_file(&draft))
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let garbage = self.store.garbage.fetch_add(self.unnamed_bytes, Ordering::Relaxed) + self.unnamed_bytes;
        if garbage >= SWEEP_BYTES && self.lock.unlock().is_ok() && self.lock.try_lock().is_ok() {
            self.store.garbage.store(0, Ordering::Relaxed);
            if let Err(error) = self.store.sweep() {
                tracing::warn!(%error, "cannot delete the contents of expired history");
            }
        }
        // A child that is just being started shares the descriptor, so closing it would not be enough.
        self.lock.unlock().ok();
    }
}
