//! Other wikis on this machine, as codealmanac lists them in `~/.almanac/registry.json`.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{find_root, slugify};
use crate::workspace::text;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {reason}", path.display())]
pub struct RegistryError {
    path: PathBuf,
    reason: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Registered {
    pub name: String,
    #[serde(default)]
    pub description: Option<String>,
    pub path: PathBuf,
    #[serde(default)]
    pub registered_at: Option<String>,
}

impl Registered {
    pub fn is_named(&self, name: &str) -> bool {
        slugify(&self.name) == slugify(name)
    }

    /// Whether a wiki is still there.
    pub fn is_reachable(&self) -> bool {
        find_root(&self.path).as_deref() == Some(Path::new(&self.path))
    }
}

/// Every registered wiki; none if there is no registry.
pub fn registered() -> Result<Vec<Registered>, RegistryError> {
    let Some(path) = std::env::home_dir().map(|home| home.join(".almanac/registry.json")) else { return Ok(vec![]) };
    let parsed = match std::fs::read(&path) {
        Ok(bytes) if bytes.trim_ascii().is_empty() => Ok(Vec::new()),
        Ok(bytes) => text::parse_json(&text::decode(&bytes)).map_err(|error| error.to_string()),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error.to_string()),
    };
    parsed.map_err(|reason| RegistryError { path, reason })
}
