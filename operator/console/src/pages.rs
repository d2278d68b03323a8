//! The one document that every page starts from, and the scripts and styles that are built into the program.

use std::sync::{Arc, LazyLock};

use agentws_auth::digest;
use agentws_auth::page::problem;
use axum::extract::{Path, State};
use axum::response::{Html, IntoResponse, Response};
use http::{HeaderMap, StatusCode, Uri, header};
use maud::{DOCTYPE, html};

use crate::Console;

/// Each is `assets/pages/NAME.js`, at `/ui/NAME`.
pub(crate) const PAGES: &[&str] = &[
    "activity",
    "terminals",
    "browser",
    "files",
    "snapshots",
    "approvals",
    "tasks",
    "guide",
    "documents",
    "sharing",
    "secrets",
    "keys",
    "admin",
];

/// With no Trusted Types policy allowed, a browser that knows them refuses to parse any string as markup or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! assets {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../assets/", $name)))),*] };
}

const ASSETS: &[(&str, &str)] = assets![
    "api.js",
    "base.css",
    "diff.js",
    "dom.js",
    "format.js",
    "icon.svg",
    "icons.js",
    "live.js",
    "main.js",
    "page.js",
    "pages.css",
    "pages/activity.js",
    "pages/admin.js",
    "pages/approvals.js",
    "pages/browser.js",
    "pages/documents.js",
    "pages/files.js",
    "pages/guide.js",
    "pages/home.js",
    "pages/keys.js",
    "pages/secrets.js",
    "pages/sharing.js",
    "pages/snapshots.js",
    "pages/tasks.js",
    "pages/terminals.js",
    "projects.js",
    "screen.js",
    "widgets.js",
];

static VERSION: LazyLock<String> =
    LazyLock::new(|| format!("\"{}\"", digest(&ASSETS.iter().map(|(_, text)| *text).collect::<String>())));

pub(crate) async fn show(State(console): State<Arc<Console>>, uri: Uri, headers: HeaderMap) -> Response {
    let Some(session) = console.sign_in.session(&headers) else {
        return console.sign_in.redirect_to_sign_in(uri.path_and_query().map_or("/ui", |path| path.as_str()), false);
    };
    let user = &session.user;
    let who = user.name.as_ref().or(user.email.as_ref()).unwrap_or(&user.subject);
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "agentws" }
                link rel="icon" href="/ui/assets/icon.svg";
                link rel="stylesheet" href="/ui/assets/base.css";
                link rel="stylesheet" href="/ui/assets/pages.css";
                script type="module" src="/ui/assets/main.js" {}
            }
            body {
                a.skip href="#main" { "Skip to the page" }
                header #side {
                    a.brand href="/ui" { img src="/ui/assets/icon.svg" alt=""; "agentws" }
                    button #menu aria-expanded="false" aria-controls="drawer" { "Menu" }
                    div #drawer {
                        nav #nav aria-label="Pages" {}
                        form #account method="post" action=(console.sign_in.sign_out_path()) {
                            span { "Signed in as " (who) }
                            input type="hidden" name="csrf" value=(session.csrf);
                            button.quiet { "Sign out" }
                        }
                    }
                }
                main #main tabindex="-1" { noscript { "The console needs JavaScript." } }
                div #toasts aria-live="polite" {}
            }
        }
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, [("cross-origin-opener-policy", "same-origin")], Html(document.into_string())).into_response()
}

pub(crate) async fn asset(Path(name): Path<String>, headers: HeaderMap) -> Response {
    let Some((_, text)) = ASSETS.iter().find(|(known, _)| *known == name) else { return not_found().await };
    let caching = [(header::ETAG, VERSION.as_str()), (header::CACHE_CONTROL, "no-cache")];
    if headers.get(header::IF_NONE_MATCH).is_some_and(|held| held == VERSION.as_str()) {
        return (StatusCode::NOT_MODIFIED, caching).into_response();
    }
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    (caching, [(header::CONTENT_TYPE, kind), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")], *text).into_response()
}

pub(crate) async fn not_found() -> Response {
    problem(StatusCode::NOT_FOUND, "There is no such page", "The console starts at /ui.")
}
