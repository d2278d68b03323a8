//! What both directions share.

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

pub(super) const CHUNK_BYTES: usize = 256 * 1024;
pub(super) const STANDARD_STREAM: &str = "-";

pub(super) fn show_total(progress: &ProgressBar, bytes: u64) -> Result<()> {
    progress.set_length(bytes);
    progress.set_style(ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}")?);
    Ok(())
}
