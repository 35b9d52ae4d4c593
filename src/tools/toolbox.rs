//! The tools of one agent, by name, with their input types erased.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::{Context, Output, Tool, ToolError, bash, edit, git, glob, grep, read, schema, write};
use crate::policy::Access;

/// In the order of adding, which the prompt cache depends on.
#[derive(Clone, Default)]
pub struct Toolbox {
    entries: Vec<Arc<Entry>>,
}

pub(super) struct Entry {
    pub name: String,
    pub description: String,
    pub schema: Value,
    pub handler: Box<dyn Handler>,
}

pub(super) trait Handler: Send + Sync {
    fn access(&self, input: &Value, cx: &Context) -> Result<Access, ToolError>;
    fn call<'a>(&'a self, input: &'a Value, cx: &'a Context) -> BoxFuture<'a, Result<Output, ToolError>>;
}

#[derive(Debug, thiserror::Error)]
#[error("there is no tool named {0}; the built-in tools are {names}", names = Toolbox::BUILTIN.join(", "))]
pub struct UnknownTool(String);

impl Toolbox {
    pub const BUILTIN: &[&str] = &["Read", "Glob", "Grep", "Git", "Edit", "Write", "Bash"];

    /// Replaces any tool of the same name.
    pub fn add<T: Tool>(&mut self, tool: T) {
        let (description, schema) = (tool.description(), schema::of::<T::Input>());
        self.insert(Entry { name: T::NAME.to_owned(), description, schema, handler: Box::new(Typed(tool)) });
    }

    /// Adds one of [`Self::BUILTIN`], named in any case.
    pub fn add_builtin(&mut self, name: &str) -> Result<(), UnknownTool> {
        match name.trim().to_ascii_lowercase().as_str() {
            "read" => self.add(read::Read),
            "glob" => self.add(glob::Glob),
            "grep" => self.add(grep::Grep),
            "git" => self.add(git::Git),
            "edit" => self.add(edit::Edit),
            "write" => self.add(write::Write),
            "bash" => self.add(bash::Bash::default()),
            _ => return Err(UnknownTool(name.to_owned())),
        }
        Ok(())
    }

    /// Adds an in-process tool. One that is `read_only` needs no permission, and runs beside other reads.
    pub fn add_function<F>(
        &mut self,
        name: impl Into<String>,
        description: impl Into<String>,
        schema: Value,
        read_only: bool,
        function: impl Fn(Value) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<String, String>> + Send + 'static,
    {
        let access = if read_only { Access::Nothing } else { Access::External { read_only } };
        let run = move |input| function(input).map(|outcome| outcome.map(Output::text).map_err(ToolError::new)).boxed();
        let handler = Box::new(Function { access, run });
        self.insert(Entry { name: name.into(), description: description.into(), schema, handler });
    }

    /// Adds every tool of `other`.
    pub fn extend(&mut self, other: &Self) {
        self.retain(|name| other.get(name).is_none());
        self.entries.extend(other.entries.iter().cloned());
    }

    /// Keeps the tools whose names pass.
    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.entries.retain(|entry| keep(&entry.name));
    }

    pub fn names(&self) -> Vec<&str> {
        self.entries.iter().map(|entry| entry.name.as_str()).collect()
    }

    /// The `tools` of a request.
    pub fn definitions(&self) -> Vec<Value> {
        let define = |entry: &Arc<Entry>| json!({"name": entry.name, "description": entry.description, "input_schema": entry.schema});
        self.entries.iter().map(define).collect()
    }

    pub(super) fn insert(&mut self, entry: Entry) {
        self.retain(|name| name != entry.name);
        self.entries.push(Arc::new(entry));
    }

    pub(super) fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name == name).map(Arc::as_ref)
    }
}

struct Typed<T>(T);

impl<T: Tool> Typed<T> {
    fn parse(input: &Value) -> Result<T::Input, ToolError> {
        serde::Deserialize::deserialize(input)
            .map_err(|error| ToolError::new(format!("Invalid input for {}: {error}. Check its schema.", T::NAME)))
    }
}

impl<T: Tool> Handler for Typed<T> {
    fn access(&self, input: &Value, cx: &Context) -> Result<Access, ToolError> {
        self.0.access(&Self::parse(input)?, cx)
    }

    fn call<'a>(&'a self, input: &'a Value, cx: &'a Context) -> BoxFuture<'a, Result<Output, ToolError>> {
        Box::pin(async move { self.0.call(Self::parse(input)?, cx).await })
    }
}

/// A tool that takes JSON, and whose every call has the same access.
pub(super) struct Function<F> {
    pub access: Access,
    pub run: F,
}

impl<F> Handler for Function<F>
where
    F: Fn(Value) -> BoxFuture<'static, Result<Output, ToolError>> + Send + Sync,
{
    fn access(&self, _: &Value, _: &Context) -> Result<Access, ToolError> {
        Ok(self.access.clone())
    }

    fn call<'a>(&'a self, input: &'a Value, _: &'a Context) -> BoxFuture<'a, Result<Output, ToolError>> {
        Box::pin(async move { (self.run)(input.clone()).await })
    }
}
