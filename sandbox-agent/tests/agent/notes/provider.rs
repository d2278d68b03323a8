//! A provider on loopback, which gives scripted replies and keeps what it was sent.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

#[derive(Clone)]
pub struct Received {
    /// The request line and headers, in lower case.
    pub head: String,
    pub body: Value,
    pub at: Instant,
}

/// A status line, perhaps with headers after it, and a body.
pub type Reply = (&'static str, Value);

pub struct Provider {
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Provider {
    /// Once the replies have run out, it never answers.
    pub async fn start(replies: impl Into<VecDeque<Reply>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let provider = Self { url: format!("http://{}/v1", listener.local_addr().unwrap()), received: Arc::default() };
        let (received, mut replies) = (provider.received.clone(), replies.into());
        tokio::spawn(async move {
            loop {
                let (mut stream, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
                while stream.read_line(&mut head).await.unwrap() > "\r\n".len() {}
                let head = head.to_lowercase();
                let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
                let mut body = vec![0; length.parse().unwrap()];
                stream.read_exact(&mut body).await.unwrap();
                received.lock().unwrap().push(Received {
                    head,
                    body: serde_json::from_slice(&body).unwrap(),
                    at: Instant::now(),
                });
                let Some((status, body)) = replies.pop_front() else { return std::future::pending::<()>().await };
                let reply =
                    format!("HTTP/1.1 {status}\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n{body}");
                stream.write_all(reply.as_bytes()).await.unwrap();
            }
        });
        provider
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }
}
