//! The commands that use a model. Each is data given to the one loop: prompt, tools, scope, limits and a closing check.

pub mod ask;
pub mod audit;
pub mod bootstrap;
pub mod capture;
mod document;
pub mod extract;
mod keeper;
pub mod launch;
pub mod refresh;
pub mod run;
pub mod wiki_server;
mod wiki_tools;

use launch::{Invocation, Job, LaunchError, Located};

use crate::session::Receipt;

/// Runs `job`, or goes on with the session that the invocation selects, as the job that began it.
pub async fn execute<J: Job>(invocation: Invocation, job: J) -> Result<Receipt, LaunchError> {
    let located = invocation.locate(Some(J::NAME))?;
    match located.began_as() {
        Some(name) if name != J::NAME => go_on(located).await,
        _ => located.start(job).await,
    }
}

/// Goes on with the session that the invocation selects, whatever its job.
pub async fn resume(invocation: Invocation) -> Result<Receipt, LaunchError> {
    go_on(invocation.locate(None)?).await
}

async fn go_on(located: Located) -> Result<Receipt, LaunchError> {
    match located.began_as() {
        Some(ask::Ask::NAME) => located.start(ask::Ask::default()).await,
        Some(audit::Audit::NAME) => located.start(audit::Audit::default()).await,
        Some(extract::Extract::NAME) => located.start(extract::Extract::default()).await,
        Some(bootstrap::Bootstrap::NAME) => located.start(bootstrap::Bootstrap::default()).await,
        Some(capture::Capture::NAME) => located.start(capture::Capture::default()).await,
        Some(refresh::Refresh::NAME) => located.start(refresh::Refresh::default()).await,
        Some(run::Task::NAME) => located.start(run::Task::default()).await,
        Some(other) => Err(LaunchError::Failed(format!("this almanac has no `{other}` command to resume; upgrade it"))),
        None => Err(LaunchError::failed("this session ended before anything was logged; give its command again")),
    }
}
