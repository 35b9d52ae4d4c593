//! The one loop, with its subagents, compaction and limits. It knows nothing of the wiki.

mod budget;
mod compact;
mod judge;
mod profile;
mod request;
mod run;
mod runtime;
mod schema;
mod step;
mod subagent;
mod turn;

pub use profile::{Agent, Subagent};
pub use run::{Opening, Run};
pub use runtime::{Halt, Limits, Runtime, Services};
pub use schema::Schema;
pub use step::GO_ON;
