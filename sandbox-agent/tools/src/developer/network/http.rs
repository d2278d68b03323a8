//! `http_request`, and the tools that are a few lines over it.

use std::collections::BTreeMap;
use std::time::Instant;

use agentws_sandbox_core::prelude::*;
use agentws_sandbox_core::transaction::MAX_FILE_BYTES;
use agentws_sandbox_core::{hash, http};
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::Policy;

use super::FETCHES;
use super::client::{self, MAX_REDIRECTS};
use crate::files::resolve_file;

const REQUEST_SECONDS: u64 = 20;
const TRANSFER_SECONDS: u64 = 60;
const DEFAULT_DOWNLOAD_BYTES: u64 = 20_000_000;

type Headers = BTreeMap<String, String>;

#[derive(Default)]
struct Request {
    url: String,
    method: Option<String>,
    headers: Headers,
    body: Option<Vec<u8>>,
    seconds: u64,
}

struct Reply {
    url: String,
    status: u16,
    headers: HeaderMap,
    elapsed_ms: u128,
    body: Vec<u8>,
    truncated: bool,
}

impl Request {
    /// Reads `max_bytes` of the answer at most.
    async fn send(self, max_bytes: usize, context: &Context) -> Result<Reply, Failure> {
        let url = client::parse_url(&self.url)?;
        let method = self.method.as_deref().unwrap_or("GET").trim().to_ascii_uppercase();
        let method: Method = method.parse().map_err(|_| Failure::new("`method` must be one word, such as POST."))?;
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let header = HeaderName::try_from(name.trim()).ok().zip(HeaderValue::try_from(value.trim()).ok());
            let invalid = || failure!("The header {name:?} has a character that HTTP does not allow.");
            let (name, value) = header.ok_or_else(invalid)?;
            headers.append(name, value);
        }
        let is_json = |body: &Vec<u8>| {
            matches!(body.trim_ascii_start().first(), Some(b'{' | b'['))
                && serde_json::from_slice::<serde::de::IgnoredAny>(body).is_ok()
        };
        if !headers.contains_key(CONTENT_TYPE) && self.body.as_ref().is_some_and(is_json) {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        let client = http::client(&url, Policy::limited(MAX_REDIRECTS), context).await?;
        let mut request = client.request(method, url.clone()).headers(headers);
        if let Some(body) = self.body {
            request = request.body(body);
        }
        let started = Instant::now();
        let failure = |error| client::failure(&error, &url);
        let response = request.timeout(client::patience(self.seconds, context)).send().await.map_err(failure)?;
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let final_url = response.url().to_string();
        let (body, truncated) = http::read_body(response, max_bytes).await.map_err(failure)?;
        Ok(Reply { url: final_url, status, headers, elapsed_ms: started.elapsed().as_millis(), body, truncated })
    }

    async fn record(self, context: &Context) -> Outcome {
        // Half of the room leaves the rest for headers and for JSON's escapes.
        let reply = self.send(context.max_result_bytes() / 2, context).await?;
        let joined = |name| {
            let values = reply.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            Value::from(values.collect::<Vec<_>>().join(", "))
        };
        let headers: serde_json::Map<_, _> =
            reply.headers.keys().map(|name| (name.to_string(), joined(name))).collect();
        Output::record(json!({
            "url": reply.url,
            "status": reply.status,
            "headers": headers,
            "elapsed_ms": reply.elapsed_ms,
            "body": reply.text(),
            "truncated": reply.truncated,
        }))
    }
}

impl Reply {
    /// In the character set that the server declares, else UTF-8.
    fn text(&self) -> String {
        let content_type = self.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let content_type = content_type.to_ascii_lowercase();
        let label = content_type.split(';').find_map(|part| part.trim().strip_prefix("charset="));
        let declared = label.and_then(|label| encoding_rs::Encoding::for_label(label.trim_matches('"').as_bytes()));
        let (text, _, _) = declared.unwrap_or(encoding_rs::UTF_8).decode(&self.body);
        if text.contains('\0') { "[Not text. Save it to a file to use it.]".to_owned() } else { text.into_owned() }
    }
}

/// Make an HTTP request from inside the workspace, where `localhost` is its own servers. Follows redirects. Returns
/// `status`, `headers` and the start of `body`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct HttpRequest {
    /// An http or https URL.
    url: String,
    /// Default: GET.
    method: Option<String>,
    /// Request headers.
    #[serde(default)]
    headers: Headers,
    /// Text to send. JSON gets its Content-Type.
    body: Option<String>,
    /// Default: 20.
    #[schemars(range(min = 1))]
    timeout_seconds: Option<u64>,
}

impl Tool<Context> for HttpRequest {
    const SPEC: Spec = FETCHES.tool("http_request", Destructive, Callers::WRITERS, about::URL).profiles(&[Chatgpt]);
    const RETURNS: Returns = Returns::RECORD.shown_as(Layout::body("body"));

