//! The named selections of tools that an install can publish.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Profile {
    /// The default: one tool for each job, within ChatGPT's limits on a tool list.
    Chatgpt,
    /// Read, edit, search and run.
    Minimal,
    Full,
    Readonly,
    /// Reads and previewed changes, with no shell.
    Reviewed,
    /// Files, and one tool for each git, npm and Gradle operation.
    Semantic,
    Notes,
    /// One command tool.
    Exec,
}

impl Profile {
    pub const ALL: &[Self] = &[
        Self::Chatgpt,
        Self::Minimal,
        Self::Full,
        Self::Readonly,
        Self::Reviewed,
        Self::Semantic,
        Self::Notes,
        Self::Exec,
    ];

    /// The profile as `--profile` spells it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Chatgpt => "chatgpt",
            Self::Minimal => "minimal",
            Self::Full => "full",
            Self::Readonly => "readonly",
            Self::Reviewed => "reviewed",
            Self::Semantic => "semantic",
            Self::Notes => "notes",
            Self::Exec => "exec",
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "`{0}` is not a tool profile; the profiles are: {all}",
    all = Profile::ALL.iter().map(|profile| profile.name()).collect::<Vec<_>>().join(", ")
)]
pub struct UnknownProfile(String);

impl FromStr for Profile {
    type Err = UnknownProfile;

    fn from_str(name: &str) -> Result<Self, UnknownProfile> {
        let wanted = name.trim().to_ascii_lowercase();
        let wanted = if wanted == "all" { Self::Full.name() } else { &wanted };
        Self::ALL.iter().copied().find(|profile| profile.name() == wanted).ok_or_else(|| UnknownProfile(name.into()))
    }
}
