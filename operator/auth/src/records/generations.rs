//! Which of a sign-in's refresh tokens are still answered.
//!
//! Parallel sessions of one client each hold a copy of its token, and present it long after another has replaced it.

use agentws_keys::now;
use serde::{Deserialize, Serialize};

/// A refresh token is answered for at least this long after its first use.
pub(crate) const REUSE_HOURS: u64 = 4;
/// One mark stands for all the first uses in this time, so a record has a handful however often its client refreshes.
const MARK_SECONDS: u64 = 3600;
/// Clients refresh from several requests at once, and repeat a request whose answer they lost.
const REPEAT_SECONDS: u64 = 60;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Generations {
    /// That of the newest refresh token; 0 until the code is spent.
    #[serde(rename = "generation")]
    pub newest: u64,
    /// When the newest was first issued.
    renewed_at: u64,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    marks: Vec<Mark>,
}

/// Neither this generation nor a later one was used before `used_at`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mark {
    generation: u64,
    used_at: u64,
}

impl Mark {
    fn is_recent(&self) -> bool {
        now() < self.used_at + MARK_SECONDS + REUSE_HOURS * 3600
    }
}

impl Generations {
    pub fn new() -> Self {
        Self { newest: 0, renewed_at: now(), marks: Vec::new() }
    }

    pub fn advance(&mut self) {
        self.marks.retain(Mark::is_recent);
        if let Some(previous) = self.previous()
            && self.marks.last().is_none_or(|last| last.used_at + MARK_SECONDS <= previous.used_at)
        {
            self.marks.push(previous);
        }
        self.newest += 1;
        self.renewed_at = now();
    }

    /// Whether it is the newest, or was first used lately.
    pub fn accepts(&self, generation: u64) -> bool {
        let mut recent = self.marks.iter().copied().chain(self.previous()).filter(Mark::is_recent);
        generation == self.newest || recent.any(|mark| (mark.generation..self.newest).contains(&generation))
    }

    /// Whether it was replaced a moment ago, so that the provider's answer of then still holds.
    pub fn is_repeat(&self, generation: u64) -> bool {
        generation + 1 == self.newest && now() < self.renewed_at + REPEAT_SECONDS
    }

    fn previous(&self) -> Option<Mark> {
        Some(Mark { generation: self.newest.checked_sub(1)?, used_at: self.renewed_at })
    }
}
