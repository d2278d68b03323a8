//! Tar archives, which are how files pass to and from an engine.

mod exclusions;
mod pack;
mod unpack;

pub(crate) use exclusions::Exclusions;
pub(crate) use pack::{Packer, send};
pub(crate) use unpack::{MAX_ARCHIVE_BYTES, unpack};
