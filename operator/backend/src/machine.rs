//! Attached machines.

use serde::Serialize;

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
