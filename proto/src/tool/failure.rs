//! Why a call did not do its job.

use super::Scopes;

/// A [`Failure`] whose cause is formatted: `failure!("…")`, or with a kind, `failure!(NotFound, "…")`.
#[macro_export]
macro_rules! failure {
    ($kind:ident, $($cause:tt)+) => { $crate::tool::Failure::of($crate::tool::FailureKind::$kind, format!($($cause)+)) };
    ($($cause:tt)+) => { $crate::failure!(Other, $($cause)+) };
}

/// Returns early with a [`failure!`].
#[macro_export]
macro_rules! bail {
    ($($failure:tt)+) => { return Err($crate::failure!($($failure)+).into()) };
}

/// A call that did not do its job. It displays as a model reads it: what happened, and what to do next.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}{}{advice}", if advice.is_empty() { "" } else { " " })]
pub struct Failure {
    kind: FailureKind,
    cause: String,
    advice: String,
}

/// What code may decide by. Nothing reads a failure's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    Other,
    /// The request makes no sense.
    Invalid,
    NotFound,
    /// Something is in the way, and would be lost.
    Conflict,
    /// The workspace does not allow it.
    Denied,
    /// It is past a limit, or there is no room.
    TooLarge,
    /// The workspace is not running, or did not answer. This kind and those below never come from a sandbox.
    Unavailable,
    /// The caller has no such workspace.
    NoWorkspace,
    /// The install's profile or the caller's share refuses it.
    Forbidden,
    /// The caller lacks some of these scopes, which the call needs.
    NeedsScopes(Scopes),
}

impl Failure {
    /// A failure of no particular kind.
    pub fn new(cause: impl Into<String>) -> Self {
        Self::of(FailureKind::Other, cause)
    }

    /// A failure whose `cause` suits any reader.
    pub fn of(kind: FailureKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), advice: String::new() }
    }

    /// The agent was asked for something that it does not know. Running sandboxes outlive upgrades.
    pub fn older_agent(cause: impl std::fmt::Display) -> Self {
        Self::new(format!(
            "{cause} This workspace runs an older agent than the gateway. Restart the workspace to update it."
        ))
    }

    /// Adds a next step that only a model can take, since it names tools or arguments.
    #[must_use]
    pub fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: advice.into(), ..self }
    }

    /// The same failure, as the reason for something larger. `start` ends with its own space.
    #[must_use]
    pub fn after(self, start: impl std::fmt::Display) -> Self {
        Self { cause: format!("{start}{}", self.cause), ..self }
    }

    /// The same failure, with `end` after all of its text. `end` begins with its own space.
    #[must_use]
    pub fn followed_by(mut self, end: &str) -> Self {
        let last = if self.advice.is_empty() { &mut self.cause } else { &mut self.advice };
        last.push_str(end);
        self
    }

    /// The same failure, with `change` made to each part of its text.
    #[must_use]
    pub fn map_text(self, change: impl Fn(String) -> String) -> Self {
        Self { kind: self.kind, cause: change(self.cause), advice: change(self.advice) }
    }

    pub fn kind(&self) -> FailureKind {
        self.kind
    }

    /// Whether the gateway refused the caller, so that nothing ran.
    pub fn is_refusal(&self) -> bool {
        matches!(self.kind, FailureKind::Forbidden | FailureKind::NeedsScopes(_))
    }

    /// What a person is shown.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    pub(crate) fn advice(&self) -> &str {
        &self.advice
    }
}
