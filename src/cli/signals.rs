//! SIGINT and SIGTERM. The first halts the run cleanly; a second ends the process at once.

use std::io;

use crate::agent::Halt;
use crate::session::Stop;

/// Listens on a thread of its own, so that a second signal is heard whatever the run is stuck in.
pub fn halt_on_signal(halt: Halt) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let mut next = runtime.block_on(async { listen() })?;
    std::thread::Builder::new().spawn(move || {
        halt.trigger(Stop::Signal(runtime.block_on(next())));
        std::process::exit(128 + i32::from(runtime.block_on(next())))
    })?;
    Ok(())
}

#[cfg(unix)]
fn listen() -> io::Result<impl AsyncFnMut() -> u8 + Send> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move || {
        tokio::select! {
            _ = interrupt.recv() => 2,
            _ = terminate.recv() => 15,
        }
    })
}

#[cfg(windows)]
fn listen() -> io::Result<impl AsyncFnMut() -> u8 + Send> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move || {
        interrupt.recv().await;
        2
    })
}
