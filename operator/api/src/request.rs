//! Things that are asked of the operator once, and its answers.
//!
//! A request is a token: an annotation's value, or `spec.restore.id`. It is open until the status repeats it. Nothing
//! is ever taken back out of the object, so a GitOps tool has nothing to undo.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::keys;

/// What can be asked of the operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Answers {
    /// To the annotation `agentws.dev/wake`.
    pub wake: Option<Answer>,
    /// To the annotation `agentws.dev/restart`.
    pub restart: Option<Answer>,
    /// To the annotation `agentws.dev/create-snapshot`.
    pub create_snapshot: Option<Answer>,
    /// To the annotation `agentws.dev/delete-snapshot`.
    pub delete_snapshot: Option<Answer>,
    /// To `spec.restore`.
    pub restore: Option<Answer>,
    /// To `spec.source`, once the fork has its volume.
    pub fork: Option<Answer>,
    /// To the annotation `agentws.dev/sleep`.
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
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    /// The request's token.
    pub token: String,
    /// The VolumeSnapshot that it made, if it made one.
    pub snapshot: Option<String>,
    /// If it was not carried out, why not, in a word.
    pub reason: Option<String>,
    /// If it was not carried out, why not, and what to do.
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
