//! An agent as data: what the loop is given to run.

use std::sync::{Arc, Weak};

use serde_json::Value;

use super::subagent::AgentTool;
use super::{Run, Schema};
use crate::api::{Definitions, Effort, Model};
use crate::policy::Policy;
use crate::session::Stop;
use crate::tools::{Context, SaveFile, Toolbox};

/// Opens a subagent's task with what it would otherwise pay a turn to read.
pub type Briefing = Arc<dyn Fn(&Context) -> Result<String, Stop> + Send + Sync>;

/// Sees a subagent's report before its parent does.
pub type OnReport = Arc<dyn Fn(&Context, &str) -> Result<(), Stop> + Send + Sync>;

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
    /// Stores what Write and Edit produce, in place of a plain write.
    pub save_file: Option<SaveFile>,
    /// Whether a reply that was a wrap-up leaves the work open, to be finished when there is room again.
    pub must_finish: bool,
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
    pub on_report: Option<OnReport>,
    pub agent: Agent,
}

impl Agent {
    /// Its tools, with the Agent tool if it has subagents.
    pub(super) fn toolbox(&self, run: Weak<Run>) -> Toolbox {
        let mut tools = self.tools.clone();
        if !self.subagents.is_empty() {
            tools.add(AgentTool { run, subagents: self.subagents.clone() });
        }
        tools
    }

    /// The `tools` of its requests.
    pub fn definitions(&self) -> Definitions {
        let mut tools = self.toolbox(Weak::new()).definitions();
        tools.extend_from_slice(&self.server_tools);
        tools.into()
    }
}
