//! A follow-up is only answered. An unfinished capture waits meanwhile, since an answer does not show that it was done.

use serde::{Deserialize, Serialize};

use crate::agent::Run;
use crate::api::text_block;
use crate::jobs::keeper;
use crate::session::{Event, Level, Origin, Report, State, Stop};

const GO_ON: &str = "Now finish capturing the material in the first message.";

#[derive(Serialize, Deserialize)]
struct Aside {
    set_aside: bool,
}

pub fn is_set_aside(state: &State) -> bool {
    state.notes::<Aside>().last().is_some_and(|note| note.set_aside)
}

pub async fn answer(run: &Run, words: String, is_pending: bool) -> Result<Report, Stop> {
    if is_pending {
        let id = run.runtime.session().id.clone();
        let warning = format!("the capture is still unfinished; `almanac --resume {id}` finishes it");
        run.runtime.record([Event::note(Aside { set_aside: true }), Event::notice(Level::Warning, warning)])?;
    }
    keeper::converse(run, Some(words)).await
}

/// Whether the capture was set aside. If so, the writer is sent back to its part, unless that `is_captured`.
pub fn take_up(run: &Run, is_captured: bool) -> Result<bool, Stop> {
    if !is_set_aside(&run.runtime.session().state) {
        return Ok(false);
    }
    let go_on = (!is_captured).then(|| Event::prompt(Origin::Check, vec![text_block(GO_ON)], None));
    run.runtime.record(go_on.into_iter().chain([Event::note(Aside { set_aside: false })]))?;
    Ok(true)
}
