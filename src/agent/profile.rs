//! An agent as data: what the loop is given to run.

use std::sync::Arc;

use serde_json::Value;

use super::Schema;
use crate::api::{Effort, Model};
use crate::policy::Policy;
use crate::tools::Toolbox;

/// Given the files that the session changed, names what is wrong with them.
pub type Check = Arc<dyn Fn(&[String]) -> Vec<String> + Send + Sync>;

/// Given the files that the session changed, says what a subagent would otherwise pay a turn to read.
pub type Briefing = Arc<dyn Fn(&[String]) -> String + Send + Sync>;

#[derive(Clone)]
pub struct Agent {
    /// What its progress lines start with, and a subagent's name.
    pub label: String,
    pub model: Model,
    pub effort: Option<Effort>,
    pub system: String,
    pub tools: Toolbox,
    /// Definitions of tools that the API runs itself.
    pub server_tools: Vec<Value>,
    pub policy: Arc<Policy>,
    /// Having any gives the agent an Agent tool. Their own are ignored: there is one level.
    pub subagents: Vec<Subagent>,
    /// The shape that the answer must have.
    pub schema: Option<Arc<Schema>>,
    /// Run when the agent stops; what it finds is handed back.
    pub check: Option<Check>,
    /// Whether text in the form of a secret is also taken out of what the model writes.
    /// Values known to be secret always are.
    pub redacts_replies: bool,
    /// Whether its requests set cache breakpoints.
    pub caches: bool,
}

#[derive(Clone)]
pub struct Subagent {
    /// Tells the parent when to use it.
    pub description: String,
    pub max_turns: u32,
    pub briefing: Option<Briefing>,
    pub agent: Agent,
}

impl Agent {
    pub(super) fn definitions(&self) -> Vec<Value> {
        self.tools.definitions().into_iter().chain(self.server_tools.iter().cloned()).collect()
    }
}
