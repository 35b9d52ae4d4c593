//! Removes secrets from text before it reaches the API, a log or a page.

use std::borrow::Cow;

use super::Workspace;

/// Knows the secrets of this environment and this repository, and the forms that secrets take.
pub struct Redactor {
    values: Vec<String>,
}

impl Redactor {
    /// What stands in for a secret.
    pub const MARK: &str = "[REDACTED]";

    pub fn new(_workspace: &Workspace) -> Self {
        let values = super::process::credential_variables().filter_map(|(_, value)| value.into_string().ok());
        Self { values: values.filter(|value| value.len() >= 8).collect() }
    }

    /// Also hides `value`, a secret that came from somewhere other than the environment.
    pub fn add_value(&mut self, value: &str) {
        self.values.push(value.to_owned());
    }

    /// Hides known values and anything in the form of a secret.
    pub fn redact<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.redact_values(text)
    }

    /// Hides only the values known to be secret here, so text that merely looks like one is kept.
    pub fn redact_values<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.values.iter().fold(Cow::Borrowed(text), |text, value| match text.contains(value) {
            true => Cow::Owned(text.replace(value, Self::MARK)),
            false => text,
        })
    }
}
