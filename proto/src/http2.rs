//! The server's side of an HTTP/2 connection, for an agent and for a relay.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use hyper::server::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::body::Body;

/// More than the calls that an agent takes, so that a call too many is told why, instead of waiting unseen.
const MAX_STREAMS: u32 = 512;
pub const STREAM_WINDOW_BYTES: u32 = 1024 * 1024;

pub type Request = http::Request<Body>;
pub type Response = http::Response<Body>;

pub struct Options {
    pub ping_interval: Option<Duration>,
    /// What all of the connection's streams together may have on its way.
    pub window_bytes: u32,
}

/// Answers the requests on `stream` until it ends. After `closing` it takes no more, and finishes those that it has.
pub async fn serve<F: Future<Output = Response> + Send + 'static>(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    options: Options,
    closing: impl Future<Output = ()>,
    answer: impl Fn(Request) -> F,
) -> hyper::Result<()> {
    let service = hyper::service::service_fn(|request: http::Request<hyper::body::Incoming>| {
        answer(request.map(Body::new)).map(Ok::<_, Infallible>)
    });
    let connection = Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(options.ping_interval)
        .auto_date_header(false)
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(options.window_bytes)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);
    tokio::select! {
        ended = connection.as_mut() => return ended,
        () = closing => connection.as_mut().graceful_shutdown(),
    }
    connection.await
}
