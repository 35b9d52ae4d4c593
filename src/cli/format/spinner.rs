//! The running cost, on stderr, on a terminal only.

use std::io::IsTerminal;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::session::{Event, Ledger, Record, System};

const BAR: &str = "{spinner} {elapsed} {bar:24} {pos}/{len} {wide_msg}";
const TICK: Duration = Duration::from_millis(120);

#[derive(Clone)]
pub struct Spinner {
    pub bar: Option<ProgressBar>,
    /// This invocation's bills alone.
    ledger: Arc<Mutex<Ledger>>,
}

impl Spinner {
    pub fn new(is_wanted: bool) -> Self {
        let bar = (is_wanted && std::io::stderr().is_terminal()).then(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}").expect("a valid template");
            ProgressBar::new_spinner().with_style(style)
        });
        Self { bar, ledger: Arc::default() }
    }

    pub(super) fn follow(&self, record: &Record) {
        let Some(bar) = &self.bar else { return };
        let mut ledger = self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        match &record.event {
            Event::System(System::Init(_)) => bar.enable_steady_tick(TICK),
            Event::System(System::Bill(bill)) => ledger.add(bill),
            Event::System(System::Progress { done, total }) => {
                if bar.length().is_none() {
                    bar.set_style(ProgressStyle::with_template(BAR).expect("a valid template"));
                    bar.set_length(*total as u64);
                }
                bar.set_position(*done as u64);
            }
            Event::Result(_) => return bar.finish_and_clear(),
            _ => return,
        }
        bar.set_message(format!("cost: {}, turns: {}", super::cost(ledger.cost()), ledger.turns));
    }

    /// Clears the spinner while `print` writes.
    pub(super) fn suspend(&self, print: impl FnOnce()) {
        match &self.bar {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    /// Takes the spinner off the screen for as long as `work` lasts, without holding up other output.
    pub fn hidden_during<T>(&self, work: impl FnOnce() -> T) -> T {
        let Some(bar) = &self.bar else { return work() };
        let style = bar.style();
        bar.set_style(ProgressStyle::with_template("").expect("a valid template"));
        bar.force_draw();
        bar.set_draw_target(ProgressDrawTarget::hidden());
        let done = work();
        bar.set_style(style);
        bar.set_draw_target(ProgressDrawTarget::stderr());
        done
    }
}
