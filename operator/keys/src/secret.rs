//! Making, comparing and storing secrets.

use std::io::{self, Write};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// # Panics
/// If the system has no random numbers, in which case nothing here can be done safely.
pub(crate) fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the system gives no random numbers");
    bytes
}

pub fn random_hex<const BYTES: usize>() -> String {
    hex::encode(random::<BYTES>())
}

/// SHA-256, spelt as PKCE spells it.
pub fn digest(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(Sha256::digest(text))
}

pub fn same(left: &str, right: &str) -> bool {
    left.as_bytes().ct_eq(right.as_bytes()).into()
}

/// A file that only this user can read from the start, ready to be given its name.
pub fn staged_beside(path: &Path, contents: &str) -> io::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    writeln!(file, "{contents}")?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// Replaces a file whole or not at all, with one that only this user can read.
pub fn write_private(path: &Path, contents: &str) -> io::Result<()> {
    staged_beside(path, contents)?.persist(path).map(drop).map_err(|lost| lost.error)
}
