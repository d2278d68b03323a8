//! A connection to a browser that the user runs, on a loopback port.

use std::error::Error;
use std::net::Ipv4Addr;
use std::sync::Arc;

use agentws_proto::tool::Failure;
use futures::{SinkExt, StreamExt};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

use crate::cdp::{Connection, MAX_MESSAGE_BYTES};

const PORT_VARIABLE: &str = "AGENTWS_CDP_PORT";
const MAX_VERSION_BYTES: usize = 64 << 10;

static CONNECTION: Mutex<Option<Arc<Connection>>> = Mutex::const_new(None);

type Problem = Box<dyn Error + Send + Sync>;

/// Nothing, unless the user has named a port.
pub(crate) async fn connection() -> Result<Option<Arc<Connection>>, Failure> {
    let Some(port) = std::env::var(PORT_VARIABLE).ok().filter(|port| !port.is_empty()) else { return Ok(None) };
    let port: u16 = port
        .trim()
        .parse()
        .map_err(|_| Failure::new(format!("{PORT_VARIABLE} must be a port, but it is `{port}`.")))?;
    let mut kept = CONNECTION.lock().await;
    if kept.as_ref().is_none_or(|connection| connection.is_closed()) {
        *kept = Some(connect(port).await.map_err(|error| {
            Failure::new(format!(
                "No browser answers on 127.0.0.1:{port}: {error}. Ask the user to start Chrome with \
                 --remote-debugging-port={port} and a --user-data-dir of its own."
            ))
        })?);
    }
    Ok(kept.clone())
}

async fn connect(port: u16) -> Result<Arc<Connection>, Problem> {
    // Only the path is taken from the answer, so that it cannot lead to another host.
    let url = format!("ws://127.0.0.1:{port}{}", socket_path(port).await?);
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

async fn socket_path(port: u16) -> Result<String, Problem> {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    let (mut sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(driver);
    let request = http::Request::get("/json/version").header("Host", format!("127.0.0.1:{port}"));
    let response = sender.send_request(request.body(Empty::<bytes::Bytes>::new())?).await?;
    let body = Limited::new(response.into_body(), MAX_VERSION_BYTES).collect().await?.to_bytes();
    let version: Value = serde_json::from_slice(&body)?;
    Ok(url::Url::parse(crate::text(&version["webSocketDebuggerUrl"]))?.path().to_owned())
}
