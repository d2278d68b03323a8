//! Choosing files by glob, as ripgrep does: one with no `/` is for names at any depth.

use std::path::Path;

use agentws_sandbox_core::prelude::*;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

const MAX_GLOBS: usize = 100;
const MAX_GLOB_BYTES: usize = 1000;

pub(super) struct Globs<'a> {
    top: &'a Path,
    wanted: GlobSet,
    excluded: GlobSet,
}

impl<'a> Globs<'a> {
    /// The globs are relative to `top`.
    pub(super) fn new(globs: &[String], top: &'a Place, ignore_case: bool) -> Result<Self, Failure> {
        if globs.len() > MAX_GLOBS || globs.iter().any(|glob| glob.len() > MAX_GLOB_BYTES) {
            bail!("Give at most {MAX_GLOBS} globs of at most {MAX_GLOB_BYTES} bytes.");
        }
        let invalid = |error| failure!("The glob cannot be used: {error}. Write one such as `src/**/*.rs`.");
        let mut wanted = GlobSetBuilder::new();
        let mut excluded = GlobSetBuilder::new();
        let shown_top = format!("{top}/");
        for glob in globs.iter().map(|glob| glob.trim()).filter(|glob| !glob.is_empty()) {
            let (set, glob) = glob.strip_prefix('!').map_or((&mut wanted, glob), |rest| (&mut excluded, rest));
            let name = glob.trim_end_matches('/');
            let relative = name.trim_start_matches("./").trim_start_matches('/');
            let mut spellings = vec![if name.contains('/') { relative.to_owned() } else { format!("**/{name}") }];
            // Models also write the glob from the project, where results start.
            spellings.extend(relative.strip_prefix(&shown_top).map(str::to_owned));
            // What names a folder stands for all that is in it.
            if name != glob || !has_wildcards(name) {
                spellings = spellings.iter().flat_map(|folder| [folder.clone(), format!("{folder}/**")]).collect();
            }
            for spelling in spellings {
                set.add(
                    GlobBuilder::new(&spelling)
                        .literal_separator(true)
                        .case_insensitive(ignore_case)
                        .build()
                        .map_err(invalid)?,
                );
            }
        }
        Ok(Self {
            top: top.path(),
            wanted: wanted.build().map_err(invalid)?,
            excluded: excluded.build().map_err(invalid)?,
        })
    }

    pub(super) fn admit(&self, place: &Place) -> bool {
        if self.wanted.is_empty() && self.excluded.is_empty() {
            return true;
        }
        let path = place.path().strip_prefix(self.top).unwrap_or(place.path());
        (self.wanted.is_empty() || self.wanted.is_match(path)) && !self.excluded.is_match(path)
    }
}

/// Whether `text` has anything that a glob gives a meaning to.
pub(super) fn has_wildcards(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}
