//! HTTP with a limit on silence. An upload or a reply may take any time while it makes progress.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use http_body_util::BodyDataStream;
use reqwest::header::HeaderMap;
use reqwest::{Body, ClientBuilder, Request, StatusCode};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::bytes::Bytes;

use super::ApiError;
use super::error::causes;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// The most of a streamed body that is handed over at once, so that its progress shows.
const PIECE_BYTES: usize = 512 << 10;
/// Far more than the longest reply, with its framing.
pub const MAX_REPLY_BYTES: usize = 128 << 20;

pub type ByteStream = BoxStream<'static, io::Result<Bytes>>;

/// A client for `url`, with the system's proxies and certificates. It follows no redirect,
/// which would carry credentials to another host.
pub fn http_client(url: &str) -> Result<reqwest::Client, ApiError> {
    builder(url).build().map_err(|error| ApiError::Setup(format!("cannot set up HTTP: {}", causes(&error))))
}

pub fn builder(url: &str) -> ClientBuilder {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("almanac/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none());
    // Loading the certificate store takes milliseconds, and fails where there is none.
    let tls_proxy = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]
        .iter()
        .any(|name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:")));
    if url.starts_with("http:") && !tls_proxy { builder.tls_certs_only([]) } else { builder }
}

/// Sends `request` and waits for the response's headers.
pub async fn execute(http: &reqwest::Client, mut request: Request, idle: Duration) -> Result<Response, ApiError> {
    let progress = Arc::new(Notify::new());
    report_progress(&mut request, progress.clone());
    let mut sending = std::pin::pin!(http.execute(request));
    let (began, mut limit) = (Instant::now(), idle);
    loop {
        tokio::select! {
            biased;
            sent = &mut sending => {
                let inner = sent.map_err(|error| ApiError::from_transport(&error.without_url()))?;
                return Ok(Response { inner, idle });
            }
            // Socket buffers hide megabytes of progress, so a slow upload gets extra time to empty them.
            () = progress.notified() => limit = idle + began.elapsed().min(idle * 4),
            () = tokio::time::sleep(limit) => return Err(ApiError::Unreachable(timed_out(limit))),
        }
    }
}

/// Makes a streamed body notify `progress` each time the connection takes a piece of it.
fn report_progress(request: &mut Request, progress: Arc<Notify>) {
    let Some(body) = request.body_mut().take_if(|body| body.as_bytes().is_none()) else { return };
    let split = |mut bytes: Bytes| {
        let piece = move || (!bytes.is_empty()).then(|| bytes.split_to(PIECE_BYTES.min(bytes.len())));
        stream::iter(std::iter::from_fn(piece).map(reqwest::Result::Ok))
    };
    let pieces = BodyDataStream::new(body).map_ok(split).try_flatten().inspect(move |_| progress.notify_one());
    *request.body_mut() = Some(Body::wrap_stream(pieces));
}

fn timed_out(silence: Duration) -> String {
    format!("timed out after {:.0} s of silence", silence.as_secs_f64())
}

/// A response whose body is still to be read.
pub struct Response {
    inner: reqwest::Response,
    idle: Duration,
}

impl Response {
    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    pub async fn chunk(&mut self) -> io::Result<Option<Bytes>> {
        match tokio::time::timeout(self.idle, self.inner.chunk()).await {
            Ok(chunk) => chunk.map_err(|error| io::Error::other(causes(&error.without_url()))),
            Err(_) => Err(io::Error::other(timed_out(self.idle))),
        }
    }

    /// The body as text, cut off once it passes `limit` bytes.
    pub async fn text(&mut self, limit: usize) -> Result<String, ApiError> {
        let mut body = Vec::new();
        while body.len() < limit
            && let Some(chunk) = self.chunk().await.map_err(|error| ApiError::broken(&error))?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    /// The body's chunks. The stream ends at the first error, or past [`MAX_REPLY_BYTES`].
    pub fn into_stream(self) -> ByteStream {
        let next = |(mut response, size): (Self, usize)| async move {
            let chunk = response.chunk().await?.filter(|chunk| size + chunk.len() <= MAX_REPLY_BYTES);
            Ok(chunk.map(|chunk| (size + chunk.len(), chunk)).map(|(size, chunk)| (chunk, (response, size))))
        };
        stream::try_unfold((self, 0), next).fuse().boxed()
    }
}
