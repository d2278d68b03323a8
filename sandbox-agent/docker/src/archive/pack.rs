//! Streaming the workspace's files to an engine.

use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::time::UNIX_EPOCH;

use agentws_proto::tool::Failure;
use agentws_sandbox_core::Context;
use agentws_sandbox_core::paths::{Folder, Kind, Place};
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use tar::{Builder, EntryType, Header};
use tokio::sync::mpsc;

use super::Exclusions;

const CHUNK_BYTES: usize = 256 << 10;
const MAX_QUEUED_CHUNKS: usize = 4;

type Chunk = io::Result<Bytes>;

struct Outlet(mpsc::Sender<Chunk>);

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) struct Packer {
    archive: Builder<BufWriter<Outlet>>,
    files: usize,
}

/// Gives `request` an archive while `fill` makes it. Returns its answer, and the number of files.
pub(crate) async fn send<T, F: Future<Output = Result<T, Failure>>>(
    context: &Context,
    fill: impl FnOnce(&mut Packer) -> Result<(), Failure> + Send + 'static,
    request: impl FnOnce(BoxStream<'static, Chunk>) -> F,
) -> Result<(T, usize), Failure> {
    let (sender, mut queued) = mpsc::channel(MAX_QUEUED_CHUNKS);
    let packing = context.blocking(move |_| {
        let outlet = BufWriter::with_capacity(CHUNK_BYTES, Outlet(sender.clone()));
        let mut packer = Packer { archive: Builder::new(outlet), files: 0 };
        match fill(&mut packer) {
            // The engine has stopped reading, and says why.
            Err(_) if sender.is_closed() => Ok(0),
            Err(failure) => {
                // Otherwise the engine would take what it has for the whole.
                sender.blocking_send(Err(io::ErrorKind::UnexpectedEof.into())).ok();
                Err(failure)
            }
            Ok(()) => Ok(packer.files),
        }
    });
    let body = stream::poll_fn(move |task| queued.poll_recv(task)).boxed();
    let (files, answer) = tokio::join!(packing, request(body));
    let files = files?;
    Ok((answer?, files))
}

impl Packer {
    /// Adds `top` and all below it as `name`, which may be empty for a folder's contents. No symlink is followed.
    pub(crate) fn add_tree(&mut self, top: &Place, name: &Path, exclusions: &Exclusions) -> Result<(), Failure> {
        let mut pending = vec![(top.clone(), top.stat().map_err(|error| top.failure("read", &error))?.kind)];
        while let Some((place, kind)) = pending.pop() {
            let relative = place.path().strip_prefix(top.path()).unwrap_or(Path::new(""));
            let path: std::path::PathBuf = name.components().chain(relative.components()).collect();
            let is_excluded = exclusions.excludes(relative);
            if !is_excluded && !path.as_os_str().is_empty() {
                self.add(&place, &path).map_err(|error| place.failure("read", &error))?;
            }
            if kind == Kind::Folder && (!is_excluded || exclusions.may_spare_below(relative)) {
                let found = Folder::new(place.clone()).entries().map_err(|error| place.failure("read", &error))?;
                if !found.complete {
                    return Err(Failure::new(format!("`{place}` holds too many entries to send. Leave it out.")));
                }
                pending.extend(found.entries.into_iter().rev().map(|entry| (entry.place, entry.kind)));
            }
        }
        Ok(())
    }

    /// Adds a file, in place of any earlier one of that name.
    pub(crate) fn add_text(&mut self, name: &str, text: &str) -> Result<(), Failure> {
        let mut header = header(EntryType::Regular, 0o644, text.len() as u64);
        let added = self.archive.append_data(&mut header, name, text.as_bytes());
        added.map_err(|error| Failure::new(format!("Cannot send `{name}` to Docker: {error}.")))
    }

    fn add(&mut self, place: &Place, path: &Path) -> io::Result<()> {
        let stat = place.stat()?;
        let header = |kind, size| {
            let mut header = header(kind, stat.mode, size);
            header.set_mtime(stat.modified.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs()));
            header
        };
        self.files += usize::from(matches!(stat.kind, Kind::File | Kind::Symlink));
        match stat.kind {
            Kind::Folder => self.archive.append_data(&mut header(EntryType::Directory, 0), path, io::empty()),
            Kind::Symlink => self.archive.append_link(&mut header(EntryType::Symlink, 0), path, place.read_link()?),
            Kind::File => {
                let (file, metadata) = place.open_file()?;
                // An entry must be as long as its header says, even if the file changes meanwhile.
                let contents = file.chain(io::repeat(0)).take(metadata.len());
                self.archive.append_data(&mut header(EntryType::Regular, metadata.len()), path, contents)
            }
            Kind::Special => Ok(()),
        }
    }
}

fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode & 0o777);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header
}
