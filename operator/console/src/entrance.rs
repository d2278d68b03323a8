//! The two ways in which a browser gets a session: signing in, or the one-time link of `agentws local`.

use std::sync::Arc;

use agentws_auth::audit::{self, Event};
use agentws_auth::page::{page, problem};
use agentws_auth::{OneTimeLinks, Refusal, Session, SignIn, User};
use axum::Form;
use axum::extract::rejection::{FormRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use http::{HeaderMap, StatusCode, header};
use maud::html;
use serde::Deserialize;

use crate::Console;

pub(crate) const LEAVE_PATH: &str = "/ui/leave";
const WHERE_THE_LINK_IS: &str =
    "Open the latest link that `agentws local` has printed after \"Console:\". Each works once.";

#[derive(Clone)]
pub enum Entrance {
    SignIn(Arc<SignIn>),
    Link(Arc<OneTimeLinks>),
}

impl Entrance {
    pub(crate) fn origin(&self) -> &str {
        match self {
            Self::SignIn(sign_in) => sign_in.origin(),
            Self::Link(links) => links.origin(),
        }
    }

    pub(crate) fn session(&self, headers: &HeaderMap) -> Option<Session> {
        match self {
            Self::SignIn(sign_in) => sign_in.session(headers),
            Self::Link(links) => links.session(headers),
        }
    }

    pub(crate) fn is_own_request(&self, session: &Session, headers: &HeaderMap, csrf: &str) -> bool {
        match self {
            Self::SignIn(sign_in) => sign_in.is_own_request(session, headers, csrf),
            Self::Link(links) => links.is_own_request(session, headers, csrf),
        }
    }

    pub(crate) async fn verify(&self, token: &str) -> Result<Arc<User>, Refusal> {
        match self {
            Self::SignIn(sign_in) => sign_in.verify(token).await,
            Self::Link(_) => Err(Refusal::InvalidToken(format!("No token opens this route. {WHERE_THE_LINK_IS}"))),
        }
    }

    pub(crate) fn redirect_to_sign_in(&self, return_to: &str, fresh: bool) -> Response {
        match self {
            Self::SignIn(sign_in) => sign_in.redirect_to_sign_in(return_to, fresh),
            Self::Link(_) => problem(StatusCode::UNAUTHORIZED, "The console opens by a link", WHERE_THE_LINK_IS),
        }
    }

    pub(crate) fn sign_in(&self) -> Option<&SignIn> {
        if let Self::SignIn(sign_in) = self { Some(sign_in) } else { None }
    }

    pub(crate) fn sign_out_path(&self) -> &'static str {
        self.sign_in().map_or(LEAVE_PATH, |_| "/oauth/logout")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Proof {
    code: String,
    csrf: String,
}

pub(crate) async fn enter(
    State(console): State<Arc<Console>>,
    headers: HeaderMap,
    query: Result<Query<Proof>, QueryRejection>,
) -> Response {
    let (Entrance::Link(links), None) = (&console.sign_in, console.sign_in.session(&headers)) else {
        return Redirect::to("/ui").into_response();
    };
    let Some(cookie) = query.ok().and_then(|proof| links.redeem(&proof.code)) else {
        audit::record(Event::anonymous("sign_in").refused("a console link that is used or wrong"));
        return problem(StatusCode::FORBIDDEN, "This link no longer works", WHERE_THE_LINK_IS);
    };
    audit::record(Event::anonymous("sign_in").with_detail("a console link"));
    ([(header::SET_COOKIE, cookie.as_str()), (header::CACHE_CONTROL, "no-store")], Redirect::to("/ui")).into_response()
}

pub(crate) async fn leave(
    State(console): State<Arc<Console>>,
    headers: HeaderMap,
    form: Result<Form<Proof>, FormRejection>,
) -> Response {
    let Entrance::Link(links) = &console.sign_in else { return Redirect::to("/ui").into_response() };
    if let Some(session) = links.session(&headers) {
        if !form.is_ok_and(|proof| links.is_own_request(&session, &headers, &proof.csrf)) {
            return problem(StatusCode::FORBIDDEN, "You are still signed in", "Sign out from agentws's own page.");
        }
        links.end(&session);
        audit::record(Event::by(&session.user, "sign_out"));
    }
    page(StatusCode::OK, "You are signed out", html! { p { (WHERE_THE_LINK_IS) } })
}
