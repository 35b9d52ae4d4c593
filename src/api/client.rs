//! The client: one attempt at a call to a provider, with its address, credential and headers.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::credential::{Authorizer, secret_header};
use super::error::request_id;
use super::payload::Payload;
use super::transport::{self, MAX_REPLY_BYTES, Response};
use super::{ApiError, Assembler, Backend, Credential, Feature, Model, Provider, Reply, Request, SentAs};
use crate::workspace::Redactor;
use crate::workspace::text::parse_json;

const MAX_ERROR_BYTES: usize = 64 << 10;

/// Where requests go, and how long they may wait.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub backend: Backend,
    pub base_url: String,
    pub credential: Credential,
    /// `Name: value` lines, which override every other header.
    pub custom_headers: SecretString,
    /// The longest silence, before or within a reply. Pings reset it.
    pub idle_timeout: Duration,
    pub max_retries: u32,
}

pub struct Client {
    pub endpoint: Endpoint,
    custom_headers: HeaderMap,
    authorizer: Authorizer,
    /// Built on first use: a run with nothing to ask should not pay for it.
    http: OnceLock<reqwest::Client>,
}

impl Client {
    /// It runs no command and makes no request yet. Every secret that it obtains is added to `redactor`.
    pub fn new(endpoint: Endpoint, redactor: Arc<Redactor>) -> Result<Self, ApiError> {
        if !reqwest::Url::parse(&endpoint.base_url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            let variable = endpoint.backend.provider().base_url_variable();
            return Err(ApiError::Setup(format!("{variable} must be a URL that starts with https:// or http://")));
        }
        let header = |line: &str| {
            let unsplit = || ApiError::Setup("each line of ANTHROPIC_CUSTOM_HEADERS must be `Name: value`".to_owned());
            line.split_once(':').ok_or_else(unsplit).and_then(|(name, value)| secret_header(name.trim(), value.trim()))
        };
        let mut custom_headers = HeaderMap::new();
        for line in endpoint.custom_headers.expose_secret().lines().filter(|line| !line.trim().is_empty()) {
            let (name, value) = header(line)?;
            custom_headers.insert(name, value);
        }
        let authorizer = Authorizer::new(endpoint.credential.clone(), redactor)?;
        Ok(Self { endpoint, custom_headers, authorizer, http: OnceLock::new() })
    }

    pub fn provider(&self) -> Provider {
        self.endpoint.backend.provider()
    }

