//! Keeps two calls from changing one file at once. The locks live here because gateway replicas share no memory.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::os::{self, FileId};
use crate::prelude::*;

/// Even a call with no time left may wait for another's write, which takes a few milliseconds.
const MIN_WAIT: Duration = Duration::from_millis(100);

struct Key {
    path: PathBuf,
    /// Set for a file with hard links, which other paths reach too.
    shared: Option<FileId>,
}

impl Key {
    fn of(place: &Place) -> Self {
        Self { path: place.path().to_owned(), shared: os::shared_id(place.path()) }
    }

    /// A folder's key covers all that is in it.
    fn overlaps(&self, other: &Self) -> bool {
        self.path.starts_with(&other.path)
            || other.path.starts_with(&self.path)
            || (self.shared.is_some() && self.shared == other.shared)
    }
}

#[derive(Default)]
pub(crate) struct Locks {
    held: Mutex<Vec<Arc<[Key]>>>,
    released: Condvar,
}

pub(super) struct Held<'a> {
    locks: &'a Locks,
    keys: Arc<[Key]>,
}

impl Locks {
    /// Takes all of the locks or none, so that two calls cannot each wait for the other. Blocks.
    pub(super) fn acquire(&self, places: &[Place], deadline: Instant) -> Result<Held<'_>, Failure> {
        let mut places: Vec<_> = places.iter().collect();
        places.sort_by_key(|place| place.path());
        places.dedup_by(|inner, outer| inner.path().starts_with(outer.path()));
        let keys: Arc<[Key]> = places.iter().copied().map(Key::of).collect();
        let deadline = deadline.max(Instant::now() + MIN_WAIT);
        let mut held = self.held.lock();
        while let Some(busy) =
            keys.iter().position(|key| held.iter().flat_map(|keys| &**keys).any(|other| key.overlaps(other)))
        {
            if self.released.wait_until(&mut held, deadline).timed_out() {
                let place = &places[busy];
                bail!("Another call is changing `{place}`. Nothing was written; try again.");
            }
        }
        held.push(keys.clone());
        Ok(Held { locks: self, keys })
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.locks.held.lock().retain(|keys| !Arc::ptr_eq(keys, &self.keys));
        self.locks.released.notify_all();
    }
}
