//! MCP on standard input and output, for a client that starts its own server.

use std::sync::{Arc, OnceLock};

use agentws_auth::Authenticator;
use rmcp::ServiceExt;

use crate::mcp::{Exchange, Handler};
use crate::{Fairness, Gateway};

/// Serves the user who started this process, until they close its input.
pub async fn serve_stdio(gateway: Arc<Gateway>) {
    let Ok(user) = Authenticator::None.authenticate(None).await else { return };
    let Ok(turn) = Fairness::new(0, 0).admit(&user) else { return };
    let exchange =
        Exchange { user, accepts_stream: true, needed_scopes: OnceLock::new(), traceparent: None, _turn: turn };
    let handler = Handler { gateway, request_scopes: None, only_exchange: Some(Arc::new(exchange)) };
    match handler.serve((tokio::io::stdin(), tokio::io::stdout())).await {
        Ok(running) => drop(running.waiting().await),
        Err(error) => tracing::warn!(%error, "the client did not begin an MCP session"),
    }
}
