//! Making a staged plan visible, one step at a time, with a way back from each.
//!
//! What a step replaces or deletes is only renamed to a hidden name until the last step has succeeded.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Arc;

use super::{Body, Draft, Node, Staged, Transaction};
use crate::os;
use crate::paths::Kind;
use crate::prelude::*;

enum Step {
    Made,
    SetAside(Place),
    MovedFrom(Place),
    Rewritten { old: Arc<Vec<u8>>, new: Arc<Vec<u8>> },
    ModeWas(u32),
}

#[derive(Default)]
pub(super) struct Journal(Vec<(Place, Step)>);

impl Journal {
    pub(super) fn publish(&mut self, plan: &Transaction, staged: &mut HashMap<PathBuf, Staged>) -> Result<(), Failure> {
        // A lone file needs no way back, so deleting it takes no room on a full disk.
        let is_alone = plan.moved.is_none() && plan.changed().nth(1).is_none();
        let failed = |action, draft: &Draft| {
            let place = draft.place.clone();
            move |error| place.failure(action, &error)
        };
        let is_on_way =
            |draft: &&Draft| plan.moved.as_ref().is_some_and(|(_, to)| to.path().starts_with(draft.place.path()));
        let (first, then): (Vec<_>, Vec<_>) = plan.changed().partition(is_on_way);
        for (drafts, moved) in [(first, &plan.moved), (then, &None)] {
            let mut gone: Option<&Place> = None;
            for draft in drafts.iter().filter(|draft| draft.is_displaced()) {
                if !gone.is_some_and(|folder| draft.place.path().starts_with(folder.path())) {
                    self.displace(plan, draft, is_alone).map_err(failed("delete", draft))?;
                    gone = Some(&draft.place);
                }
            }
            for draft in drafts {
                self.put(plan, draft, staged.get_mut(draft.place.path()), is_alone).map_err(failed("write", draft))?;
            }
            if let Some((from, to)) = moved {
                rename(from, to).map_err(|error| from.failure("move", &error))?;
                self.0.push((to.clone(), Step::MovedFrom(from.clone())));
            }
        }
        // From the inside out, so that a folder is closed only when it has been filled.
        for draft in plan.changed().rev() {
            let has_its_mode = staged.get(draft.place.path()).is_some_and(|staged| staged.copy.is_some());
            let is_other = |mode: &u32| draft.is_displaced() || Some(*mode) != draft.before.mode();
            if let Some(mode) = draft.mode().filter(|mode| !has_its_mode && is_other(mode)) {
                self.set_mode(&draft.place, mode).map_err(failed("change the mode of", draft))?;
            }
        }
        sync_parents(plan)
    }

    /// Takes every step back, and returns the failure to report.
    pub(super) fn roll_back(self, failure: Failure) -> Failure {
        let stuck = self.0.iter().rev().filter(|(place, step)| step.take_back(place).is_err());
        let stuck: Vec<_> = stuck.map(|(place, _)| format!("`{place}`")).collect();
        match (&stuck[..], self.0.len()) {
            ([], 0) => failure,
            ([], _) => failure.followed_by(" The other files were put back as they were."),
            _ => failure!("{failure} These could not be put back, so check them: {}.", stuck.join(", ")),
        }
    }

    /// Deletes what was set aside.
    pub(super) fn clean_up(self) -> Result<(), Failure> {
        let mut outcome = Ok(());
        for (place, step) in self.0 {
            let Step::SetAside(aside) = step else { continue };
            let removed = aside.open_parent().and_then(|(folder, name)| match aside.stat()?.kind {
                Kind::Folder => folder.remove_dir_all(name),
                _ => folder.remove_file(name),
            });
            if let Err(error) = removed {
                let rest = if place.stat().is_err() && rename(&aside, &place).is_ok() { &place } else { &aside };
                outcome = Err(failure!("`{place}` was only partly deleted: {error}. The rest is in `{rest}`."));
            }
        }
        outcome
    }

    fn displace(&mut self, plan: &Transaction, draft: &Draft, is_alone: bool) -> io::Result<()> {
        if is_alone && draft.kind().is_none() && !draft.loses_folder() {
            return draft.place.open_parent().and_then(|(folder, name)| folder.remove_file(name));
        }
        let aside = plan.lasting_folder(&draft.place)?.temporary()?;
        rename(&draft.place, &aside)?;
        self.0.push((draft.place.clone(), Step::SetAside(aside)));
        Ok(())
    }

