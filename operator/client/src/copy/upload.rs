//! Copying to a workspace, which changes nothing until all has come.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use agentws_runtime::output::{self, cell};
use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use reqwest::{Body, RequestBuilder};
use tokio_util::io::{ReaderStream, SyncIoBridge};

use super::transfer::{CHUNK_BYTES, STANDARD_STREAM, show_total};
use crate::request::answer;

/// Returns where it went.
pub async fn run(mut request: RequestBuilder, source: &str, progress: &ProgressBar) -> Result<String> {
    let path = (source != STANDARD_STREAM).then(|| PathBuf::from(source));
    if let Some(path) = &path {
        let metadata = path.metadata().with_context(|| format!("cannot read {source}"))?;
        let name = path.file_name().filter(|_| !source.ends_with("/.")).unwrap_or_default().to_string_lossy();
        request = request.query(&[("name", &*name), ("archive", &metadata.is_dir().to_string())]);
        if metadata.is_file() {
            show_total(progress, metadata.len())?;
            request = request.query(&[("mode", format!("{:o}", mode_of(&metadata)?))]);
        }
    }
    let (writer, reader) = tokio::io::duplex(CHUNK_BYTES);
    let writer = BufWriter::with_capacity(CHUNK_BYTES, progress.wrap_write(SyncIoBridge::new(writer)));
    let reading = tokio::task::spawn_blocking(move || write(path.as_deref(), writer));
    // A body that ends in an error is cut off, so the workspace does not take a part for the whole.
    let verdict = stream::once(async { reading.await? }).try_filter_map(async |()| Ok(None));
    let body = ReaderStream::with_capacity(reader, CHUNK_BYTES).chain(verdict);
    let saved = answer(request.body(Body::wrap_stream(body))).await.with_context(|| format!("cannot copy {source}"))?;
    progress.suspend(|| output::note(&saved));
    Ok(cell(&saved["path"]))
}

/// As an archive would have it, which is defined on every system.
fn mode_of(metadata: &fs::Metadata) -> io::Result<u32> {
    let mut header = tar::Header::new_gnu();
    header.set_metadata(metadata);
    Ok(header.mode()? & 0o777)
}

fn write(path: Option<&Path>, mut to: impl Write) -> io::Result<()> {
    match path {
        None => drop(io::copy(&mut io::stdin(), &mut to)?),
        Some(folder) if folder.is_dir() => pack(folder, &mut to)?,
        Some(file) => drop(io::copy(&mut File::open(file)?, &mut to)?),
    }
    to.flush()
}

/// Sockets and devices are left out.
fn pack(top: &Path, to: impl Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(to);
    archive.follow_symlinks(false);
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        let about = |path: PathBuf| move |error| io::Error::other(format!("{}: {error}", path.display()));
        for entry in top.join(&folder).read_dir().map_err(about(top.join(&folder)))? {
            let entry = entry?;
            let kind = entry.file_type()?;
            let name = folder.join(entry.file_name());
            if kind.is_file() || kind.is_dir() || kind.is_symlink() {
                archive.append_path_with_name(entry.path(), &name).map_err(about(entry.path()))?;
            }
            folders.extend(kind.is_dir().then_some(name));
        }
    }
    archive.finish()
}
