//! Passing requests on to an agent unread, so that whatever the contract gains crosses a relay unchanged.
//!
//! ```text
//! replica ─▶ the replica that holds the machine ─▶ `agentws attach` ─▶ agent
//! ```

use tokio::io::{AsyncRead, AsyncWrite};
use tonic::Status;
use tonic::body::Body;
use tower::ServiceExt;

use crate::client::{Connection, SendError};
pub use crate::http2::{Request, Response};
use crate::v1::{self, machine_client::MachineClient};
use crate::{CallError, Client, http2, not_started};

/// Room for many streams, so that a few whose readers have stalled hold up no call.
const CONNECTION_WINDOW_BYTES: u32 = 64 * http2::STREAM_WINDOW_BYTES;

/// Answers the requests on `stream` until it ends. After `closing` it takes no more, and finishes those that it has.
pub async fn serve<F: Future<Output = Response> + Send + 'static>(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    closing: impl Future<Output = ()>,
    answer: impl Fn(Request) -> F,
) {
    let options = http2::Options { ping_interval: None, window_bytes: CONNECTION_WINDOW_BYTES };
    http2::serve(stream, options, closing, answer).await.ok();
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
