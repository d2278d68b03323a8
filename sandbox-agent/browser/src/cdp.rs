//! A DevTools connection: numbered commands with their answers, and events, on any transport.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::{Stream, StreamExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::text;

/// The largest message from a browser. A screenshot is the largest that is expected.
pub(crate) const MAX_MESSAGE_BYTES: usize = 128 << 20;
/// A browser that leaves this many commands unread is stuck.
const MAX_QUEUED_COMMANDS: usize = 16_384;
/// Anything larger is parsed on another thread.
const MAX_INLINE_BYTES: usize = 256 << 10;
/// The channel of the browser itself. Every other channel is a CDP session, which leads to one target.
pub(crate) const BROWSER: &str = "";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the browser has stopped")]
    Closed,
    #[error("{0}")]
    Refused(String),
}

pub(crate) struct Event<'a> {
    pub(crate) channel: &'a str,
    pub(crate) method: &'a str,
    pub(crate) params: &'a Value,
}

struct Waiter {
    channel: String,
    answer: oneshot::Sender<Result<Value, Error>>,
}

pub(crate) struct Connection {
    outgoing: mpsc::Sender<String>,
    next_id: AtomicU64,
    /// `None` once the other end has gone.
    waiters: Mutex<Option<HashMap<u64, Waiter>>>,
    /// The channels that `cdp_call` has opened, by target.
    pub(crate) raw_channels: Mutex<HashMap<String, String>>,
}

impl Connection {
    /// The connection, and the messages that its transport must send.
    pub(crate) fn new() -> (Arc<Self>, mpsc::Receiver<String>) {
        let (outgoing, queued) = mpsc::channel(MAX_QUEUED_COMMANDS);
        let waiters = Mutex::new(Some(HashMap::new()));
        (Arc::new(Self { outgoing, next_id: AtomicU64::new(1), waiters, raw_channels: Mutex::default() }), queued)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.waiters.lock().is_none()
    }

    /// Sends a command at once, so that several can be under way in order. The answer need not be awaited.
    pub(crate) fn call(
        &self,
        channel: &str,
        method: &str,
        params: Value,
    ) -> impl Future<Output = Result<Value, Error>> + use<> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let mut command = json!({"id": id, "method": method, "params": params});
        if channel != BROWSER {
            command["sessionId"] = channel.into();
        }
        let (answer, answered) = oneshot::channel();
        if let Some(waiters) = &mut *self.waiters.lock()
            && self.outgoing.try_send(command.to_string()).is_ok()
        {
            waiters.retain(|_, waiter| !waiter.answer.is_closed());
            waiters.insert(id, Waiter { channel: channel.to_owned(), answer });
        }
        async { answered.await.unwrap_or(Err(Error::Closed)) }
    }

    /// Sends a command whose answer does not matter.
    pub(crate) fn send(&self, channel: &str, method: &str, params: Value) {
        drop(self.call(channel, method, params));
    }

    /// Delivers answers and events until `incoming` ends, and then fails every command.
    pub(crate) async fn receive(&self, incoming: impl Stream<Item = Vec<u8>>, on_event: impl Fn(&Event)) {
        let mut incoming = pin!(incoming);
        while let Some(bytes) = incoming.next().await {
            let mut message = if bytes.len() > MAX_INLINE_BYTES {
                tokio::task::spawn_blocking(move || parse(&bytes)).await.unwrap_or_default()
            } else {
                parse(&bytes)
            };
            if let Some(id) = message["id"].as_u64() {
                let answer = match message.get("error") {
                    Some(error) => {
                        let detail = error["data"].as_str().map(|data| format!(" ({data})")).unwrap_or_default();
                        Err(Error::Refused(format!("{}{detail}", text(&error["message"]))))
                    }
                    None => Ok(message["result"].take()),
                };
                if let Some(waiter) = self.waiters.lock().as_mut().and_then(|waiters| waiters.remove(&id)) {
                    waiter.answer.send(answer).ok();
                }
                continue;
            }
            let method = text(&message["method"]);
            let params = &message["params"];
            on_event(&Event { channel: text(&message["sessionId"]), method, params });
            if method == "Target.detachedFromTarget" {
                self.abandon(text(&params["sessionId"]));
            }
        }
        self.close();
    }

    pub(crate) fn close(&self) {
        self.waiters.lock().take();
    }

    /// Chromium never answers the commands of a target that has gone.
    fn abandon(&self, channel: &str) {
        self.raw_channels.lock().retain(|_, raw| raw != channel);
        if let Some(waiters) = &mut *self.waiters.lock() {
            for (_, waiter) in waiters.extract_if(|_, waiter| waiter.channel == channel) {
                waiter.answer.send(Err(Error::Refused("the page has closed".to_owned()))).ok();
            }
        }
    }
}

/// An answer that cannot be parsed becomes an error, so that its command does not wait for ever.
fn parse(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap_or_else(|_| {
        let message = String::from_utf8_lossy(bytes);
        parse_repaired(&message).unwrap_or_else(|error| {
            let id = message.strip_prefix("{\"id\":").and_then(|rest| rest.split(',').next()?.parse::<u64>().ok());
            json!({"id": id, "error": {"message": format!("the browser's answer cannot be read: {error}")}})
        })
    })
}

/// Parses JSON from JavaScript, whose strings may hold half of a surrogate pair. Each such half becomes U+FFFD.
pub(crate) fn parse_repaired(json: &str) -> serde_json::Result<Value> {
    const ESCAPE: usize = r"\uD800".len();
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + ESCAPE)?.strip_prefix("\\u")?, 16).ok();
    let mut repaired = json.as_bytes().to_vec();
    let mut at = 0;
    while at < repaired.len() {
        at += match (repaired[at], unit(at)) {
            (_, Some(0xD800..=0xDBFF)) if matches!(unit(at + ESCAPE), Some(0xDC00..=0xDFFF)) => 2 * ESCAPE,
            (_, Some(0xD800..=0xDFFF)) => {
                repaired[at..at + ESCAPE].copy_from_slice(br"\uFFFD");
                ESCAPE
            }
            (b'\\', _) => 2,
            _ => 1,
        };
    }
    serde_json::from_slice(&repaired)
}
