//! The rules of `.dockerignore`. Unlike git's, each is anchored, and an exception reaches into an excluded folder.

use std::path::Path;

use agentws_sandbox_core::archive::Selection;
use agentws_sandbox_core::prelude::*;
use globset::{GlobBuilder, GlobMatcher};

#[derive(Default)]
pub(crate) struct Exclusions(Vec<Rule>);

struct Rule {
    pattern: GlobMatcher,
    is_exception: bool,
}

impl Exclusions {
    pub(crate) fn parse(text: &str) -> Result<Self, Failure> {
        let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#'));
        lines.map(str::trim).filter(|line| !line.is_empty()).map(Rule::parse).collect::<Result<_, _>>().map(Self)
    }
}

impl Selection for Exclusions {
    fn excludes(&self, relative: &Path) -> bool {
        let covers =
            |rule: &&Rule| relative.ancestors().any(|path| !path.as_os_str().is_empty() && rule.pattern.is_match(path));
        self.0.iter().rev().find(covers).is_some_and(|rule| !rule.is_exception)
    }

    fn may_spare_below(&self, folder: &Path) -> bool {
        self.0.iter().filter(|rule| rule.is_exception).any(|rule| {
            let pattern = rule.pattern.glob().glob();
            let fixed = &pattern[..pattern.find(['*', '?', '[', '\\']).unwrap_or(pattern.len())];
            let folder = format!("{}/", folder.display());
            let goes_deeper = pattern.contains('/') || pattern.contains("**");
            goes_deeper && (folder.starts_with(fixed) || fixed.starts_with(&folder))
        })
    }
}

impl Rule {
    fn parse(line: &str) -> Result<Self, Failure> {
        let steps = line.trim_start_matches('!').trim().split('/').filter(|step| !matches!(*step, "" | "."));
        // To Docker, `**.log` is any depth and then `*.log`, and braces are plain characters.
        let steps = steps.map(|step| match step.strip_prefix("**") {
            Some(rest) if !rest.is_empty() => format!("**/*{rest}"),
            _ => step.to_owned(),
        });
        let pattern = steps.collect::<Vec<_>>().join("/").replace('{', "[{]").replace('}', "[}]");
        let glob = GlobBuilder::new(&pattern).literal_separator(true).build().map_err(|error| {
            failure!("The line `{line}` of .dockerignore is not a pattern: {}. Correct it.", error.kind())
        })?;
        Ok(Self { pattern: glob.compile_matcher(), is_exception: line.starts_with('!') })
    }
}
