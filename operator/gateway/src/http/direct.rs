//! Serves a well-formed `tools/call` without rmcp's transport, which took about a third of the gateway's time for a call.
//!
//! It refuses nothing. Any request that is not plainly such a call goes to rmcp, which knows every rule and words every error.

use std::sync::Arc;

use agentws_proto::tool::Arguments;
use axum::Json;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{HeaderMap, Method, Request};
use rmcp::model::{
    CallToolRequestMethod, CallToolResult, JsonRpcVersion2_0, ProgressNotification, ProtocolVersion, RequestId,
    RequestMetaObject, ServerJsonRpcMessage, ServerResult,
};
use serde::Deserialize;

use super::{EVENT_STREAM, JSON};
use crate::Gateway;
use crate::mcp::{Exchange, REVISIONS, Running, Step};

const REVISION_HEADER: &str = "mcp-protocol-version";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PlainCall {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    #[serde(rename = "method")]
    _method: CallToolRequestMethod,
    id: RequestId,
    params: Params,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params {
    name: String,
    #[serde(default)]
    arguments: Arguments,
    #[serde(default, rename = "_meta")]
    meta: RequestMetaObject,
}

impl PlainCall {
    pub fn recognise(request: &Request<Bytes>) -> Option<Self> {
        let header = |name| only(request.headers(), name);
        let (accepted, content_type) = (header("accept")?, header("content-type")?);
        let accepts = |format| accepted.split(',').any(|named| named.trim() == format);
        let is_plain = request.method() == Method::POST
            && content_type.split(';').next() == Some(JSON)
            && accepts(JSON)
            && accepts(EVENT_STREAM)
            && !request.headers().contains_key("mcp-session-id");
        let call: Self = is_plain.then(|| serde_json::from_slice(request.body()).ok())??;
        let Params { name, meta, .. } = &call.params;
        let newest = ProtocolVersion::V_2026_07_28;
        let agrees = match meta.protocol_version() {
            Some(revision) => {
                revision == newest
                    && header(REVISION_HEADER)? == newest.as_str()
                    && header("mcp-method")? == "tools/call"
                    && header("mcp-name")? == name
                    && meta.missing_required_keys(&newest).is_empty()
            }
            None if request.headers().contains_key(REVISION_HEADER) => {
                let named = header(REVISION_HEADER)?;
                named != newest.as_str() && REVISIONS.iter().any(|revision| revision.as_str() == named)
            }
            None => true,
        };
        agrees.then_some(call)
    }

    /// JSON, unless progress comes before the result.
    pub async fn serve(self, gateway: Arc<Gateway>, exchange: Arc<Exchange>) -> Response {
        let Self { id, params: Params { name, arguments, meta }, .. } = self;
        let is_newest = meta.protocol_version().is_some();
        let message = move |step| match step {
            Step::Progress(progress) => ServerJsonRpcMessage::notification(ProgressNotification::new(progress).into()),
            Step::Answer(Ok(result)) => ServerJsonRpcMessage::response(shaped(result, is_newest), id.clone()),
            Step::Answer(Err(error)) => ServerJsonRpcMessage::error(error, Some(id.clone())),
        };
        let mut running = Running::start(gateway, exchange, name, arguments, &meta);
        let first = running.next().await;
        if matches!(first, Step::Answer(_)) {
            return Json(message(first)).into_response();
        }
        let rest = stream::unfold(Some(running), |running| async {
            let mut running = running?;
            let step = running.next().await;
            let running = matches!(step, Step::Progress(_)).then_some(running);
            Some((step, running))
        });
        let events = stream::iter([first]).chain(rest).map(move |step| Event::default().json_data(message(step)));
        ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new())).into_response()
    }
}

fn shaped(result: CallToolResult, is_newest: bool) -> ServerResult {
    let mut result = ServerResult::CallToolResult(result);
    if !is_newest {
        result.strip_result_type_for_legacy_peer();
    }
    result
}

/// A header that is there once.
fn only<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut values = headers.get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}
