//! The OAuth scopes that tools need.

use std::fmt;
use std::str::FromStr;

/// One right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    WorkspaceRead,
    WorkspaceWrite,
    CommandRun,
    BrowserUse,
    NetworkFetch,
    SecretsUse,
    DatabaseUse,
    AdminInstall,
    DeployRun,
    GithubWrite,
}

impl Scope {
    /// Every scope, in the order in which they are shown.
    pub const ALL: &[Self] = &[
        Self::WorkspaceRead,
        Self::WorkspaceWrite,
        Self::CommandRun,
        Self::BrowserUse,
        Self::NetworkFetch,
        Self::SecretsUse,
        Self::DatabaseUse,
        Self::AdminInstall,
        Self::DeployRun,
        Self::GithubWrite,
    ];

    /// The scope as a token spells it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::WorkspaceRead => "workspace:read",
            Self::WorkspaceWrite => "workspace:write",
            Self::CommandRun => "command:run",
            Self::BrowserUse => "browser:use",
            Self::NetworkFetch => "network:fetch",
            Self::SecretsUse => "secrets:use",
            Self::DatabaseUse => "database:use",
            Self::AdminInstall => "admin:install",
            Self::DeployRun => "deploy:run",
            Self::GithubWrite => "github:write",
        }
    }

    const fn bit(self) -> u32 {
        1 << self as u32
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a scope; the scopes are: {all}", all = Scopes::all())]
pub struct UnknownScope(String);

impl FromStr for Scope {
    type Err = UnknownScope;

    fn from_str(name: &str) -> Result<Self, UnknownScope> {
        Self::ALL.iter().copied().find(|scope| scope.name() == name).ok_or_else(|| UnknownScope(name.to_owned()))
    }
}

/// A set of scopes. It displays as OAuth spells it, separated by spaces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scopes(u32);

impl Scopes {
    pub fn all() -> Self {
        Scope::ALL.iter().copied().collect()
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, scope: Scope) -> bool {
        self.0 & scope.bit() != 0
    }

    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[must_use]
    pub fn within(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// Those that are not in `other`. With what a call needs and what its caller has, this is what is missing.
    #[must_use]
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Their names, in a fixed order.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        Scope::ALL.iter().filter(move |scope| self.contains(**scope)).map(|scope| scope.name())
    }
}

impl FromIterator<Scope> for Scopes {
    fn from_iter<I: IntoIterator<Item = Scope>>(scopes: I) -> Self {
        Self(scopes.into_iter().fold(0, |bits, scope| bits | scope.bit()))
    }
}

impl fmt::Display for Scopes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.names().collect::<Vec<_>>().join(" "))
    }
}
