//! Serving the links that tools hand out. The link is the credential, and is worth no more than its maker's access is now.

mod files;
mod preview;
mod proxy;

use std::sync::Arc;

use agentws_auth::audit::{self, Event};
use agentws_auth::{Delegation, User, json_error, page};
use agentws_gateway::Gateway;
use agentws_gateway::links::{LINKS_PATH, Links};
use agentws_proto::tool::{Failure, FailureKind};
use axum::response::Response;
use axum::routing::get;
use axum::{Router, middleware};
use http::{HeaderMap, StatusCode, header};

const ACCESS_ENDED: &str = "The access that this link came from has ended. Ask for a new one.";

/// Adds the links' routes to `routes`, none of which a preview's host then reaches.
pub fn with_links(routes: Router, gateway: Arc<Gateway>) -> Router {
    let upload = get(files::upload_page).put(files::upload);
    let links = Router::new()
        .route("/download/{token}", get(files::download))
        .route("/download/{token}/{name}", get(files::download))
        .route("/upload/{token}", upload.clone())
        .route("/upload/{token}/", upload.clone())
        .route("/upload/{token}/{name}", upload)
        .route("/preview/{token}", get(preview::sign_in));
    let routes = routes.nest(LINKS_PATH, links.with_state(gateway.clone()));
    Router::new().fallback_service(routes).layer(middleware::from_fn_with_state(gateway, preview::intercept))
}

struct Refused(StatusCode, String);

impl Refused {
    fn expired() -> Self {
        let reason = "This link has expired, or was not copied whole. Ask for a new one.";
        audit::record(Event::anonymous("link").refused("expired or not whole"));
        Self(StatusCode::GONE, reason.to_owned())
    }

    fn forbidden(reason: impl ToString) -> Self {
        Self(StatusCode::FORBIDDEN, reason.to_string())
    }

    /// A page for a browser, and JSON for anything else.
    fn shown(self, wants_page: bool) -> Response {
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

fn wants_page(headers: &HeaderMap) -> bool {
    headers.get(header::ACCEPT).is_some_and(|accepted| accepted.as_bytes().starts_with(b"text/html"))
}

/// The links, unless the administrator has since withdrawn the tool that makes this kind.
fn links_of<'a>(gateway: &'a Gateway, tool: &str) -> Result<&'a Links, Refused> {
    let links = gateway.links().ok().filter(|_| gateway.catalogue.listing(tool).is_some());
    links.ok_or_else(|| Refused::forbidden(format!("This install does not offer {tool}.")))
}

fn resume(links: &Links, delegation: &Delegation) -> Result<Arc<User>, Refused> {
    links.authenticator.resume(delegation).map_err(|refusal| {
        audit::record(refusal.event());
        Refused::forbidden(ACCESS_ENDED)
    })
}
