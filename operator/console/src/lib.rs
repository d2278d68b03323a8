//! Internal to agentws: the pages and routes for people. Nothing that an MCP client holds opens them.
//!
//! ```text
//! session cookie ─────────┬▶ /ui       pages
//! `agentws login` token ──┴▶ /api/v1   keys, sharing, secrets, audit, live views ─▶ the gateway's dispatch
//! ```

mod api;
mod approvals;
mod entrance;
mod links;
mod pages;
mod transfer;

use std::sync::Arc;

use agentws_auth::{API_PATH, OneTimeLinks, json_error};
use agentws_gateway::{Gateway, RateLimiter};
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{any, get, post};
use http::StatusCode;

pub use approvals::APPROVALS_PATH;
pub use entrance::Entrance;
pub use links::with_links;

pub(crate) struct Console {
    pub sign_in: Entrance,
    pub gateway: Arc<Gateway>,
    pub rate_limiter: Arc<RateLimiter>,
}

/// Without `sign_in`, every route says how to get it.
pub fn router(gateway: Arc<Gateway>, sign_in: Option<Entrance>, rate_limiter: Arc<RateLimiter>) -> Router {
    let Some(sign_in) = sign_in else {
        let absent = any(async || {
            let reason = "This install does not sign people in itself. Its administrator can set oidc.clientId.";
            json_error(StatusCode::NOT_FOUND, "no_sign_in", reason)
        });
        let paths = ["/ui".to_owned(), "/ui/{*rest}".to_owned(), format!("{API_PATH}/{{*rest}}")];
        return paths.iter().fold(Router::new(), |router, path| router.route(path, absent.clone()));
    };
    let console = Arc::new(Console { sign_in, gateway, rate_limiter });
    let approval = get(approvals::show).post(approvals::decide).layer(DefaultBodyLimit::max(approvals::MAX_FORM_BYTES));
    let paths = pages::PAGES.iter().map(|page| format!("/ui/{page}")).chain(["/ui".to_owned(), "/ui/".to_owned()]);
    let pages = paths
        .fold(Router::new(), |router, path| router.route(&path, get(pages::show)))
        .route(&format!("{APPROVALS_PATH}/{{id}}"), approval)
        .route("/ui/assets/{*name}", get(pages::asset))
        .route("/ui/{other}", get(pages::not_found))
        .route(OneTimeLinks::PATH, get(entrance::enter))
        .route(entrance::LEAVE_PATH, post(entrance::leave).layer(DefaultBodyLimit::max(approvals::MAX_FORM_BYTES)));
    pages.nest(API_PATH, api::router(&console)).with_state(console)
}
