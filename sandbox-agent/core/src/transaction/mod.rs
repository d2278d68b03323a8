//! The one way to change a file.
//!
//! ```text
//! lock ─▶ load ─▶ the tool plans, in memory ─▶ stage every file ─▶ publish every file
//! ```
//!
//! Nothing on disk changes until the plan has succeeded, and staging meets a full disk before any file is replaced.

mod locks;
mod replace;

use std::fs::Metadata;
use std::io::{self, Read};

use agentws_proto::tool::Failure;
pub(crate) use locks::Locks;
use replace::Staged;

use crate::paths::Place;
use crate::{Context, hash};

/// A file's old contents are held in memory while it changes.
pub const MAX_FILE_BYTES: u64 = 64 * 1024 * 1024;
/// The expected hash of a file that should not exist yet.
const MISSING: &str = "__missing__";

/// A locked file: what it holds, and what it is to hold.
pub struct Draft {
    place: Place,
    original: Option<Original>,
    replacement: Option<Vec<u8>>,
}

struct Original {
    contents: Vec<u8>,
    metadata: Metadata,
}

impl Draft {
    fn load(place: Place) -> Result<Self, Failure> {
        let original = match place.open_file().and_then(|(file, metadata)| read_whole(file, metadata)) {
            Ok(original) => Some(original),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(place.failure("change", &error)),
        };
        Ok(Self { place, original, replacement: None })
    }

    /// Where the file is.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// What the file held when it was locked; nothing if it did not exist.
    pub fn original(&self) -> Option<&[u8]> {
        self.original.as_ref().map(|original| original.contents.as_slice())
    }

    /// Fails unless the file is the version that the caller saw, if they name one.
    pub fn expect_sha256(&self, expected: Option<&str>) -> Result<(), Failure> {
        let Some(expected) = expected.map(str::trim) else { return Ok(()) };
        if expected != MISSING && (expected.len() != 64 || !expected.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            return Err(Failure::new("The expected SHA-256 must be the 64 hex digits that read_file ends with."));
        }
        let place = &self.place;
        match self.original().map(hash::sha256) {
            None if expected == MISSING => Ok(()),
            Some(actual) if actual.eq_ignore_ascii_case(expected) => Ok(()),
            None => Err(Failure::new(format!(
                "`{place}` does not exist, so nothing was written. To create it, leave out the expected SHA-256."
            ))),
            Some(_) => Err(Failure::new(format!(
                "`{place}` has changed: it does not have the expected SHA-256, so nothing was written. \
                 Read it again, and make the change on what it holds now."
            ))),
        }
    }

    /// Plans for the file to hold `contents`. Missing folders above it are made.
    pub fn write(&mut self, contents: Vec<u8>) {
        self.replacement = Some(contents).filter(|contents| self.original() != Some(contents));
    }
}

impl Context {
    /// Locks `places`, lets `plan` change their drafts (in the same order), and commits them if it succeeds.
    ///
    /// When this returns, the change is on disk.
    pub async fn transact<T: Send + 'static>(
        &self,
        places: Vec<Place>,
        plan: impl FnOnce(&mut [Draft]) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        self.blocking(move |context| {
            let _held = context.sandbox.locks.acquire(&places, context.deadline())?;
            let mut drafts = places.into_iter().map(Draft::load).collect::<Result<Vec<_>, _>>()?;
            let planned = plan(&mut drafts)?;
            commit(&drafts)?;
            Ok(planned)
        })
        .await
    }
}

fn commit(drafts: &[Draft]) -> Result<(), Failure> {
    let mut staged = Vec::new();
    for Draft { place, original, replacement } in drafts {
        if let Some(contents) = replacement {
            let file = Staged::new(place, original.as_ref(), contents);
            staged.push((place, file.map_err(|error| place.failure("write", &error))?));
        }
    }
    staged.into_iter().try_for_each(|(place, file)| file.publish().map_err(|error| place.failure("write", &error)))
}

fn read_whole(file: impl Read, metadata: Metadata) -> io::Result<Original> {
    let mut contents = Vec::new();
    if metadata.len() > MAX_FILE_BYTES
        || file.take(MAX_FILE_BYTES + 1).read_to_end(&mut contents)? as u64 > MAX_FILE_BYTES
    {
        return Err(io::Error::other(format!(
            "it is larger than the {} MiB that file tools change. Use a command instead",
            MAX_FILE_BYTES >> 20
        )));
    }
    Ok(Original { contents, metadata })
}