    async fn run(self, context: &Context) -> Outcome {
        let Self { url, method, headers, body, timeout_seconds } = self;
        let seconds = timeout_seconds.unwrap_or(REQUEST_SECONDS);
        Request { url, method, headers, body: body.map(String::into_bytes), seconds }.record(context).await
    }
}

/// Get a URL from inside the workspace, and return its status and the start of its text.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FetchUrl {
    /// An http or https URL.
    url: String,
    /// Default: 20.
    #[schemars(range(min = 1))]
    timeout_seconds: Option<u64>,
}

impl Tool<Context> for FetchUrl {
    const SPEC: Spec = FETCHES.tool("fetch_url", ReadOnly, Callers::WRITERS, about::URL);
    const RETURNS: Returns = Returns::TEXT;

    async fn run(self, context: &Context) -> Outcome {
        let seconds = self.timeout_seconds.unwrap_or(REQUEST_SECONDS);
        let request = Request { url: self.url, seconds, ..Request::default() };
        let reply = request.send(context.max_result_bytes() / 2, context).await?;
        let more = if reply.truncated { format!("\n[Cut after {} bytes.]", reply.body.len()) } else { String::new() };
        Ok(Output::Text(format!("HTTP {} {}\n\n{}{more}", reply.status, reply.url, reply.text())))
    }
}

/// Save a URL to a file, which is written only if all of it arrives with a 2xx status. Returns `size_bytes` and
/// `sha256`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct HttpDownload {
    /// An http or https URL.
    url: String,
    /// The file to make or replace.
    #[schemars(extend("x-aliases" = ["path", "file_path"]))]
    destination: String,
    /// Default: 60, or as long as a call can wait.
    #[schemars(range(min = 1))]
    timeout_seconds: Option<u64>,
    /// Refuse a larger file. Default: 20000000.
    #[schemars(range(min = 1, max = MAX_FILE_BYTES))]
    max_bytes: Option<u64>,
}

impl Tool<Context> for HttpDownload {
    const SPEC: Spec = Needs::scopes(&[Scope::NetworkFetch, Scope::WorkspaceRead, Scope::WorkspaceWrite])
        .network()
        .tool("http_download", Overwrites, Callers::WRITERS, about::URL);

    async fn run(self, context: &Context) -> Outcome {
        let place = resolve_file(context, &self.destination)?;
        let max_bytes = self.max_bytes.unwrap_or(DEFAULT_DOWNLOAD_BYTES);
        let seconds = self.timeout_seconds.unwrap_or(TRANSFER_SECONDS);
        let request = Request { url: self.url, seconds, ..Request::default() };
        let Reply { url, status, body, truncated, .. } = request.send(max_bytes as usize, context).await?;
        if !(200..300).contains(&status) {
            bail!("Nothing was saved: the server answered {status}. Check the URL.");
        }
        if truncated {
            bail!(
                "Nothing was saved: it is larger than {max_bytes} bytes. Raise `max_bytes`, or use curl in run_command."
            );
        }
        let saved = context.transact(vec![place.clone()], move |transaction| {
            let path = place.to_string();
            let sha256 = hash::sha256(&body);
            let record =
                json!({"url": url, "status": status, "path": path, "size_bytes": body.len(), "sha256": sha256});
            transaction.file(&place)?.write(body);
            Ok(record)
        });
        let mut saved = saved.await?;
        if let Some(warning) = saved.warning {
            saved.value["note"] = warning.into();
        }
        Output::record(saved.value)
    }
}

/// Send a file of up to 64 MiB as the body of an HTTP request. Returns what http_request does.
#[derive(Deserialize, JsonSchema)]
pub(super) struct HttpUpload {
    /// An http or https URL.
    url: String,
    /// The file to send.
    #[schemars(extend("x-aliases" = ["path", "file_path"]))]
    source_file: String,
    /// Default: PUT.
    method: Option<String>,
    /// Request headers.
    #[serde(default)]
    headers: Headers,
    /// Default: 60, or as long as a call can wait.
    #[schemars(range(min = 1))]
    timeout_seconds: Option<u64>,
}

impl Tool<Context> for HttpUpload {
    const SPEC: Spec = Needs::scopes(&[Scope::NetworkFetch, Scope::WorkspaceRead]).network().tool(
        "http_upload",
        Destructive,
        Callers::WRITERS,
        about::URL,
    );
    const RETURNS: Returns = Returns::RECORD.shown_as(Layout::body("body"));

    async fn run(self, context: &Context) -> Outcome {
        let place = context.resolve(&self.source_file)?;
        let body = context.blocking(move |_| place.read_whole().map_err(|error| place.failure("read", &error))).await?;
        let method = self.method.or_else(|| Some("PUT".to_owned()));
        let seconds = self.timeout_seconds.unwrap_or(TRANSFER_SECONDS);
        Request { url: self.url, method, headers: self.headers, body: Some(body), seconds }.record(context).await
    }
}