    /// The Agent SDK's `apiKeySource`.
    pub fn key_source(&self) -> &'static str {
        match &self.endpoint.credential {
            Credential::Command(..) => "apiKeyHelper",
            Credential::Secret { sent_as: SentAs::ApiKey, .. } if self.provider() == Provider::Anthropic => {
                "ANTHROPIC_API_KEY"
            }
            _ => "none",
        }
    }

    /// Makes `request` one that the provider takes, and that says truly how it will be billed.
    pub fn adapt(&self, request: &mut Request) {
        if !self.provider().has(Feature::StructuredOutput) {
            // The schema is in the prompt too, and the answer is checked against it here.
            request.format = None;
        }
        // OpenAI writes every prompt to its cache, asked or not.
        request.cache_history |= self.provider() == Provider::Openai;
    }

    /// A request to `path`, such as `/v1/files`, under the base URL.
    pub(super) fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, ApiError> {
        let base = self.endpoint.base_url.trim_end_matches('/');
        let http = match self.http.get() {
            Some(http) => http,
            None => {
                let built = transport::http_client(base)?;
                self.http.get_or_init(|| built)
            }
        };
        let request = http.request(method, format!("{base}{path}"));
        Ok(request.headers(self.endpoint.backend.headers()).headers(self.custom_headers.clone()))
    }

    /// One attempt, with the credential added. Any status but success is an error.
    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Response, ApiError> {
        self.send_with(request, None).await
    }

    /// Only a body that is given as `payload` is covered by a signature.
    async fn send_with(&self, request: RequestBuilder, payload: Option<Payload>) -> Result<Response, ApiError> {
        let (http, request) = request.build_split();
        let mut request = request.map_err(|error| ApiError::from_transport(&error.without_url()))?;
        let token = self.authorizer.token().await?;
        let mut headers = token.headers(&request, payload.as_ref()).await?;
        self.custom_headers.keys().for_each(|name| drop(headers.remove(name)));
        request.headers_mut().extend(headers);
        if let Some(payload) = payload {
            payload.attach_to(&mut request);
        }
        let mut response = transport::execute(&http, request, self.endpoint.idle_timeout).await?;
        tracing::debug!(status = response.status().as_u16(), request_id = request_id(response.headers()), "response");
        if response.status().is_success() {
            token.note_accepted();
            return Ok(response);
        }
        let body = response.text(MAX_ERROR_BYTES).await.unwrap_or_default();
        Err(self.authorizer.explain(&token, unexpected(&response, &body)))
    }

    /// One attempt at a call whose answer is JSON.
    pub(super) async fn fetch<T: serde::de::DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, ApiError> {
        let mut response = self.send(request).await?;
        let body = response.text(MAX_REPLY_BYTES).await?;
        serde_json::from_str(&body).map_err(|_| unexpected(&response, &body))
    }

    /// One attempt at a streamed message, assembled in `assembler`.
    pub async fn stream(
        &self,
        request: &Request,
        assembler: &mut Assembler,
        observe: impl FnMut(&Value),
    ) -> Result<Reply, ApiError> {
        let backend = &self.endpoint.backend;
        let mut response = self.post(request).await?;
        assembler.request_id = request_id(response.headers()).map(str::to_owned);
        let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let mut events = if content_type.is_some_and(|kind| kind.contains("html") || kind.contains("json")) {
            // A gateway may ignore `stream` and send the whole message.
            let body = response.text(MAX_REPLY_BYTES).await?;
            let whole = parse_json(&body).ok().and_then(|message| backend.events_of_whole(message, request));
            stream::iter(whole.ok_or_else(|| unexpected(&response, &body))?).map(Ok).boxed()
        } else {
            backend.events(response.into_stream(), request)
        };
        let reply = assembler.read(&mut events, request.max_tokens, observe).await?;
        // The connection is reused only once its body has ended, which may be a moment after the last event.
        tokio::spawn(events.all(|event| std::future::ready(event.is_ok())));
        Ok(reply)
    }

    async fn post(&self, request: &Request) -> Result<Response, ApiError> {
        let (backend, provider) = (&self.endpoint.backend, self.provider());
        let body = backend.body(request);
        if body.size() > provider.max_request_bytes() {
            return Err(ApiError::TooLarge { bytes: body.size(), provider });
        }
        tracing::debug!(
            model = request.model.id,
            max_tokens = request.max_tokens,
            messages = request.messages.len(),
            "request"
        );
        let post = self.request(Method::POST, &backend.path(&request.model.id))?;
        let post = post.header(CONTENT_TYPE, "application/json");
        let post = request.beta().into_iter().fold(post, |post, beta| post.header("anthropic-beta", beta));
        self.send_with(post, Some(body)).await
    }

    /// Tests the address and the credential without buying anything. False if what answers is not the API.
    pub async fn check(&self, model: &Model) -> Result<bool, ApiError> {
        if let Some(path) = self.endpoint.backend.models_path() {
            let body = self.send(self.request(Method::GET, path)?).await?.text(MAX_REPLY_BYTES).await?;
            return Ok(parse_json::<Value>(&body).is_ok_and(|list| list["data"].is_array()));
        }
        // The clouds list no models. They refuse a request with no messages, after checking the credential.
        match self.post(&Request::new(model, "", Vec::new())).await {
            Ok(_) => Ok(false),
            Err(error) if error.is_about_the_input() => Ok(true),
            Err(error) => Err(error),
        }
    }
}

/// Whether `id`, which may come from a log, can go in a URL without naming another route.
pub(super) fn is_path_segment(id: &str) -> bool {
    !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
}

fn unexpected(response: &Response, body: &str) -> ApiError {
    ApiError::from_response(response.status().as_u16(), response.headers(), body)
}
