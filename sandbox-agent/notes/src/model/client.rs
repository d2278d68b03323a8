//! Posting JSON to a provider. The client crate retries 429s and server errors, after `Retry-After` if there is one.

use agentws_proto::models::Endpoint;
use agentws_proto::tool::Failure;
use agentws_sandbox_core::Context;
use agentws_sandbox_core::http::root_cause;
use async_openai::config::OpenAIConfig;
use async_openai::error::OpenAIError;
use async_openai::middleware::HttpRequestFactory;
use async_openai::middleware::retry::OpenAIRetryLayer;
use async_openai::traits::RequestOptionsBuilder;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::redirect::Policy;
use serde_json::{Value, json};
use tower::Layer;

use crate::one_line;

const MAX_RETRIES: usize = 5;
const MAX_REPLY_BYTES: usize = 16 * 1024 * 1024;
const MAX_COMPLAINT_CHARS: usize = 500;

/// How a provider takes its key.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Key {
    Bearer,
    /// For a server that may need none.
    BearerIfAny,
    Google,
}

pub(super) struct Client(async_openai::Client<OpenAIConfig>);

impl Client {
    pub async fn connect(endpoint: &Endpoint, key: Key, context: &Context) -> Result<Self, Failure> {
        let name = &endpoint.key_secret;
        let secret = if key == Key::BearerIfAny { context.optional_secret(name)? } else { Some(context.secret(name)?) };
        let (header, prefix) = if key == Key::Google {
            (HeaderName::from_static("x-goog-api-key"), "")
        } else {
            (AUTHORIZATION, "Bearer ")
        };
        let value = secret.map(|secret| HeaderValue::try_from(format!("{prefix}{}", secret.trim()))).transpose();
        let value =
            value.map_err(|_| Failure::new(format!("The secret `{name}` must be one line, with only the key.")))?;
        let url =
            Url::parse(&endpoint.url).map_err(|error| Failure::new(format!("The model's URL is wrong: {error}.")))?;
        // A redirect would take Gemini's header to another host.
        let http = context.http_client(&url, Policy::none()).await?;
        let sender = http.clone();
        let send = tower::service_fn(move |request: HttpRequestFactory| {
            let (http, header, value) = (sender.clone(), header.clone(), value.clone());
            async move {
                let mut request = request.build().await?;
                // The crate's own headers come from this process's OPENAI_ variables.
                request.headers_mut().remove(AUTHORIZATION);
                request.headers_mut().extend(value.map(|value| (header, value)));
                in_usual_form(http.execute(request).await?).await
            }
        });
        let config =
            OpenAIConfig::new().with_api_base(&endpoint.url).with_api_key("").with_org_id("").with_project_id("");
        let retrying = OpenAIRetryLayer::new(MAX_RETRIES).layer(send);
        Ok(Self(async_openai::Client::build(http, config).with_http_service(retrying)))
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value, Failure> {
        let posted: Result<Value, OpenAIError> = async { self.0.chat().path(path)?.create_byot(body).await }.await;
        posted.map_err(|error| {
            Failure::new(match error {
                OpenAIError::ApiError(refusal) => {
                    let advice = match refusal.status_code.as_u16() {
                        401 | 403 => "Tell the user to have its key checked.",
                        429 | 500.. => "Try again later.",
                        _ => "Change the request, or tell the user to have the model's settings checked.",
                    };
                    let said = one_line(&refusal.api_error.message, MAX_COMPLAINT_CHARS);
                    format!("The provider answered {}: {said} {advice}", refusal.status_code)
                }
                OpenAIError::Reqwest(error) => {
                    format!("Cannot reach the provider: {}. The workspace's egress must allow it.", root_cause(&error))
                }
                other => format!(
                    "The provider's answer is not usable: {}",
                    one_line(&other.to_string(), MAX_COMPLAINT_CHARS)
                ),
            })
        })
    }
}

/// Bounds a reply, and words a refusal as OpenAI does, which is the only form that the crate retries.
async fn in_usual_form(mut reply: reqwest::Response) -> Result<reqwest::Response, OpenAIError> {
    let (status, mut headers, mut body) = (reply.status(), reply.headers().clone(), Vec::new());
    while let Some(chunk) = reply.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY_BYTES {
            return Err(OpenAIError::InvalidArgument(format!("it has over {MAX_REPLY_BYTES} bytes")));
        }
    }
    if !status.is_success() {
        let said: Value = serde_json::from_slice(&body).unwrap_or_default();
        let error = &said["error"];
        // Gemini gives its delay in the body, as "1.5s".
        let in_body =
            error["details"].as_array().into_iter().flatten().find_map(|detail| detail["retryDelay"].as_str());
        let delay = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()).or(in_body);
        if let Some(seconds) = delay.and_then(|delay| delay.trim_end_matches('s').parse::<f64>().ok()) {
            headers.insert(RETRY_AFTER, (seconds.ceil() as u64).into());
        }
        let message = [&error["message"], error, &said["message"]].into_iter().find_map(Value::as_str);
        let message = message.map_or_else(|| String::from_utf8_lossy(&body).into_owned(), str::to_owned);
        body = json!({"error": {"message": message, "type": error["type"].as_str()}}).to_string().into_bytes();
    }
    let mut usual = http::Response::new(body);
    (*usual.status_mut(), *usual.headers_mut()) = (status, headers);
    Ok(usual.into())
}
