//! The options that `args` may hold. None of them names a file to write or a program to run.

use std::path::{Component, Path};

use agentws_sandbox_core::prelude::*;

use super::Repository;
use crate::developer::programs::Words;

/// Each list is of options with spaces between them.
pub(super) struct Allowed {
    /// Those that stand alone, or take a value only after `=`.
    switches: &'static [&'static str],
    /// Those that need a value, joined to them or as the next item.
    valued: &'static str,
}

const DIFF_SWITCHES: &str = "-p -s -u -w -b -M -C -R --patch --no-patch --stat --shortstat --numstat --summary \
    --name-only --name-status --unified --word-diff --ignore-all-space --ignore-space-change --find-renames \
    --no-renames --diff-filter --no-color --no-ext-diff --no-textconv";
const HISTORY_SWITCHES: &str = "-i --oneline --graph --decorate --no-decorate --all --branches --tags --remotes \
    --reverse --merges --no-merges --first-parent --follow --abbrev-commit --pretty --format";

pub(super) const STATUS: Allowed = Allowed {
    switches: &["-s -b -uall -uno --short --branch --long --porcelain --untracked-files --ignored"],
    valued: "",
};
pub(super) const DIFF: Allowed = Allowed { switches: &[DIFF_SWITCHES, "--cached --staged --merge-base"], valued: "" };
pub(super) const HISTORY: Allowed = Allowed {
    switches: &[DIFF_SWITCHES, HISTORY_SWITCHES],
    valued: "-n -S -G --max-count --skip --since --until --after --before --author --committer --grep --date",
};
pub(super) const BLAME: Allowed =
    Allowed { switches: &["-w -e -l -s -M -C --porcelain --line-porcelain --show-email"], valued: "-L --date" };
pub(super) const BRANCH: Allowed = Allowed {
    switches: &["-a -r -v -d -D -m -M -l --all --remotes --verbose --list --show-current --delete --move --merged \
        --no-merged --contains"],
    valued: "--sort --format",
};
pub(super) const ADD: Allowed =
    Allowed { switches: &["-A -u -f -N -n -v --all --update --force --intent-to-add --dry-run --verbose"], valued: "" };
pub(super) const COMMIT: Allowed = Allowed {
    switches: &["-a -s -q --all --amend --no-edit --allow-empty --signoff --quiet"],
    valued: "-m --message --author --date",
};

impl Allowed {
    /// `args`, if they hold only these options and no path that the call may not use.
    pub(super) fn check(&self, args: Words, repository: &Repository) -> Result<Words, Failure> {
        let mut rest = args.iter();
        let mut options_ended = false;
        while let Some(item) = rest.next() {
            if options_ended || !item.starts_with('-') {
                // `git diff` compares any two files if one is outside the repository.
                if Path::new(item).components().any(|part| matches!(part, Component::RootDir | Component::ParentDir)) {
                    repository.resolve(item)?;
                }
            } else if item == "--" {
                options_ended = true;
            } else if self.awaits_value(item).ok_or_else(|| self.refusal(item))? && rest.next().is_none() {
                bail!("`{item}` in `args` needs a value after it.");
            }
        }
        Ok(args)
    }

    /// Whether the next item is this option's value; nothing if the option is not allowed.
    fn awaits_value(&self, item: &str) -> Option<bool> {
        let is_switch = |name: &str| self.switches().any(|switch| switch == name);
        let is_valued = |name: &str| self.valued.split_whitespace().any(|valued| valued == name);
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        if item.starts_with("--") {
            let name = item.split('=').next()?;
            return if is_valued(name) { Some(name == item) } else { is_switch(name).then_some(false) };
        }
        let letters = item.strip_prefix('-').filter(|letters| !letters.is_empty())?;
        let is_count = is_valued("-n") && is_number(letters);
        let is_context = is_switch("--unified") && letters.strip_prefix('U').is_some_and(is_number);
        if is_switch(item) || is_count || is_context {
            return Some(false);
        }
        for (position, letter) in letters.char_indices() {
            if is_valued(&format!("-{letter}")) {
                return Some(position + 1 == letters.len());
            }
            // What follows these two is their own value, and not more options.
            is_switch(&format!("-{letter}")).then_some(()).filter(|()| !matches!(letter, 'M' | 'C'))?;
        }
        Some(false)
    }

    fn switches(&self) -> impl Iterator<Item = &'static str> {
        self.switches.iter().flat_map(|list| list.split_whitespace())
    }

    fn refusal(&self, item: &str) -> Failure {
        let allowed: Vec<_> = self.switches().chain(self.valued.split_whitespace()).collect();
        failure!("`args` cannot hold `{item}`. Nothing was run. The options are: {}.", allowed.join(" "))
    }
}
