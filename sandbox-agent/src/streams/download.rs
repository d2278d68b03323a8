//! Sending a file, or a folder as a tar archive.

use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use agentws_proto::stream::{CHUNK_BYTES, Kind, Outlet};
use agentws_proto::v1;
use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::{archive, paths};
use futures::executor::block_on;

struct Sink<'a>(&'a Outlet);

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        block_on(self.0.write(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) async fn serve(asked: v1::Download, context: &Context, outlet: Outlet) -> Result<(), Failure> {
    let place = context.resolve(&asked.path)?;
    context.blocking(move |_| send(&place, &outlet)).await
}

fn send(place: &Place, outlet: &Outlet) -> Result<(), Failure> {
    let unreadable = |error| place.failure("read", &error);
    let stat = place.stat().map_err(unreadable)?;
    let name = place.path().file_name().map_or(Path::new("root"), Path::new);
    let mut opened = v1::Opened::default();
    opened.path = place.path().display().to_string();
    opened.name = name.display().to_string();
    opened.is_folder = stat.kind == paths::Kind::Folder;
    let mut sink = BufWriter::with_capacity(CHUNK_BYTES, Sink(outlet));
    if opened.is_folder {
        block_on(outlet.send(Kind::Opened(opened)))?;
        let mut tar = tar::Builder::new(&mut sink);
        archive::add_tree(&mut tar, place, name, None)?;
        tar.finish().map_err(unreadable)?;
    } else {
        let (file, metadata) = place.open_file().map_err(unreadable)?;
        opened.size = metadata.len();
        opened.mode = stat.mode;
        block_on(outlet.send(Kind::Opened(opened)))?;
        if io::copy(&mut file.take(metadata.len()), &mut sink).map_err(unreadable)? < metadata.len() {
            bail!(Conflict, "`{place}` shrank while it was being sent. Try again.");
        }
    }
    sink.flush().map_err(unreadable)?;
    Ok(block_on(outlet.end())?)
}
