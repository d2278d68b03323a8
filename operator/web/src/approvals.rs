//! The page on which a person approves a rollout. It takes a browser's session and nothing else.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use agentws_audit::{self as audit, Event};
use agentws_auth::Session;
use agentws_auth::page::{page, problem};
use agentws_backend::{Review, Rollouts, Stage};
use axum::Form;
use axum::extract::rejection::FormRejection;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect, Response};
use http::{HeaderMap, StatusCode};
use maud::{Markup, html};
use serde::Deserialize;
use tokio::time::Instant;

use crate::console::Console;

/// A rollout's page is here, under its id.
pub const APPROVALS_PATH: &str = "/ui/approvals";
/// A browser that was left signed in, perhaps with a model at the controls, is not a person's approval.
const MAX_SIGN_IN_AGE: Duration = Duration::from_secs(300);
pub(crate) const MAX_FORM_BYTES: usize = 1024;
const PATIENCE: Duration = Duration::from_secs(10);
const NOT_RECORDED: &str = "Nothing was decided";

#[derive(Deserialize)]
pub(crate) struct Answer {
    csrf: String,
    digest: String,
    decision: Decision,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Decision {
    Approve,
    Decline,
}

fn is_fresh(session: &Session) -> bool {
    SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now <= Duration::from_secs(session.signed_in_at) + MAX_SIGN_IN_AGE)
}

/// The same whether there is no such rollout or it is none of this person's business.
fn not_found(session: &Session) -> Response {
    let who = session.user.email.as_ref().unwrap_or(&session.user.subject);
    let explanation =
        format!("There is no such rollout, or you are not one of its approvers. You are signed in as {who}.");
    problem(StatusCode::NOT_FOUND, "No rollout to show", &explanation)
}

async fn find<'a>(console: &'a Console, session: &Session, id: &str) -> Result<(&'a dyn Rollouts, Review), Response> {
    let rollouts = console.gateway.workspaces.rollouts().ok_or_else(|| not_found(session))?;
    match rollouts.review(&session.user, id, Instant::now() + PATIENCE).await {
        Ok(review) => Ok((rollouts, review.ok_or_else(|| not_found(session))?)),
        Err(failure) => Err(problem(StatusCode::SERVICE_UNAVAILABLE, "No rollout to show", failure.cause())),
    }
}

pub(crate) async fn show(State(console): State<Arc<Console>>, Path(id): Path<String>, headers: HeaderMap) -> Response {
    let sign_in = || console.sessions.redirect_to_sign_in(&format!("{APPROVALS_PATH}/{id}"), true);
    let Some(session) = console.sessions.session(&headers) else { return sign_in() };
    let review = match find(&console, &session, &id).await {
        Ok((_, review)) => review,
        Err(response) => return response,
    };
    let is_asked = review.may_decide && review.rollout.stage == Stage::AwaitingApproval;
    if is_asked && !is_fresh(&session) {
        return sign_in();
    }
    let what = if review.rollout.rollback_of.is_some() { "rollback of" } else { "rollout to" };
    let title = format!("{} {what} {}", if is_asked { "Approve this" } else { "The" }, review.rollout.target);
    let body = html! {
        (details(&review))
        @if is_asked {
            form method="post" {
                input type="hidden" name="csrf" value=(session.csrf);
                input type="hidden" name="digest" value=(review.digest);
                p.note { "A model wrote this change. Your approval covers only what is shown above." }
                button.primary name="decision" value="approve" { "Approve" }
                button name="decision" value="decline" { "Decline" }
            }
        } @else {
            p role="status" {
                @match review.rollout.stage {
                    Stage::AwaitingApproval => { "Pass this link to an approver: " (review.rollout.approvers.join(", ")) "." }
                    Stage::Ready if review.rollout.approved_by.is_some() => { "It is approved. Go back to the chat, and say that it can be applied." }
                    _ => { (review.rollout.message) }
                }
            }
        }
    };
    page(StatusCode::OK, &title, body)
}

fn details(Review { rollout, workspace, requester, .. }: &Review) -> Markup {
    let facts = [
        ("Workload", rollout.workload.as_ref()),
        ("Asked by", Some(requester)),
        ("Workspace", Some(workspace)),
        ("Asked at", Some(&rollout.created_at)),
        ("Undoes", rollout.rollback_of.as_ref()),
        ("State", Some(&rollout.phase)),
        ("Approved by", rollout.approved_by.as_ref()),
        ("Expires at", rollout.expires_at.as_ref()),
        ("Cause of failure", rollout.failure.as_ref().map(|failure| &failure.cause)),
    ];
    html! {
        table {
            @for (name, value) in facts { @if let Some(value) = value { tr { th { (name) } td { (value) } } } }
        }
        @if !rollout.diff.is_empty() { h2 { "The change" } pre { (rollout.diff) } }
        @for warning in &rollout.warnings { p.warning { (warning) } }
    }
}

pub(crate) async fn decide(
    State(console): State<Arc<Console>>,
    Path(id): Path<String>,
    headers: HeaderMap,
    form: Result<Form<Answer>, FormRejection>,
) -> Response {
    let again = "Open the approval link in your browser, sign in, and answer there.";
    let Some(session) = console.sessions.session(&headers) else {
        audit::record(Event::anonymous("rollout_decision").refused("no browser session"));
        return problem(StatusCode::FORBIDDEN, NOT_RECORDED, again);
    };
    let mut event = Event::by(&session.user, "rollout_decision");
    let refuse = |event: Event, status, why: &str| {
        audit::record(event.refused(format!("{id}: {why}")));
        problem(status, NOT_RECORDED, why)
    };
    let Some(Form(answer)) = form.ok().filter(|form| session.is_own_request(&headers, &form.csrf)) else {
        return refuse(event, StatusCode::FORBIDDEN, again);
    };
    if !is_fresh(&session) {
        return refuse(event, StatusCode::FORBIDDEN, &format!("Your sign-in is no longer fresh. {again}"));
    }
    let (rollouts, review) = match find(&console, &session, &id).await {
        Ok(found) => found,
        Err(response) => {
            audit::record(event.refused(format!("{id}: not shown to them")));
            return response;
        }
    };
    event.workspace = Some(review.workspace);
    let approved = answer.decision == Decision::Approve;
    match rollouts.decide(&session.user, &id, &answer.digest, approved, Instant::now() + PATIENCE).await {
        Ok(()) => {
            let verb = if approved { "approved" } else { "declined" };
            let target = review.rollout.target;
            audit::record(event.with_detail(format!("{verb} {id} to {target}, plan {}", answer.digest)));
            Redirect::to(&format!("{APPROVALS_PATH}/{id}")).into_response()
        }
        Err(failure) => {
            let status = if review.may_decide { StatusCode::CONFLICT } else { StatusCode::FORBIDDEN };
            refuse(event, status, failure.cause())
        }
    }
}
