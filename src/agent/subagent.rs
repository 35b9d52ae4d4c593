//! The Agent tool: the same loop on a fresh conversation, billed to the same ledger.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::turn::{Thread, partial_report};
use super::{Agent, Runtime, Subagent};
use crate::api::text_block;
use crate::policy::Access;
use crate::session::{Origin, System};
use crate::tools::{Context, Output, Tool, ToolError};

pub struct AgentTool {
    pub runtime: Arc<Runtime>,
    /// Never empty. The first answers a call that names none.
    pub subagents: Vec<Subagent>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// 3 to 5 words
    #[serde(default, rename = "description")]
    _description: String,
    /// The whole task, and what to report
    prompt: String,
    subagent_type: Option<String>,
    #[schemars(skip)]
    model: Option<String>,
}

impl AgentTool {
    fn chosen(&self, input: &Input) -> Result<&Subagent, ToolError> {
        let named =
            |subagent: &&Subagent| input.subagent_type.as_ref().is_none_or(|name| *name == subagent.agent.label);
        self.subagents.iter().find(named).ok_or_else(|| {
            let names: Vec<&str> = self.subagents.iter().map(|subagent| subagent.agent.label.as_str()).collect();
            ToolError::new(format!("There is no such subagent. Set subagent_type to one of: {}.", names.join(", ")))
        })
    }
}

impl Tool for AgentTool {
    const NAME: &'static str = "Agent";
    type Input = Input;

    fn description(&self) -> String {
        let types =
            self.subagents.iter().map(|subagent| format!("\n- {}: {}", subagent.agent.label, subagent.description));
        format!(
            "Gives a task to a subagent and returns its report. It sees only your prompt, none of this conversation. \
             Calls in one reply run at once, after any write that comes before them. subagent_type:{}",
            types.collect::<String>()
        )
    }

    fn access(&self, input: &Input, _: &Context) -> Result<Access, ToolError> {
        Ok(Access::Agent(self.chosen(input)?.agent.label.clone()))
    }

    async fn call(&self, input: Input, cx: &Context) -> Result<Output, ToolError> {
        let Subagent { agent, max_turns, briefing, .. } = self.chosen(&input)?;
        if input.prompt.trim().is_empty() {
            return Err(ToolError::new("The prompt is empty. Give the subagent its whole task."));
        }
        // The parent may pick another model, but not one that the dollar cap cannot see.
        let picked = input.model.map(|name| self.runtime.services.models.get(&name)).filter(|model| model.is_priced());
        let agent = &Agent { model: picked.unwrap_or_else(|| agent.model.clone()), ..agent.clone() };
        let changed = self.runtime.session().state.changed_files();
        let briefing = briefing.as_ref().map(|brief| cx.redactor.redact(&brief(&changed)).into_owned());
        let task = System::Prompt {
            origin: Origin::Task,
            content: briefing
                .into_iter()
                .filter(|text| !text.is_empty())
                .chain([input.prompt])
                .map(text_block)
                .collect(),
            parent_tool_use_id: Some(cx.call_id.clone()),
            agent: Some(agent.label.clone()),
        };
        let definitions = &agent.definitions();
        let thread =
            Thread { runtime: &self.runtime, agent, definitions, parent: Some(&cx.call_id), max_turns: *max_turns };
        let outcome = async {
            self.runtime.record([task.into()])?;
            thread.converse().await
        };
        let cause = match outcome.await.map(|report| report.result.filter(|text| !text.trim().is_empty())) {
            Ok(Some(report)) => return Ok(Output::text(report)),
            Ok(None) => "it ended without a report".to_owned(),
            Err(stop) => stop.to_string(),
        };
        Err(ToolError::new(format!("The subagent failed: {cause}.{}", partial_report(&self.runtime, &cx.call_id))))
    }
}
