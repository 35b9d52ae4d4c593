//! The JSON of `--mcp-config`, in Claude Code's shape.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::workspace::process::names_a_credential;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct McpConfig {
    #[serde(rename = "mcpServers")]
    pub servers: BTreeMap<String, ServerConfig>,
}

/// A program to start, or a URL. Every value may hold `${NAME}` or `${NAME:-default}`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ServerConfig {
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
    pub(super) command: Option<String>,
    pub(super) args: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) url: Option<String>,
    pub(super) headers: BTreeMap<String, String>,
}

impl McpConfig {
    /// The credentials that the servers are given, for the redactor.
    pub fn secrets(&self) -> Vec<String> {
        let settings = self.servers.values().flat_map(|server| server.env.iter().chain(&server.headers));
        let secret =
            settings.filter(|(name, _)| names_a_credential(name) || name.eq_ignore_ascii_case("authorization"));
        let values = secret.filter_map(|(_, value)| Some(expand(value).ok()?.split_whitespace().last()?.to_owned()));
        values.filter(|value| value.len() >= 8).collect()
    }
}

pub(super) fn expand(text: &str) -> Result<String, String> {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{([A-Za-z0-9_]+)(?::-([^}]*))?\}").expect("a valid pattern"));
    let mut unset = None;
    let expanded = VARIABLE.replace_all(text, |found: &regex::Captures| {
        let value = std::env::var(&found[1]).ok().or_else(|| Some(found.get(2)?.as_str().to_owned()));
        value.unwrap_or_else(|| unset.insert(found[1].to_owned()).clone())
    });
    unset.map_or(Ok(expanded.into_owned()), |name| Err(format!("the variable {name} is not set")))
}
