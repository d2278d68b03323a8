//! The kinds of failure that a back end gives.

use agentws_proto::tool::{Failure, FailureKind};

/// The workspace's state, or a quota, is in the way.
pub fn conflict(cause: impl Into<String>) -> Failure {
    Failure::of(FailureKind::Conflict, cause)
}

/// The administrator or the cluster does not allow it.
pub fn denied(cause: impl Into<String>) -> Failure {
    Failure::of(FailureKind::Denied, cause)
}

/// What the request names is not there.
pub fn not_found(cause: impl Into<String>) -> Failure {
    Failure::of(FailureKind::NotFound, cause)
}

/// Something did not answer in time.
pub fn unavailable(cause: impl Into<String>) -> Failure {
    Failure::of(FailureKind::Unavailable, cause)
}
