//! Internal to agentws: the keyring, values that are sealed with it, and small secrets.
//!
//! ```text
//! the operator ─ rotates ─▶ Keyring ─ a Secret or a file ─▶ Sealer ─▶ tokens, sessions and links
//! ```

mod keyring;
mod sealer;
mod secret;

pub use keyring::{Keyring, KeyringError, LONGEST_SEAL_SECONDS};
pub use sealer::{Purpose, Sealer};
pub use secret::{digest, random_hex, same, staged_beside, write_private};

/// Seconds since 1970, in which every expiry is counted.
pub fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}
