//! Posting JSON to a provider. Failed connections, 429s and server errors are retried, after `Retry-After` if given.

use std::time::Duration;

use agentws_proto::models::Endpoint;
use agentws_sandbox_core::http::{self, root_cause};
use agentws_sandbox_core::prelude::*;
use backon::{ExponentialBuilder, Retryable};
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::redirect::Policy;

use crate::one_line;

const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(5);
const MAX_REPLY_BYTES: usize = 16 * 1024 * 1024;
const MAX_COMPLAINT_CHARS: usize = 500;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Key {
    Bearer,
    /// For a server that may need none.
    BearerIfAny,
    Google,
}

pub(super) struct Client {
    http: reqwest::Client,
    url: String,
    headers: HeaderMap,
}

struct Attempt {
    failure: Failure,
    may_retry: bool,
    retry_after: Option<Duration>,
}

impl Client {
    pub async fn connect(endpoint: &Endpoint, key: Key, context: &Context) -> Result<Self, Failure> {
        let name = &endpoint.key_secret;
        let secret = if key == Key::BearerIfAny {
            context.secrets().optional(name)?
        } else {
            Some(context.secrets().get(name)?)
        };
        let (header, prefix) = if key == Key::Google {
            (HeaderName::from_static("x-goog-api-key"), "")
        } else {
            (AUTHORIZATION, "Bearer ")
        };
        let value = secret.map(|secret| HeaderValue::try_from(format!("{prefix}{}", secret.trim()))).transpose();
        let value = value.map_err(|_| failure!("The secret `{name}` must be one line, with only the key."))?;
        let url = Url::parse(&endpoint.url).map_err(|error| failure!("The model's URL is wrong: {error}."))?;
        // A redirect would take Gemini's header to another host.
        let http = http::client(&url, Policy::none(), context).await?;
        Ok(Self { http, url: endpoint.url.clone(), headers: value.map(|value| (header, value)).into_iter().collect() })
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value, Failure> {
        let attempts = (|| self.post_once(path, body)).retry(BACKOFF).sleep(tokio::time::sleep);
        // The back-off has no delay left after the last attempt.
        let attempts = attempts.adjust(|attempt, delay| delay.map(|delay| attempt.retry_after.unwrap_or(delay)));
        attempts.when(|attempt| attempt.may_retry).await.map_err(|attempt| attempt.failure)
    }

    async fn post_once(&self, path: &str, body: &Value) -> Result<Value, Attempt> {
        let unreachable = |error: reqwest::Error| {
            let cause = root_cause(&error);
            let failure = failure!("Cannot reach the provider: {cause}. The workspace's egress must allow it.");
            Attempt { failure, may_retry: error.is_connect(), retry_after: None }
        };
        let unusable = |cause: String| {
            let failure = failure!("The provider's answer is not usable: {cause}");
            Attempt { failure, may_retry: false, retry_after: None }
        };
        let request = self.http.post(format!("{}{path}", self.url)).headers(self.headers.clone()).json(body);
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        let stated_delay = response.headers().get(RETRY_AFTER).cloned();
        let (body, is_cut) = http::read_body(response, MAX_REPLY_BYTES).await.map_err(unreachable)?;
        if is_cut {
            return Err(unusable(format!("it has over {MAX_REPLY_BYTES} bytes")));
        }
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(|error| unusable(error.to_string()));
        }
        let said: Value = serde_json::from_slice(&body).unwrap_or_default();
        let error = &said["error"];
        // Gemini gives its delay in the body, as "1.5s".
        let in_body = error["details"].as_array().into_iter().flatten().find_map(|item| item["retryDelay"].as_str());
        let delay = stated_delay.as_ref().and_then(|value| value.to_str().ok()).or(in_body);
        let seconds = delay.and_then(|delay| delay.trim_end_matches('s').parse::<f64>().ok());
        let message = [&error["message"], error, &said["message"]].into_iter().find_map(Value::as_str);
        let message = one_line(message.unwrap_or(&String::from_utf8_lossy(&body)), MAX_COMPLAINT_CHARS);
        let advice = match status.as_u16() {
            401 | 403 => "Tell the user to have its key checked.",
            429 | 500.. => "Try again later.",
            _ => "Change the request, or tell the user to have the model's settings checked.",
        };
        Err(Attempt {
            failure: failure!("The provider answered {status}: {message}").advise(advice),
            // No wait mends a quota that is used up.
            may_retry: status.is_server_error() || (status == 429 && error["type"] != "insufficient_quota"),
            retry_after: seconds.map(|seconds| Duration::from_secs(seconds.ceil() as u64)),
        })
    }
}
