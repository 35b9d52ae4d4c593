//! `capture`: a writer and its reviewer fold new material into the wiki.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::keeper::{self, INDEX_BYTES};
use super::launch::{Defaults, Job, Launch, LaunchError};
use crate::api::text_block;
use crate::session::Receipt;
use crate::wiki::Wiki;
use crate::workspace::{Workspace, text};

const PROMPT: &str = include_str!("../../prompts/writer.md");

#[derive(Clone, Default, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[group(skip)]
pub struct Capture {
    #[arg(skip)]
    pub transcript: Option<PathBuf>,
}

impl Job for Capture {
    const NAME: &'static str = "capture";
    const DEFAULTS: Defaults = Defaults { turns: 150, ..Defaults::WIKI };

    fn harmless(self, _: &Workspace) -> Self {
        Self { transcript: None }
    }

    async fn run(self, mut launch: Launch) -> Result<Receipt, LaunchError> {
        launch.client()?;
        let wiki = Wiki::open(&launch.workspace);
        let task = match (&self.transcript, launch.has_task()) {
            (_, true) => None,
            (None, false) => return Ok(keeper::nothing_to_do(launch, "nothing new to capture".to_owned())),
            (Some(path), false) => {
                let notes = std::fs::read(path).map_err(LaunchError::failed)?;
                Some(format!("<material>\n{}\n</material>\n\n{}", text::decode(&notes), wiki.index(&[], INDEX_BYTES)))
            }
        };
        let (agent, follow_up) = (keeper::reviewed_writer(&launch, &wiki, PROMPT)?, launch.words.take());
        let run = launch.open(agent)?;
        let outcome = async {
            if let Some(task) = task {
                run.begin(vec![text_block(task)], [])?;
            }
            keeper::converse(&run, follow_up).await
        };
        Ok(keeper::finish(&run, outcome.await))
    }
}
