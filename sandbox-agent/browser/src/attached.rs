//! A connection to a browser that the user runs, on a loopback port.

use std::error::Error;
use std::net::Ipv4Addr;
use std::sync::Arc;

use agentws_sandbox_core::http;
use agentws_sandbox_core::prelude::*;
use futures::{SinkExt, StreamExt};
use reqwest::redirect::Policy;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

use crate::cdp::{Connection, MAX_MESSAGE_BYTES};

const PORT_VARIABLE: &str = "AGENTWS_CDP_PORT";
const MAX_VERSION_BYTES: usize = 64 << 10;

type Problem = Box<dyn Error + Send + Sync>;

/// Nothing, unless the user has named a port.
pub(crate) async fn connection(context: &Context) -> Result<Option<Arc<Connection>>, Failure> {
    let Some(port) = std::env::var(PORT_VARIABLE).ok().filter(|port| !port.is_empty()) else { return Ok(None) };
    let port: u16 = port.trim().parse().map_err(|_| failure!("{PORT_VARIABLE} must be a port, but it is `{port}`."))?;
    let mut kept = context.family::<crate::Pool>().attached.lock().await;
    if kept.as_ref().is_none_or(|connection| connection.is_closed()) {
        *kept = Some(connect(port, context).await.map_err(|error| {
            failure!(
                "No browser answers on 127.0.0.1:{port}: {error}. Ask the user to start Chrome with \
                 --remote-debugging-port={port} and a --user-data-dir of its own."
            )
        })?);
    }
    Ok(kept.clone())
}

async fn connect(port: u16, context: &Context) -> Result<Arc<Connection>, Problem> {
    // Only the path is taken from the answer, so that it cannot lead to another host.
    let url = format!("ws://127.0.0.1:{port}{}", socket_path(port, context).await?);
    let limit = Some(MAX_MESSAGE_BYTES);
    let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    let (socket, _) = tokio_tungstenite::client_async_with_config(url, stream, Some(config)).await?;
    let (mut sink, messages) = socket.split();
    let (connection, mut outgoing) = Connection::new();
    tokio::spawn(async move {
        while let Some(command) = outgoing.recv().await
            && sink.send(Message::text(command)).await.is_ok()
        {}
    });
    let incoming = until_error(messages);
    let receiver = connection.clone();
    tokio::spawn(async move { receiver.receive(incoming, |_| {}).await });
    Ok(connection)
}

fn until_error<E>(messages: impl futures::Stream<Item = Result<Message, E>>) -> impl futures::Stream<Item = Vec<u8>> {
    messages.scan((), |(), message| std::future::ready(message.ok().map(|message| message.into_data().to_vec())))
}

async fn socket_path(port: u16, context: &Context) -> Result<String, Problem> {
    let url = url::Url::parse(&format!("http://127.0.0.1:{port}/json/version"))?;
    let client = http::client(&url, Policy::none(), context).await?;
    let response = client.get(url).send().await.map_err(|error| http::root_cause(&error))?;
    let (body, _) = http::read_body(response, MAX_VERSION_BYTES).await?;
    let version: Value = serde_json::from_slice(&body)?;
    Ok(url::Url::parse(crate::text(&version["webSocketDebuggerUrl"]))?.path().to_owned())
}
