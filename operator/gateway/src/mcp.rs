//! MCP over the dispatcher, in every revision that has streamable HTTP.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agentws_auth::User;
use agentws_proto::tool::{Outcome, Output, Scopes};
use base64::Engine;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ProgressToken, ProtocolVersion, ServerCapabilities,
    ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, Peer, RoleServer, ServerHandler};
use serde_json::Value;
use tokio::sync::mpsc;

use crate::dispatch::{Call, MissingScopes};
use crate::http::Turn;
use crate::observe::Observed;
use crate::{Gateway, listing};

const REVISIONS: &[ProtocolVersion] = &[
    ProtocolVersion::V_2025_03_26,
    ProtocolVersion::V_2025_06_18,
    ProtocolVersion::V_2025_11_25,
    ProtocolVersion::V_2026_07_28,
];
/// How long a client may keep the tool list. It changes only with an upgrade or a new token.
const TOOL_LIST_TTL_MS: u64 = 5 * 60 * 1000;
const CONVERSATION_KEY: &str = "openai/session";
const MAX_CONVERSATION_BYTES: usize = 256;
const MIN_PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

/// What the HTTP layer and the handler tell each other about one request.
pub(crate) struct Exchange {
    pub user: Arc<User>,
    /// Whether the client can read an event stream, which progress needs.
    pub accepts_stream: bool,
    /// Set by the handler. Only the HTTP layer can answer 403, and this spares it from parsing the body as well.
    pub needed_scopes: OnceLock<Scopes>,
    pub traceparent: Option<String>,
    /// Held here, since a call with progress goes on after its response has begun.
    pub _turn: Turn,
}

#[derive(Clone)]
pub(crate) struct Handler {
    pub gateway: Arc<Gateway>,
    /// The scopes that clients are told to ask for; nothing where there is no sign-in.
    pub request_scopes: Option<Arc<[String]>>,
    /// Stands for every request where there is no HTTP.
    pub only_exchange: Option<Arc<Exchange>>,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        // There are no prompts or resources, but clients that list them regardless show a refusal as a broken server.
        ServerConfig::new(ServerCapabilities::builder().enable_prompts().enable_resources().enable_tools().build())
            .with_server_info(Implementation::new("agentws", env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.gateway.instructions)
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        Cow::Borrowed(REVISIONS)
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.gateway.catalogue.get(name).map(|entry| entry.listed.clone())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let user = &exchange(self, &context)?.user;
        if user.scopes.is_empty() {
            tracing::warn!(subject = user.subject, "a valid token has none of the scopes, so its user sees no tools");
        }
        let tools = self.gateway.catalogue.visible_to(user.scopes).map(|entry| {
            let Some(requestable) = &self.request_scopes else { return entry.listed.clone() };
            let needed = entry.definition.scopes().names();
            let scopes: Vec<_> = needed.filter(|name| requestable.iter().any(|other| other == name)).collect();
            listing::with_security_scheme(entry.listed.clone(), &scopes)
        });
        let mut list = ListToolsResult::with_all_items(tools.collect());
        list.ttl_ms = Some(TOOL_LIST_TTL_MS);
        list.cache_scope = Some(CacheScope::Private);
        Ok(list)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let exchange = exchange(self, &context)?;
        let conversation = context.meta.get(CONVERSATION_KEY).and_then(Value::as_str);
        let conversation = conversation.filter(|name| name.len() <= MAX_CONVERSATION_BYTES);
        let traceparent = context.meta.get("traceparent").and_then(Value::as_str).or(exchange.traceparent.as_deref());
        // A name that a client made up must not become a label.
        let known = self.gateway.catalogue.get(&request.name).map_or("unknown", |entry| entry.definition.name());
        let mut call = Call {
            observed: Observed::begin(&exchange.user, known, conversation, traceparent),
            user: exchange.user.clone(),
            tool: request.name.into_owned(),
            arguments: request.arguments.unwrap_or_default(),
            conversation: conversation.map(str::to_owned),
            progress: None,
        };
        let answer = match context.meta.get_progress_token().filter(|_| exchange.accepts_stream) {
            None => self.gateway.call(call).await,
            Some(token) => {
                let (sender, messages) = mpsc::channel(1);
                call.progress = Some(sender);
                tokio::select! {
                    answer = self.gateway.call(call) => answer,
                    never = relay_progress(messages, token, &context.peer) => match never {},
                }
            }
        };
        match answer {
            Ok(outcome) => Ok(result(outcome).into()),
            Err(MissingScopes { needed }) => {
                exchange.needed_scopes.get_or_init(|| needed);
                Err(ErrorData::invalid_request(format!("This call needs the scopes: {needed}"), None))
            }
        }
    }
}

fn exchange<'a>(handler: &'a Handler, context: &'a RequestContext<RoleServer>) -> Result<&'a Exchange, ErrorData> {
    let request = context.extensions.get::<::http::request::Parts>();
    let exchange = request.and_then(|request| request.extensions.get::<Arc<Exchange>>());
    let exchange = exchange.or(handler.only_exchange.as_ref());
    exchange.map(Arc::as_ref).ok_or_else(|| ErrorData::internal_error("the request was not authenticated", None))
}

async fn relay_progress(
    mut messages: mpsc::Receiver<String>,
    token: ProgressToken,
    peer: &Peer<RoleServer>,
) -> std::convert::Infallible {
    // MCP wants a number that rises with each notification.
    let mut sent = 0.0;
    while let Some(message) = messages.recv().await {
        sent += 1.0;
        if peer
            .notify_progress(ProgressNotificationParam::new(token.clone(), sent).with_message(message))
            .await
            .is_err()
        {
            break;
        }
        tokio::time::sleep(MIN_PROGRESS_INTERVAL).await;
    }
    std::future::pending().await
}

fn result(outcome: Outcome) -> CallToolResult {
    match outcome {
        Ok(Output::Text(text)) => CallToolResult::success(vec![ContentBlock::text(text)]),
        Ok(Output::Record(fields)) => CallToolResult::structured(fields.into()),
        Ok(Output::Image { mime_type, data, caption }) => CallToolResult::success(vec![
            ContentBlock::image(base64::engine::general_purpose::STANDARD.encode(data), mime_type),
            ContentBlock::text(caption),
        ]),
        Ok(_) => CallToolResult::error(vec![ContentBlock::text("The tool ran, but MCP cannot carry its result.")]),
        Err(failure) => CallToolResult::error(vec![ContentBlock::text(failure.into_message())]),
    }
}
