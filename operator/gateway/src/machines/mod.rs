//! Attached machines: workspaces that dial in.
//!
//! ```text
//! `agentws attach` ─ WebSocket ─▶ listener ─▶ session ─▶ router ◀─ a call here, or through another replica's tunnel
//! ```
//!
//! The replica that holds a connection says so in the machine's record, which every replica watches.

mod listener;
mod router;
mod session;

pub use listener::MachineListener;
pub use router::MachineRouter;
pub use session::ATTACH_PATH;

/// With its prefix and its owner's digest, a workspace's name then stays within Kubernetes' limit.
const MAX_NAME_CHARS: usize = 40;

/// The name that an owner gives a machine, in the one spelling that is stored.
pub fn machine_name(text: &str) -> Result<String, String> {
    let name = text.trim().to_ascii_lowercase();
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if name.len() <= MAX_NAME_CHARS && name.split('-').all(is_word) {
        return Ok(name);
    }
    Err(format!("A machine's name is 1 to {MAX_NAME_CHARS} letters, digits and single dashes, such as `build-box`."))
}
