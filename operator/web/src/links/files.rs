//! Download and upload links.

use std::sync::Arc;

use agentws_auth::User;
use agentws_auth::page::page;
use agentws_gateway::Gateway;
use agentws_gateway::links::{DOWNLOAD, FileLink, UPLOAD};
use agentws_keys::{Purpose, random_hex};
use agentws_proto::v1;
use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use maud::{PreEscaped, html};
use serde::Deserialize;

use super::access::{Refused, resume, wants_page};
use crate::transfer;

const UPLOAD_SCRIPT: &str = include_str!("upload.js");

#[derive(Deserialize)]
pub(super) struct Parts {
    token: String,
    #[serde(default)]
    name: String,
}

fn open(gateway: &Gateway, purpose: Purpose, token: &str) -> Result<(FileLink, Arc<User>), Refused> {
    let links = gateway.links_for(purpose)?;
    let link: FileLink = links.sealer.open(purpose, token).ok_or_else(Refused::expired)?;
    let user = resume(links, &link.user)?;
    Ok((link, user))
}

pub(super) async fn download(
    State(gateway): State<Arc<Gateway>>,
    Path(parts): Path<Parts>,
    headers: HeaderMap,
) -> Response {
    let sending = async {
        let (link, user) = open(&gateway, DOWNLOAD, &parts.token)?;
        Ok(transfer::download(&gateway, &user, Some(&link.workspace), link.path).await?)
    };
    sending.await.unwrap_or_else(|refused: Refused| refused.shown(wants_page(&headers)))
}

pub(super) async fn upload(State(gateway): State<Arc<Gateway>>, Path(parts): Path<Parts>, body: Body) -> Response {
    let taking = async {
        let (link, user) = open(&gateway, UPLOAD, &parts.token)?;
        let mut asked = v1::Upload::default();
        asked.name = if link.path.ends_with('/') { parts.name } else { String::new() };
        asked.path = link.path;
        asked.overwrite = link.overwrite;
        Ok(Json(transfer::upload(&gateway, &user, Some(&link.workspace), asked, body).await?).into_response())
    };
    taking.await.unwrap_or_else(|refused: Refused| refused.shown(false))
}

pub(super) async fn upload_page(State(gateway): State<Arc<Gateway>>, Path(parts): Path<Parts>) -> Response {
    let link = match open(&gateway, UPLOAD, &parts.token) {
        Ok((link, _)) => link,
        Err(refused) => return refused.shown(true),
    };
    let is_folder = link.path.ends_with('/');
    let nonce = random_hex::<16>();
    let body = html! {
        p {
            @if is_folder { "Your files go into " } @else { "Your file becomes " }
            code { (link.path) } " in the workspace " code { (link.workspace) } "."
        }
        p { input type="file" aria-label="File" multiple[is_folder] data-token=(parts.token); }
        div role="status" {}
        noscript { p { "This page needs JavaScript. Or run " code { "curl -T FILE URL" } " with its address." } }
        script nonce=(nonce) { (PreEscaped(UPLOAD_SCRIPT)) }
    };
    let mut response = page(StatusCode::OK, "Upload a file", body);
    let policy = response.headers().get(header::CONTENT_SECURITY_POLICY).and_then(|policy| policy.to_str().ok());
    let policy = format!("{}; script-src 'nonce-{nonce}'; connect-src 'self'", policy.unwrap_or("default-src 'none'"));
    if let Ok(policy) = HeaderValue::try_from(policy) {
        response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, policy);
    }
    response
}