    fn put(
        &mut self,
        plan: &Transaction,
        draft: &Draft,
        staged: Option<&mut Staged>,
        is_alone: bool,
    ) -> io::Result<()> {
        let place = &draft.place;
        match (&draft.before, &draft.after, staged) {
            (Node::File { body: old, .. }, Node::File { body: new, .. }, Some(staged)) => {
                if let Some(copy) = &staged.copy {
                    match self.replace(plan, place, &copy.0, is_alone) {
                        // The file is a mount point.
                        Err(error) if error.kind() == ErrorKind::ResourceBusy => staged.copy = None,
                        replaced => return replaced,
                    }
                }
                return self.rewrite(plan, place, old, new);
            }
            (_, Node::File { .. }, Some(Staged { copy: Some(copy), .. })) => rename(&copy.0, place)?,
            (_, Node::Link(target), _) => {
                place.open_parent().and_then(|(folder, name)| os::symlink(&folder, target, name))?;
            }
            (before, Node::Folder { .. }, _) if before.kind() != Some(Kind::Folder) => {
                match place.open_parent().and_then(|(folder, name)| folder.create_dir(name)) {
                    // Folders on the way to a file are not locked, so another call may have made this one.
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
                    made => made?,
                }
            }
            _ => return Ok(()),
        }
        self.0.push((place.clone(), Step::Made));
        Ok(())
    }

    fn replace(&mut self, plan: &Transaction, place: &Place, copy: &Place, is_alone: bool) -> io::Result<()> {
        if !is_alone {
            let aside = plan.lasting_folder(place)?.temporary()?;
            let (folder, name) = place.open_parent()?;
            let (other, other_name) = aside.open_parent()?;
            // A second link keeps the old file without its name ever being free.
            folder.hard_link(name, &other, other_name).or_else(|_| folder.rename(name, &other, other_name))?;
            self.0.push((place.clone(), Step::SetAside(aside)));
        }
        rename(copy, place)
    }

    fn rewrite(&mut self, plan: &Transaction, place: &Place, old: &Body, new: &Body) -> io::Result<()> {
        let store = &plan.context.sandbox.store;
        let old = old.bytes(store)?;
        let new = new.bytes(store)?;
        rewrite(place, &old, &new)?;
        self.0.push((place.clone(), Step::Rewritten { old, new }));
        Ok(())
    }

    fn set_mode(&mut self, place: &Place, mode: u32) -> io::Result<()> {
        let old = place.stat()?.mode;
        Step::ModeWas(mode).take_back(place)?;
        self.0.push((place.clone(), Step::ModeWas(old)));
        Ok(())
    }
}

impl Step {
    fn take_back(&self, place: &Place) -> io::Result<()> {
        let (folder, name) = place.open_parent()?;
        match self {
            Self::Made if place.stat()?.kind == Kind::Folder => folder.remove_dir(name),
            Self::Made => folder.remove_file(name),
            Self::SetAside(aside) => {
                rename(aside, place)?;
                // Renaming one link of a file over another leaves both.
                aside.open_parent().and_then(|(folder, name)| folder.remove_file(name)).ok();
                Ok(())
            }
            Self::MovedFrom(origin) => rename(place, origin),
            Self::Rewritten { old, new } => rewrite(place, new, old),
            Self::ModeWas(mode) => os::set_mode(&folder, name, *mode),
        }
    }
}

fn rename(from: &Place, to: &Place) -> io::Result<()> {
    let (from_folder, from_name) = from.open_parent()?;
    let (to_folder, to_name) = to.open_parent()?;
    from_folder.rename(from_name, &to_folder, to_name)
}

fn sync_parents(plan: &Transaction) -> Result<(), Failure> {
    let moved = plan.moved.iter().flat_map(|(from, to)| [from, to]);
    let places = plan.changed().map(|draft| &draft.place).chain(moved);
    for place in places.map(|place| (place.path().parent(), place)).collect::<BTreeMap<_, _>>().into_values() {
        // A folder that is gone, or that has just been closed, has nothing to flush.
        if let Ok((folder, _)) = place.open_parent() {
            os::sync_folder(&folder).map_err(|error| place.failure("flush", &error))?;
        }
    }
    Ok(())
}

/// The file grows first, so that a full disk is met before any old byte is overwritten.
fn rewrite(place: &Place, old: &[u8], new: &[u8]) -> io::Result<()> {
    let file = place.open_parent().and_then(|(folder, name)| os::open_file(&folder, name, true))?;
    let write_at = |offset: usize, bytes: &[u8]| {
        (&file).seek(SeekFrom::Start(offset as u64))?;
        (&file).write_all(bytes)?;
        file.sync_data()
    };
    let (overlap, growth) = new.split_at(old.len().min(new.len()));
    if let Err(error) = write_at(overlap.len(), growth) {
        file.set_len(old.len() as u64)?;
        return Err(error);
    }
    if let Err(error) = write_at(0, overlap) {
        file.set_len(old.len() as u64).and_then(|()| write_at(0, old)).map_err(|_| {
            io::Error::other(format!("{error}, and the old contents could not be put back. Check the file"))
        })?;
        return Err(error);
    }
    file.set_len(new.len() as u64)?;
    file.sync_all()
}
