//! `install`: how an init container hands the agent to an image that lacks it.

use std::path::Path;
use std::{fs, io};

use agentws_sandbox_core::os;

use crate::Error;

pub(crate) fn run(destination: &Path) -> Result<(), Error> {
    copy_self(destination).map_err(|source| Error::Install { destination: destination.to_owned(), source })
}

/// The copy is renamed into place, so that nobody can run half of it.
fn copy_self(destination: &Path) -> io::Result<()> {
    if let Some(folder) = destination.parent() {
        fs::create_dir_all(folder)?;
    }
    let draft = destination.with_added_extension("partial");
    fs::copy(std::env::current_exe()?, &draft)
        .and_then(|_| os::make_executable(&draft))
        .and_then(|()| fs::rename(&draft, destination))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
}
