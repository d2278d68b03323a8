//! Values that expire by themselves. They are hidden once they are old, and removed by the next write.

use std::time::{Duration, SystemTime};

use rusqlite::OptionalExtension;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::project::Notes;
use crate::store::Result;

/// Of each kind in a project. Those that were changed longest ago give way.
const MAX_KEPT: i64 = 200;

fn unix_time(ago: Duration) -> i64 {
    let since = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since.saturating_sub(ago).as_secs().try_into().unwrap_or(i64::MAX)
}

impl Notes<'_> {
    fn oldest_kept(&self) -> i64 {
        self.context.limits().scratchpad_ttl.map_or(0, unix_time)
    }

    pub fn drop_expired(&self) -> Result<()> {
        self.db.execute("DELETE FROM transient WHERE changed_unix < ?", [self.oldest_kept()])?;
        Ok(())
    }

    pub fn transient<T: DeserializeOwned>(&self, kind: &str, id: &str) -> Result<Option<T>> {
        let query = "SELECT value FROM transient WHERE project = ? AND kind = ? AND id = ? AND changed_unix >= ?";
        let wanted = (self.id(), kind, id.trim(), self.oldest_kept());
        let value: Option<String> = self.db.query_row(query, wanted, |row| row.get(0)).optional()?;
        Ok(value.map(|value| serde_json::from_str(&value)).transpose()?)
    }

    pub fn keep_transient(&self, kind: &str, id: &str, value: &impl Serialize) -> Result<()> {
        let row = (self.id(), kind, id, unix_time(Duration::ZERO), serde_json::to_string(value)?);
        self.db.execute("INSERT OR REPLACE INTO transient VALUES (?, ?, ?, ?, ?)", row)?;
        self.db.execute(
            "DELETE FROM transient WHERE rowid IN
               (SELECT rowid FROM transient WHERE project = ? AND kind = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
            (self.id(), kind, MAX_KEPT),
        )?;
        Ok(())
    }
}
