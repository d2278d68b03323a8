//! Attached machines: workspaces that dial in.
//!
//! ```text
//! `agentws attach` ─ WebSocket ─▶ door (/attach) ─▶ hold ─▶ Switchboard ◀─ a call here, or through another replica's tunnel
//! ```
//!
//! The replica that holds a connection says so in the machine's record, which every replica watches.

mod door;
mod hold;
mod switchboard;

use agentws_auth::User;
use agentws_proto::tool::Failure;
use async_trait::async_trait;
use serde::Serialize;
use tokio::time::Instant;

pub use door::{ATTACH_PATH, Door};
pub(crate) use switchboard::Held;
pub use switchboard::Switchboard;

/// What may wait between a WebSocket and the gRPC that it carries, in each direction.
pub const PIPE_BYTES: usize = 256 * 1024;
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

/// A machine, as its user sees it. All but `online` are null until it first connects.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Presence {
    pub host: Option<String>,
    pub platform: Option<String>,
    pub last_seen: Option<String>,
    pub online: bool,
}

/// A machine's workspace.
pub struct Enrolled {
    pub workspace: String,
    pub uid: String,
}

/// Why a machine may not be connected.
pub enum Barred {
    /// For good.
    Revoked,
    /// For now.
    Paused(String),
}

/// The workspaces of machines. Failures are worded for a person.
#[async_trait]
pub trait Machines: Send + Sync {
    /// The workspace of the machine that `user` calls `name`. It is made if there is none and they may have one.
    async fn enrol(&self, user: &User, name: &str, deadline: Instant) -> Result<Enrolled, Failure>;

    /// Deletes the workspace of one of their machines, and returns its name.
    async fn remove(&self, user: &User, name: &str, deadline: Instant) -> Result<String, Failure>;

    /// Whether the machine of this very workspace may be connected now.
    fn admit(&self, workspace: &str, uid: &str) -> Result<(), Barred>;
}
