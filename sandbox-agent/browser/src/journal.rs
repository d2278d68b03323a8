//! What a session's pages have logged and requested, and what was done to them.

use std::collections::VecDeque;
use std::time::Instant;

use agentws_sandbox_core::prelude::*;

use crate::cdp::Event;
use crate::{shorten, text};

const MAX_ENTRY_CHARS: usize = 2000;
const MAX_URL_CHARS: usize = 500;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Console,
    ConsoleError,
    PageError,
    FailedRequest,
    BadResponse,
    Notice,
    Action,
}

#[derive(Serialize)]
pub(crate) struct Entry {
    at_ms: u64,
    pub(crate) kind: Kind,
    pub(crate) text: String,
    #[serde(skip)]
    pub(crate) is_shown: bool,
}

#[derive(Serialize)]
pub(crate) struct Request {
    #[serde(skip)]
    id: String,
    at_ms: u64,
    method: String,
    url: String,
    resource_type: String,
    status: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<String>,
    duration_ms: Option<u64>,
}

pub(crate) struct Journal {
    started: Instant,
    /// How many requests are kept, and how many entries of each kind, so that chatter cannot push an error out.
    limit: usize,
    pub(crate) entries: VecDeque<Entry>,
    pub(crate) requests: VecDeque<Request>,
}

impl Default for Journal {
    fn default() -> Self {
        Self::new(None)
    }
}

impl Kind {
    /// What an entry is called, if it tells of a fault in the page.
    pub(crate) fn problem(self) -> Option<&'static str> {
        match self {
            Self::ConsoleError => Some("Console error"),
            Self::PageError => Some("Page error"),
            Self::FailedRequest => Some("Failed request"),
            Self::BadResponse => Some("Bad response"),
            Self::Console | Self::Notice | Self::Action => None,
        }
    }
}

impl Journal {
    pub(crate) fn new(limit: Option<usize>) -> Self {
        let limit = limit.unwrap_or(usize::MAX);
        Self { started: Instant::now(), limit, entries: VecDeque::new(), requests: VecDeque::new() }
    }

    pub(crate) fn now_ms(&self) -> u64 {
        self.started.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
    }

    pub(crate) fn note(&mut self, kind: Kind, text: String) {
        if self.entries.len() >= self.limit
            && self.entries.iter().filter(|entry| entry.kind == kind).count() >= self.limit
            && let Some(oldest) = self.entries.iter().position(|entry| entry.kind == kind)
        {
            self.entries.remove(oldest);
        }
        let text = shorten(&text, MAX_ENTRY_CHARS);
        self.entries.push_back(Entry { at_ms: self.now_ms(), kind, text, is_shown: false });
    }

    /// Whether a script is waiting for data that it asked for since then.
    pub(crate) fn is_fetching(&self, since_ms: u64) -> bool {
        let mut recent = self.requests.iter().rev().take_while(|request| request.at_ms >= since_ms);
        recent.any(|request| {
            request.duration_ms.is_none() && ["xhr", "fetch", "script"].contains(&&*request.resource_type)
        })
    }

    pub(crate) fn record(&mut self, &Event { method, params, .. }: &Event) {
        match method {
            "Runtime.consoleAPICalled" => {
                let words: Vec<_> = params["args"].as_array().into_iter().flatten().map(describe).collect();
                match text(&params["type"]) {
                    "error" | "assert" => self.note(Kind::ConsoleError, words.join(" ")),
                    level => self.note(Kind::Console, format!("{level}: {}", words.join(" "))),
                }
            }
            "Runtime.exceptionThrown" => self.note(Kind::PageError, describe_exception(&params["exceptionDetails"])),
            "Network.requestWillBeSent" => {
                if let Some(status) = params["redirectResponse"]["status"].as_u64() {
                    self.update(params, true, |request| request.status = Some(status));
                }
                let url = text(&params["request"]["url"]);
                // The browser asks for the icon by itself, so its absence is no fault of the page.
                if url.starts_with("data:") || (url.ends_with("/favicon.ico") && params["type"] == "Other") {
                    return;
                }
                if self.requests.len() >= self.limit {
                    self.requests.pop_front();
                }
                self.requests.push_back(Request {
                    id: text(&params["requestId"]).to_owned(),
                    at_ms: self.now_ms(),
                    method: text(&params["request"]["method"]).to_owned(),
                    url: shorten(url, MAX_URL_CHARS),
                    resource_type: text(&params["type"]).to_lowercase(),
                    status: None,
                    failure: None,
                    duration_ms: None,
                });
            }
            "Network.responseReceived" => {
                let status = params["response"]["status"].as_u64().unwrap_or(0);
                let request = self.update(params, false, |request| request.status = Some(status));
                if let Some(request) = request.filter(|_| status >= 400) {
                    self.note(Kind::BadResponse, format!("{status} {request}"));
                }
            }
            "Network.loadingFinished" => drop(self.update(params, true, |_| {})),
            "Network.loadingFailed" => {
                let cause = [&params["corsErrorStatus"]["corsError"], &params["errorText"], &params["blockedReason"]];
                let cause = cause.into_iter().map(text).find(|cause| !cause.is_empty()).unwrap_or("blocked");
                let request = self.update(params, true, |request| request.failure = Some(cause.to_owned()));
                if let Some(request) = request.filter(|_| params["canceled"] != true) {
                    self.note(Kind::FailedRequest, format!("{request}: {cause}"));
                }
            }
            _ => {}
        }
    }

    /// Changes the request that an event is about, and returns its method and address.
    fn update(&mut self, params: &Value, has_ended: bool, change: impl FnOnce(&mut Request)) -> Option<String> {
        let now = self.now_ms();
        let request = self.requests.iter_mut().rev().find(|request| params["requestId"] == request.id)?;
        request.duration_ms = has_ended.then(|| now - request.at_ms);
        change(request);
        Some(format!("{} {}", request.method, request.url))
    }

    /// The last `most` entries of each kind, and whether all is well.
    pub(crate) fn summary(&self, most: usize) -> Map<String, Value> {
        let last = |kinds: &[Kind]| {
            let entries = self.entries.iter().filter(|entry| kinds.contains(&entry.kind));
            let level = |entry: &Entry| if entry.kind == Kind::ConsoleError { "error: " } else { "" };
            let texts: Vec<_> = entries.map(|entry| format!("{}{}", level(entry), entry.text)).collect();
            json!(texts[texts.len().saturating_sub(most)..])
        };
        let fields = [
            ("console_messages", last(&[Kind::Console, Kind::ConsoleError])),
            ("page_errors", last(&[Kind::PageError])),
            ("failed_requests", last(&[Kind::FailedRequest])),
            ("bad_responses", last(&[Kind::BadResponse])),
            ("ok", self.entries.iter().all(|entry| entry.kind.problem().is_none()).into()),
        ];
        fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

pub(crate) fn describe_exception(details: &Value) -> String {
    details.get("exception").map_or_else(|| text(&details["text"]).to_owned(), describe)
}

/// A value of the page, roughly as a console would print it.
fn describe(object: &Value) -> String {
    match (object.get("value"), object["preview"]["properties"].as_array()) {
        (Some(Value::String(text)), _) => text.clone(),
        (Some(value), _) => value.to_string(),
        (None, Some(fields)) if object["subtype"].is_null() || object["subtype"] == "array" => {
            let fields = fields.iter().map(|field| format!("{}: {}", text(&field["name"]), text(&field["value"])));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        _ => object["description"].as_str().unwrap_or(text(&object["type"])).to_owned(),
    }
}
