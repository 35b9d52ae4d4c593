//! What a program adds to a run: tools in its own process, and answers to questions of permission.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::tools::Toolbox;

type Function = Arc<dyn Fn(Value) -> BoxFuture<'static, Result<String, String>> + Send + Sync>;

/// A tool that runs in this process. Its output is capped and redacted like any other.
#[derive(Clone)]
pub struct Tool {
    name: String,
    description: String,
    input_schema: Value,
    is_read_only: bool,
    function: Function,
}

impl Tool {
    /// `name` is up to 64 letters, digits, `_` and `-`. `function` gets the model's input, a JSON object;
    /// an `Err` goes back to the model as a tool error, and the run goes on.
    pub fn new<F: Future<Output = Result<String, String>> + Send + 'static>(
        name: impl Into<String>,
        description: impl Into<String>,
        input_schema: Value,
        function: impl Fn(Value) -> F + Send + Sync + 'static,
    ) -> Self {
        let function: Function = Arc::new(move |input| function(input).boxed());
        Self { name: name.into(), description: description.into(), input_schema, is_read_only: false, function }
    }

    /// Declares that it changes nothing, so it needs no permission and may run beside other reads.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    pub(super) fn add_to(self, toolbox: &mut Toolbox) -> Result<(), String> {
        let Self { name, description, input_schema, is_read_only, function } = self;
        if !(1..=64).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-') {
            return Err(format!("the tool name `{name}` must be up to 64 letters, digits, `_` and `-`"));
        }
        toolbox.add_function(name, description, input_schema, is_read_only, move |input| function(input));
        Ok(())
    }
}

/// A call that no hook, rule or mode has decided.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PermissionRequest {
    /// The tool's name.
    pub tool: String,
    /// The input that it would run with.
    pub input: Value,
    /// Why it was not allowed outright.
    pub reason: String,
}

/// The answer to a [`PermissionRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permission {
    /// Run the call.
    Allow,
    /// Refuse it, and tell the model this reason.
    Deny(String),
}
