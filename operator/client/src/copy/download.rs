//! Copying from a workspace. It is hostile, so it chooses no name outside the destination, and no symlink is followed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf, is_separator};

use agentws_runtime::process;
use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use reqwest::RequestBuilder;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::transfer::{CHUNK_BYTES, STANDARD_STREAM, show_total};
use crate::request::accepted;

const HIDDEN_PREFIX: &str = ".agentws-";

/// `name` is the source's, as the person spelled it. Returns where it went.
pub async fn run(request: RequestBuilder, name: Option<&OsStr>, to: &str, progress: &ProgressBar) -> Result<String> {
    let response = accepted(request).await?;
    let kind = response.headers().get("agentws-file").and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    let is_folder = kind == "folder";
    let mode = u32::from_str_radix(kind, 8).unwrap_or(0);
    response.content_length().map(|bytes| show_total(progress, bytes)).transpose()?;
    let is_to_stdout = to == STANDARD_STREAM;
    let name = name.filter(|_| !is_to_stdout && (to.ends_with(is_separator) || Path::new(to).is_dir()));
    let shown = name.map_or_else(|| to.to_owned(), |name| Path::new(to).join(name).display().to_string());
    // Only what the person typed is followed, since an earlier copy from the workspace may have left a link in it.
    let mut to = fs::canonicalize(to).unwrap_or_else(|_| PathBuf::from(to));
    to.extend(name);
    anyhow::ensure!(
        name.is_none() || !to.is_symlink(),
        "{shown} is a symlink; remove it, or name it as the destination"
    );

    // Ctrl-C becomes an error, so that what has come so far is removed.
    let stop = process::shutdown_signal()?;
    let body = response.bytes_stream().map_err(|_| io::Error::other("the transfer broke off"));
    let verdict = stream::iter([stop.clone()]).filter(|stop| std::future::ready(stop.is_cancelled()));
    let body = body.take_until(stop.cancelled_owned()).chain(verdict.map(|_| Err(io::Error::other("interrupted"))));
    let source = progress.wrap_read(SyncIoBridge::new(StreamReader::new(body.boxed())));
    let mut source = BufReader::with_capacity(CHUNK_BYTES, source);
    let saving = tokio::task::spawn_blocking(move || match to {
        _ if is_to_stdout => Ok(io::copy(&mut source, &mut io::stdout()).map(drop)?),
        to if is_folder => save_folder(source, &to),
        to => save_file(source, &to, mode),
    });
    saving.await?.with_context(|| format!("cannot copy to {shown}"))?;
    Ok(shown)
}

/// A hidden folder on the file system that `to` is or will be on.
fn staging(to: &Path) -> io::Result<tempfile::TempDir> {
    let folder = if to.is_dir() { Some(to) } else { to.parent().filter(|parent| !parent.as_os_str().is_empty()) };
    let folder = folder.unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    tempfile::Builder::new().prefix(HIDDEN_PREFIX).tempdir_in(folder)
}

fn save_file(mut source: impl Read, to: &Path, mode: u32) -> Result<()> {
    let replaced = to.metadata().ok();
    // Such as /dev/null or a FIFO.
    if replaced.as_ref().is_some_and(|replaced| !replaced.is_file()) {
        return Ok(io::copy(&mut source, &mut File::options().write(true).open(to)?).map(drop)?);
    }
    let staging = staging(to)?;
    let staged = staging.path().join("file");
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, (mode & 0o777) | 0o600);
    #[cfg(not(unix))]
    let _ = mode;
    let mut file = options.write(true).create_new(true).open(&staged)?;
    io::copy(&mut source, &mut file)?;
    replaced.map_or(Ok(()), |replaced| file.set_permissions(replaced.permissions()))?;
    file.sync_all()?;
    drop(file);
    Ok(fs::rename(staged, to)?)
}

fn save_folder(mut source: impl Read, to: &Path) -> Result<()> {
    let staging = staging(to)?;
    let mut archive = tar::Archive::new(&mut source);
    archive.set_mask(0o022);
    archive.unpack(staging.path())?;
    io::copy(&mut source, &mut io::sink())?;
    let top = staging.path().read_dir()?.next().context("the workspace sent an empty archive")??;
    ensure!(top.file_type()?.is_dir(), "the workspace did not send a folder");
    // The first pass finds what would stop the second half way.
    merge(&top.path(), to, &|_, _| Ok(()))?;
    merge(&top.path(), to, &|from, to| fs::rename(from, to))
}

fn merge(from: &Path, to: &Path, put: &dyn Fn(&Path, &Path) -> io::Result<()>) -> Result<()> {
    match (from.symlink_metadata()?.is_dir(), to.symlink_metadata().ok().map(|present| present.is_dir())) {
        (true, Some(true)) => {
            let names = from.read_dir()?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
            names.iter().try_for_each(|name| merge(&from.join(name), &to.join(name), put))
        }
        (_, None) | (false, Some(false)) => Ok(put(from, to)?),
        _ => bail!("{:?} is a folder on one side and not on the other", to),
    }
}
