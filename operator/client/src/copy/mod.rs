//! `agentws cp`.

mod download;
mod transfer;
mod upload;

use std::path::Path;
use std::time::Duration;

use agentws_runtime::output::plain;
use anyhow::{Result, bail, ensure};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use reqwest::{Method, RequestBuilder};

use crate::remote::{Remote, Which};
use transfer::STANDARD_STREAM;

const MAX_TRANSFER_TIME: Duration = Duration::from_secs(24 * 3600);

#[derive(clap::Args)]
pub struct Options {
    /// Files or folders, then where to put them. A path in a workspace is :PATH or WORKSPACE:PATH; - is standard input
    /// or output.
    #[arg(value_name = "PATH", required = true, num_args = 2..)]
    paths: Vec<String>,
    /// Show no progress.
    #[arg(long, short)]
    quiet: bool,
    /// Folders are always copied whole.
    #[arg(short = 'r', short_alias = 'R', long = "recursive", hide = true)]
    _recursive: bool,
    #[command(flatten)]
    which: Which,
}

/// The workspace, which may be empty, and the path in it.
fn remote_side(text: &str) -> Option<(&str, &str)> {
    let is_drive = |name: &str| cfg!(windows) && name.len() == 1;
    let (workspace, path) = text.split_once(':').filter(|(name, _)| !name.contains(['/', '\\']) && !is_drive(name))?;
    Some((workspace, if path.is_empty() { "." } else { path }))
}

pub async fn run(mut options: Options) -> Result<()> {
    let mut destination = options.paths.pop().unwrap_or_default();
    if options.paths.len() > 1 {
        ensure!(destination != STANDARD_STREAM, "only one file or folder can go to standard output");
        destination += if destination.ends_with(':') { "./" } else { "/" };
    }
    let remote = Remote::open().await?;
    for source in &options.paths {
        let request = async |method, (workspace, path): (&str, &str)| -> Result<RequestBuilder> {
            let workspace = Some(workspace).filter(|name| !name.is_empty()).or(options.which.workspace.as_deref());
            let request = remote.request(method, &["files", "content"]).await?.timeout(MAX_TRANSFER_TIME);
            Ok(request.query(&[("workspace", workspace), ("path", Some(path))]))
        };
        let progress = if options.quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        progress.set_style(ProgressStyle::with_template("{bytes} {bytes_per_sec}")?);
        let copied = match (remote_side(source), remote_side(&destination)) {
            (Some(from), None) => {
                let name = Path::new(from.1).file_name().filter(|_| from.1 != "~" && !from.1.ends_with("/."));
                download::run(request(Method::GET, from).await?, name, &destination, &progress).await
            }
            (None, Some(to)) => upload::run(request(Method::PUT, to).await?, source, &progress).await,
            _ => bail!("exactly one side must be in a workspace; write that one as :PATH or WORKSPACE:PATH"),
        };
        progress.finish_and_clear();
        let place = copied?;
        if !options.quiet && destination != STANDARD_STREAM {
            eprintln!("Copied {source} to {} ({}).", plain(&place), HumanBytes(progress.position()));
        }
    }
    Ok(())
}
