//! The MCP client. A server's tools are offered as `mcp__server__tool`; one that fails costs only its own tools.

mod config;
mod remote_tool;

use std::collections::HashMap;
use std::error::Error;
use std::path::Path;
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, join_all};
use regex::Regex;
use rmcp::service::RunningService;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceExt};
use serde::Serialize;
use tokio::io::AsyncReadExt;

pub use config::McpConfig;
use config::{ServerConfig, expand};

use super::Toolbox;
use crate::workspace::child::{Group, detach};
use crate::workspace::text::tail;
use crate::workspace::{Workspace, process};

const START_LIMIT: Duration = Duration::from_secs(30);
const CLOSE_LIMIT: Duration = Duration::from_millis(500);
const COMPLAINT_BYTES: usize = 500;

type Failure = Box<dyn Error + Send + Sync>;

/// The servers of a run. Dropping it kills those that it started.
#[derive(Default)]
pub struct Servers {
    statuses: Vec<ServerStatus>,
    connections: Vec<Connection>,
}

/// An entry of `mcp_servers` in the `init` record.
#[derive(Clone, Debug, Serialize)]
pub struct ServerStatus {
    pub name: String,
    /// `connected` or `failed`.
    pub status: &'static str,
    /// Why it failed. Not redacted, so it goes out as a warning and not in `init`.
    #[serde(skip)]
    pub error: Option<String>,
}

struct Connection {
    name: String,
    service: RunningService<RoleClient, ()>,
    tools: Vec<rmcp::model::Tool>,
    process: Option<Process>,
}

struct Process {
    _group: Group,
    child: tokio::process::Child,
    complaint: Complaint,
}

/// The end of a server's stderr, once it has closed that.
type Complaint = Shared<BoxFuture<'static, String>>;

/// What a server that has failed said last, if it is gone and said anything.
async fn hear(complaint: Complaint) -> Option<String> {
    tokio::time::timeout(CLOSE_LIMIT, complaint).await.ok().filter(|words| !words.is_empty())
}

/// Starts every server at once, and lists its tools.
pub async fn connect(config: &McpConfig, workspace: &Workspace) -> Servers {
    let attempts = config.servers.iter().map(|(name, server)| async move {
        let outcome = tokio::time::timeout(START_LIMIT, Connection::open(name, server, workspace.root())).await;
        (name, outcome.unwrap_or_else(|_| Err(format!("no answer in {} s", START_LIMIT.as_secs()).into())))
    });
    let mut servers = Servers::default();
    for (name, outcome) in join_all(attempts).await {
        let error = outcome.as_ref().err().map(|error| describe(error));
        let status = if error.is_none() { "connected" } else { "failed" };
        servers.statuses.push(ServerStatus { name: name.clone(), status, error });
        servers.connections.extend(outcome);
    }
    servers
}

/// An error without the server's URL, which often holds its key, and without rmcp's type names.
fn describe(error: &dyn std::fmt::Display) -> String {
    static NOISE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r" for url \(\S*\)| \[rmcp::\S*\]").expect("a valid pattern"));
    NOISE.replace_all(&error.to_string(), "").into_owned()
}

impl Servers {
    pub fn statuses(&self) -> &[ServerStatus] {
        &self.statuses
    }

    /// A sentence for each server that failed.
    pub fn warnings(&self) -> Vec<String> {
        let warn =
            |server: &ServerStatus| Some(format!("MCP server {} failed: {}", server.name, server.error.as_ref()?));
        self.statuses.iter().filter_map(warn).collect()
    }

    /// Adds the tools in order of name, so that the cached prompt does not depend on a server's order.
    pub fn add_to(&self, toolbox: &mut Toolbox) {
        for Connection { name, service, tools, process } in &self.connections {
            let complaint = process.as_ref().map(|process| process.complaint.clone());
            let server = remote_tool::Server { name: name.clone(), peer: service.peer().clone(), complaint };
            for tool in tools {
                toolbox.insert(remote_tool::entry(server.clone(), tool, toolbox));
            }
        }
    }

    /// Gives each server a moment to end in good order.
    pub async fn close(self) {
        let closing = self.connections.into_iter().map(|Connection { service, process, .. }| async move {
            service.cancel().await.ok();
            if let Some(mut process) = process {
                process.child.wait().await.ok();
            }
        });
        tokio::time::timeout(CLOSE_LIMIT, join_all(closing)).await.ok();
    }
}

impl Connection {
    async fn open(name: &str, server: &ServerConfig, folder: &Path) -> Result<Self, Failure> {
        let (service, process) = match (server.kind.as_deref(), &server.command, &server.url) {
            (None | Some("stdio"), Some(program), _) => over_stdio(program, server, folder).await?,
            (None | Some("http" | "streamable-http"), _, Some(url)) => (over_http(url, server).await?, None),
            _ => return Err("it needs a `command` (type stdio) or a `url` (type http)".into()),
        };
        let has_tools = service.peer_info().is_none_or(|info| info.capabilities.tools.is_some());
        let mut tools = if has_tools { service.list_all_tools().await? } else { Vec::new() };
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self { name: name.to_owned(), service, tools, process })
    }
}

async fn over_stdio(
    program: &str,
    server: &ServerConfig,
    folder: &Path,
) -> Result<(RunningService<RoleClient, ()>, Option<Process>), Failure> {
    let mut command = process::command(expand(program)?);
    for argument in &server.args {
        command.arg(expand(argument)?);
    }
    for (name, value) in &server.env {
        command.env(name, expand(value)?);
    }
    detach(&mut command).current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let started = tokio::process::Command::from(command).kill_on_drop(true).spawn();
    let mut child = started.map_err(|error| format!("cannot start {program}: {error}"))?;
    let group = Group(child.id());
    let pipes = child.stdout.take().zip(child.stdin.take()).ok_or("it has no pipes")?;
    let complaint = tokio::spawn(last_words(child.stderr.take().ok_or("it has no pipes")?));
    let complaint = complaint.map(Result::unwrap_or_default).boxed().shared();
    match ().serve(pipes).await {
        Ok(service) => Ok((service, Some(Process { _group: group, child, complaint }))),
        Err(error) => Err(hear(complaint).await.unwrap_or_else(|| error.to_string()).into()),
    }
}

/// Drains a server's stderr, which it would otherwise block on, and keeps the end.
async fn last_words(mut stderr: tokio::process::ChildStderr) -> String {
    let (mut words, mut buffer) = (String::new(), [0; 4096]);
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        words = tail(&(words + &String::from_utf8_lossy(&buffer[..length])), COMPLAINT_BYTES).to_owned();
    }
    words.trim().to_owned()
}

async fn over_http(url: &str, server: &ServerConfig) -> Result<RunningService<RoleClient, ()>, Failure> {
    let (url, mut headers) = (expand(url)?, HashMap::new());
    for (name, value) in &server.headers {
        headers.insert(name.trim().parse()?, expand(value)?.trim().parse()?);
    }
    let client = crate::api::http_client(&url)?;
    let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);
    Ok(().serve(StreamableHttpClientTransport::with_client(client, config)).await?)
}
