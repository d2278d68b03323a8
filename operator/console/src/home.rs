//! The page that a person lands on after signing in.

use std::sync::Arc;

use agentws_auth::page::page;
use axum::extract::State;
use axum::response::Response;
use http::{HeaderMap, StatusCode};
use maud::html;

use crate::Console;

pub(crate) async fn show(State(console): State<Arc<Console>>, headers: HeaderMap) -> Response {
    let Some(session) = console.sign_in.session(&headers) else {
        return console.sign_in.redirect_to_sign_in("/ui", false);
    };
    let (user, origin) = (&session.user, console.sign_in.origin());
    let body = html! {
        p { "Give ChatGPT, Claude or Codex this URL:" }
        pre { (origin) "/mcp" }
        p { "For API keys, sharing and secrets, run:" }
        pre { "agentws login " (origin) }
        table {
            tr { th { "Subject" } td { (user.subject) } }
            @if let Some(email) = &user.email { tr { th { "Email" } td { (email) } } }
            tr { th { "Scopes" } td { (user.scopes.to_string()) } }
        }
        form method="post" action="/oauth/logout" {
            input type="hidden" name="csrf" value=(session.csrf);
            button { "Sign out" }
        }
    };
    page(StatusCode::OK, &format!("Signed in as {}", user.name.as_ref().unwrap_or(&user.subject)), body)
}
