//! Streaming the workspace's files to an engine.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use agentws_sandbox_core::archive::{add_tree, header};
use agentws_sandbox_core::prelude::*;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use tar::{Builder, EntryType};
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
        self.files += add_tree(&mut self.archive, top, name, Some(exclusions))?;
        Ok(())
    }

    /// Adds a file, in place of any earlier one of that name.
    pub(crate) fn add_text(&mut self, name: &str, text: &str) -> Result<(), Failure> {
        let mut header = header(EntryType::Regular, 0o644, text.len() as u64);
        let added = self.archive.append_data(&mut header, name, text.as_bytes());
        added.map_err(|error| failure!("Cannot send `{name}` to Docker: {error}."))
    }
}
