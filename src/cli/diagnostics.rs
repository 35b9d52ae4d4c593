//! `tracing` on stderr, for `-v` and `RUST_LOG`.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

pub fn start(verbosity: u8) {
    let filter = match (verbosity, std::env::var("RUST_LOG")) {
        (0, Ok(directives)) if !directives.is_empty() => directives.parse().unwrap_or_default(),
        (0, _) => return,
        (1, _) => Targets::new().with_target("almanac", Level::DEBUG),
        _ => Targets::new().with_default(Level::DEBUG).with_target("almanac", Level::TRACE),
    };
    let lines = tracing_subscriber::fmt().with_max_level(Level::TRACE).with_writer(std::io::stderr);
    // An error only means that the embedding program set its own.
    let _ = tracing::subscriber::set_global_default(lines.log_internal_errors(false).finish().with(filter));
}
