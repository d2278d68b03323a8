//! Things that are asked of the operator once, and its answers.
//!
//! A request is a token: an annotation's value, or `spec.restore.id`. It is open until the status repeats it. Nothing
//! is ever taken back out of the object, so a GitOps tool has nothing to undo.

use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AgentWorkspace, Restore, Source, keys};

/// What can be asked of the operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request {
    Wake,
    Restart,
    /// Its token may end in `/` and a name for the snapshot.
    CreateSnapshot,
    /// Its token ends in `/` and the name of the VolumeSnapshot, or of a replaced claim.
    DeleteSnapshot,
    Restore,
    /// Its token is the name of the fork.
    Fork,
    Sleep,
}

impl Request {
    /// The annotation that holds the token, unless the spec does.
    pub fn annotation(self) -> Option<&'static str> {
        match self {
            Self::Wake => Some(keys::WAKE_ANNOTATION),
            Self::Sleep => Some(keys::SLEEP_ANNOTATION),
            Self::Restart => Some(keys::RESTART_ANNOTATION),
            Self::CreateSnapshot => Some(keys::CREATE_SNAPSHOT_ANNOTATION),
            Self::DeleteSnapshot => Some(keys::DELETE_SNAPSHOT_ANNOTATION),
            Self::Restore | Self::Fork => None,
        }
    }
}

/// The latest answer to each kind of request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Answers {
    /// To the annotation `agentws.dev/wake`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wake: Option<Answer>,
    /// To the annotation `agentws.dev/restart`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<Answer>,
    /// To the annotation `agentws.dev/create-snapshot`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub create_snapshot: Option<Answer>,
    /// To the annotation `agentws.dev/delete-snapshot`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_snapshot: Option<Answer>,
    /// To `spec.restore`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<Answer>,
    /// To `spec.source`, once the fork has its volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fork: Option<Answer>,
    /// To the annotation `agentws.dev/sleep`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sleep: Option<Answer>,
}

impl Answers {
    pub fn get(&self, request: Request) -> Option<&Answer> {
        match request {
            Request::Wake => self.wake.as_ref(),
            Request::Restart => self.restart.as_ref(),
            Request::CreateSnapshot => self.create_snapshot.as_ref(),
            Request::DeleteSnapshot => self.delete_snapshot.as_ref(),
            Request::Restore => self.restore.as_ref(),
            Request::Fork => self.fork.as_ref(),
            Request::Sleep => self.sleep.as_ref(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// How a request ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Answer {
    /// The request's token.
    pub token: String,
    /// The VolumeSnapshot that it made, if it made one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
    /// If it was not carried out, why not, in a word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// If it was not carried out, why not, and what to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Answer {
    pub fn done(token: impl Into<String>) -> Self {
        Self { token: token.into(), ..Self::default() }
    }

    pub fn refused(token: impl Into<String>, reason: crate::Reason, message: impl Into<String>) -> Self {
        Self { reason: Some(reason.to_string()), message: Some(message.into()), ..Self::done(token) }
    }
}

impl AgentWorkspace {
    /// The token of the latest request of this kind, answered or not.
    pub fn token(&self, request: Request) -> Option<&str> {
        match request {
            Request::Restore => self.spec.restore.as_ref().map(|restore| restore.id.as_str()),
            Request::Fork => self.spec.source.as_ref().and(self.metadata.name.as_deref()),
            _ => self.annotations().get(request.annotation()?).map(String::as_str),
        }
    }

    /// The token of a request of this kind that has no answer yet.
    pub fn open_request(&self, request: Request) -> Option<&str> {
        let answer = self.status.as_ref().and_then(|status| status.answers.get(request));
        self.token(request).filter(|token| answer.is_none_or(|answer| answer.token != *token))
    }

    /// `spec.restore`, until it has an answer.
    pub fn open_restore(&self) -> Option<&Restore> {
        self.open_request(Request::Restore).and(self.spec.restore.as_ref())
    }

    /// `spec.source`, until the fork has its volume.
    pub fn open_fork(&self) -> Option<&Source> {
        self.open_request(Request::Fork).and(self.spec.source.as_ref())
    }

    /// Whether a wake or a restart has no answer yet. Either one ends sleep.
    pub fn is_asked_to_run(&self) -> bool {
        self.open_request(Request::Wake).is_some() || self.open_request(Request::Restart).is_some()
    }
}
