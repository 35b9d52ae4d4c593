//! Asks the person at the terminal about a call that no rule decides.

use std::io::{BufRead, BufReader, IsTerminal};
use std::sync::Arc;

use serde_json::Value;

use super::format::Spinner;
use super::print;
use crate::tools::{Asker, Question};

/// The keyboard itself, since stdin is never read unasked.
const KEYBOARD: &str = if cfg!(windows) { "CONIN$" } else { "/dev/tty" };

/// `None` when nobody is there to ask.
pub fn at_terminal(spinner: Spinner) -> Option<Asker> {
    if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
        return None;
    }
    let one_at_a_time = Arc::new(tokio::sync::Mutex::new(()));
    Some(Arc::new(move |question| {
        let (spinner, one_at_a_time) = (spinner.clone(), one_at_a_time.clone());
        Box::pin(async move {
            let _turn = one_at_a_time.lock().await;
            match tokio::task::spawn_blocking(move || spinner.hidden_during(|| ask(&question))).await {
                Ok(Ok(true)) => Ok(()),
                _ => Err("the user did not allow it".to_owned()),
            }
        })
    }))
}

fn ask(question: &Question) -> std::io::Result<bool> {
    let mut keyboard = BufReader::new(std::fs::File::open(KEYBOARD)?);
    let field = |(name, value): (&String, &Value)| {
        let shown = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        format!("\n  {}: {}", print::one_line(name), shown.trim_end().replace('\n', "\n  | "))
    };
    let fields: String = question.input.as_object().into_iter().flatten().map(field).collect();
    print::err(&format!("{} needs permission ({}){fields}\nAllow it? [y/N]", question.tool, question.reason));
    let mut answer = String::new();
    keyboard.read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
