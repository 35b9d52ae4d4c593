//! The user's own folders, which no repository can write to.

use std::path::PathBuf;

/// Where the user's `config.toml` lives.
pub fn config_dir() -> Option<PathBuf> {
    almanac_dir("XDG_CONFIG_HOME", ".config")
}

/// Where almanac keeps what it remembers for this user on this machine.
pub fn state_dir() -> Option<PathBuf> {
    almanac_dir("XDG_STATE_HOME", ".local/state")
}

fn almanac_dir(variable: &str, under_home: &str) -> Option<PathBuf> {
    let chosen = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(std::env::home_dir()?.join(under_home)))?.join("almanac"))
}
