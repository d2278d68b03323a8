//! SHA-256, by which a caller names the version of a file that they saw.

use std::io::{self, Read};

// Twice as fast as the `sha2` crate on processors that have no instructions for it, and every read hashes its file.
use ring::digest::{Context, SHA256, digest};

/// The hash of `bytes`, in lower-case hex.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

/// The hash of all that `reader` gives, in constant memory.
pub fn sha256_of(reader: impl Read) -> io::Result<String> {
    let mut hashing = Hashing::new(reader);
    io::copy(&mut hashing, &mut io::sink())?;
    Ok(hashing.finish())
}

pub(crate) fn is_sha256(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A reader that hashes what passes through it, so that a hash always belongs to the bytes that were read.
pub struct Hashing<R> {
    reader: R,
    hasher: Context,
}

impl<R> Hashing<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, hasher: Context::new(&SHA256) }
    }

    /// The hash of all that has been read, in lower-case hex.
    pub fn finish(self) -> String {
        hex::encode(self.hasher.finish())
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}
