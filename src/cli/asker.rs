//! Asks the person at the terminal about a call that no rule decides.

use std::io::{BufRead, BufReader, ErrorKind, IsTerminal};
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
                Ok(Ok(false)) => Err("the user did not allow it".to_owned()),
                _ => Err("no answer could be had from the terminal".to_owned()),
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
    // Reading from the background, as under `timeout`, would stop the process and its limits with it.
    #[cfg(unix)]
    if rustix::termios::tcgetpgrp(keyboard.get_ref())? != rustix::process::getpgrp() {
        return Err(ErrorKind::WouldBlock.into());
    }
    #[cfg(unix)]
    discard_typed_lines(KEYBOARD.as_ref())?;
    print::err(&format!("{} needs permission ({}){fields}\nAllow it? [y/N]", question.tool, question.reason));
    let mut answer = String::new();
    if keyboard.read_line(&mut answer)? == 0 {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// A line typed before the question was shown is no answer to it.
#[cfg(unix)]
fn discard_typed_lines(keyboard: &std::path::Path) -> std::io::Result<()> {
    use rustix::fs::{Mode, OFlags};

    let mut typed = std::fs::File::from(rustix::fs::open(
        keyboard,
        OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    )?);
    // It ends in an error once nothing more is waiting.
    let _ = std::io::Read::read_to_end(&mut typed, &mut Vec::new());
    Ok(())
}

#[cfg(all(test, unix))]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_yes_typed_ahead_is_not_the_answer() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("keyboard");
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        let mut keyboard = std::fs::OpenOptions::new().read(true).write(true).open(&path).unwrap();
        keyboard.write_all(b"y\ny\n").unwrap();
        discard_typed_lines(&path).unwrap();
        keyboard.write_all(b"n\n").unwrap();
        assert_eq!(BufReader::new(keyboard).lines().next().unwrap().unwrap(), "n");
    }
}
