//! Passing requests on to an agent unread, so that whatever the contract gains crosses a relay unchanged.
//!
//! ```text
//! replica ─▶ the replica that holds the machine ─▶ `agentws attach` ─▶ agent
//! ```

use std::convert::Infallible;
use std::pin::pin;

use futures::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::Status;
use tonic::body::Body;
use tower::ServiceExt;

use crate::client::{Connection, SendError};
use crate::v1::{self, machine_client::MachineClient};
use crate::{CallError, Client, not_started};

/// More than an agent takes, so that it is the agent that refuses a call too many, and says why.
const MAX_STREAMS: u32 = 512;
const STREAM_WINDOW_BYTES: u32 = 1024 * 1024;
/// Room for many streams, so that a few whose readers have stalled hold up no call.
const CONNECTION_WINDOW_BYTES: u32 = 64 * STREAM_WINDOW_BYTES;

/// A gRPC request on its way.
pub type Request = http::Request<Body>;
/// Its answer.
pub type Response = http::Response<Body>;

/// Answers the requests on `stream` until it ends. After `closing` it takes no more, and finishes those that it has.
pub async fn serve<F: Future<Output = Response> + Send + 'static>(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    closing: impl Future<Output = ()>,
    answer: impl Fn(Request) -> F,
) {
    let service = hyper::service::service_fn(|request: http::Request<Incoming>| {
        answer(request.map(Body::new)).map(Ok::<_, Infallible>)
    });
    let connection = Builder::new(TokioExecutor::new())
        .auto_date_header(false)
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);
    tokio::select! {
        _ = connection.as_mut() => return,
        () = closing => connection.as_mut().graceful_shutdown(),
    }
    connection.await.ok();
}

impl Client {
    /// Sends on a request that [`serve`] received. One that could not be sent is answered as not started.
    pub async fn forward(self, request: Request) -> Response {
        match self.connection.oneshot(request).await {
            Ok(response) => response.map(Body::new),
            Err(error @ SendError::Unsent) => not_started(&error.to_string()).into_http(),
            Err(error @ SendError::Lost) => Status::unavailable(error.to_string()).into_http(),
        }
    }

    /// Has an attached machine end its agent and processes.
    pub async fn restart_agent(&self) -> Result<(), CallError> {
        Ok(self.machine().restart_agent(v1::RestartAgentRequest::default()).await.map(drop)?)
    }

    /// Asks an attached machine to open another connection.
    pub async fn ask_to_reconnect(&self) -> Result<(), CallError> {
        Ok(self.machine().reconnect(v1::ReconnectRequest::default()).await.map(drop)?)
    }

    fn machine(&self) -> MachineClient<Connection> {
        MachineClient::with_origin(self.connection.clone(), http::Uri::from_static("http://sandbox"))
    }
}
