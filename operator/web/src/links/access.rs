//! Whether a link still works, and how its holder is told that it does not.

use std::sync::Arc;

use agentws_audit::{self as audit, Event};
use agentws_auth::{Delegation, User, json_error, page};
use agentws_gateway::links::Links;
use agentws_proto::tool::{Failure, FailureKind};
use axum::response::Response;
use http::{HeaderMap, StatusCode, header};

const ACCESS_ENDED: &str = "The access that this link came from has ended. Ask for a new one.";

pub(super) struct Refused(pub StatusCode, pub String);

impl Refused {
    pub fn expired() -> Self {
        let reason = "This link has expired, or was not copied whole. Ask for a new one.";
        audit::record(Event::anonymous("link").refused("expired or not whole"));
        Self(StatusCode::GONE, reason.to_owned())
    }

    pub fn forbidden(reason: impl ToString) -> Self {
        Self(StatusCode::FORBIDDEN, reason.to_string())
    }

    /// A page for a browser, and JSON for anything else.
    pub fn shown(self, wants_page: bool) -> Response {
        if wants_page {
            page::problem(self.0, "This link does not work", &self.1)
        } else {
            json_error(self.0, "link", &self.1)
        }
    }
}

impl From<Failure> for Refused {
    fn from(failure: Failure) -> Self {
        let status = match failure.kind() {
            FailureKind::NoWorkspace => return Self::forbidden(ACCESS_ENDED),
            FailureKind::Forbidden | FailureKind::NeedsScopes(_) | FailureKind::Denied => StatusCode::FORBIDDEN,
            FailureKind::Invalid => StatusCode::BAD_REQUEST,
            FailureKind::NotFound => StatusCode::NOT_FOUND,
            FailureKind::Conflict => StatusCode::CONFLICT,
            FailureKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            FailureKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            FailureKind::Other => StatusCode::BAD_GATEWAY,
        };
        Self(status, failure.cause().to_owned())
    }
}

pub(super) fn wants_page(headers: &HeaderMap) -> bool {
    headers.get(header::ACCEPT).is_some_and(|accepted| accepted.as_bytes().starts_with(b"text/html"))
}

pub(super) fn resume(links: &Links, delegation: &Delegation) -> Result<Arc<User>, Refused> {
    links.authenticator.resume(delegation).map_err(|refusal| {
        audit::record(refusal.event());
        Refused::forbidden(ACCESS_ENDED)
    })
}
