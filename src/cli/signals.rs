//! SIGINT, SIGTERM and SIGHUP. The first halts the run cleanly; a second ends the process at once.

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
    use futures_util::future::OptionFuture;
    use tokio::signal::unix::{SignalKind, signal};

    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hangup = (!ignores_hangup()).then(|| signal(SignalKind::hangup())).transpose()?;
    Ok(async move || {
        // A closing terminal hangs up twice, through the shell and the kernel, so a hangup is never the second.
        let mut hangup = hangup.take();
        tokio::select! {
            _ = interrupt.recv() => 2,
            _ = terminate.recv() => 15,
            Some(_) = OptionFuture::from(hangup.as_mut().map(|hangup| hangup.recv())) => 1,
        }
    })
}

/// True under `nohup`, whose choice a handler would undo.
#[cfg(unix)]
fn ignores_hangup() -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(windows)]
fn listen() -> io::Result<impl AsyncFnMut() -> u8 + Send> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move || {
        interrupt.recv().await;
        2
    })
}
