//! Child processes, started without the user's credentials.

use std::ffi::{OsStr, OsString};
use std::process::{Command, Stdio};

/// Set for every child, so that a session-end hook fired beneath almanac does not start another capture.
pub const INSIDE_MARKER: &str = "ALMANAC_INTERNAL_SESSION";

const CREDENTIAL_WORDS: &[&str] = &[
    "KEY",
    "APIKEY",
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASS",
    "PASSPHRASE",
    "CREDENTIAL",
    "CREDENTIALS",
    "PAT",
];

/// Whether a variable of this name is taken to hold a credential.
pub fn names_a_credential(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    // Git reads `GIT_CONFIG_KEY_n` as the name of a setting, and fails when one is missing.
    !name.starts_with("GIT_CONFIG_KEY_")
        && (matches!(name.as_str(), "ANTHROPIC_CUSTOM_HEADERS" | "MYSQL_PWD")
            || name.ends_with("PASSWORD")
            || name.split(['_', '-', '.']).any(|word| CREDENTIAL_WORDS.contains(&word)))
}

/// The variables of this process that hold credentials.
pub fn credential_variables() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(name, _)| names_a_credential(&name.to_string_lossy()))
}

/// A command with no stdin and no credentials in its environment.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in credential_variables() {
        command.env_remove(name);
    }
    command.env(INSIDE_MARKER, "1").stdin(Stdio::null());
    command
}
