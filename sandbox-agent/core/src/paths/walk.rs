//! Visiting a whole tree in a stable order.

use std::fs::{File, Metadata};
use std::path::PathBuf;
use std::{io, vec};

use cap_std::fs::Dir;

use super::place::{open_regular, split};
use super::{Entry, Folder, Kind, Place};

/// Every entry below a folder, sorted by path. Ignored folders are given but not entered; symlinks are not followed.
pub struct Walk {
    include_ignored: bool,
    /// From the top down to the folder that is being read.
    open: Vec<(Folder, vec::IntoIter<Entry>)>,
    /// What the walk could not see: what the policy withholds, and folders that it could not read to their end.
    unseen: Vec<PathBuf>,
    partial_folders: usize,
}

impl Walk {
    /// With `include_ignored`, only `.git` counts as ignored.
    pub fn new(top: Place, include_ignored: bool) -> io::Result<Self> {
        let mut walk = Self { include_ignored, open: Vec::new(), unseen: Vec::new(), partial_folders: 0 };
        walk.enter(Folder::new(top))?;
        Ok(walk)
    }

    /// How many folders so far were unreadable, or too large to read in full.
    pub fn partial_folders(&self) -> usize {
        self.partial_folders
    }

    pub(crate) fn into_unseen(self) -> Vec<PathBuf> {
        self.unseen
    }

    fn enter(&mut self, folder: Folder) -> io::Result<()> {
        let found = folder.entries();
        let path = folder.place().path();
        if !found.as_ref().is_ok_and(|found| found.complete) {
            self.partial_folders += 1;
            self.unseen.push(path.to_owned());
        }
        let found = found?;
        self.unseen.extend(found.withheld.iter().map(|name| path.join(name)));
        self.open.push((folder, found.entries.into_iter()));
        Ok(())
    }
}

impl Iterator for Walk {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        loop {
            let (folder, entries) = self.open.last_mut()?;
            let Some(mut entry) = entries.next() else {
                self.open.pop();
                continue;
            };
            // In a work tree or a submodule, `.git` is a file.
            entry.ignored = (entry.ignored && !self.include_ignored) || entry.place.path().ends_with(".git");
            if entry.kind == Kind::Folder && !entry.ignored {
                let below = folder.enter(entry.place.clone());
                self.enter(below).ok();
            }
            return Some(entry);
        }
    }
}

/// Opens the files of a walk, keeping a handle on the last one's folder for its neighbours.
#[derive(Default)]
pub struct Opener(Option<(PathBuf, Dir)>);

impl Opener {
    /// Opens a place that was listed as a regular file.
    pub fn open(&mut self, place: &Place) -> io::Result<(File, Metadata)> {
        let (parent, name) = split(place.path())?;
        let (_, folder) = match &mut self.0 {
            Some(last) if last.0.as_os_str() == parent.as_os_str() => last,
            other => other.insert((parent.to_owned(), place.open_parent()?.0)),
        };
        open_regular(folder, name)
    }
}
