//! A child process in a group of its own, with bounded output. The group dies when the [`Child`] is dropped.

use std::collections::VecDeque;
use std::io;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

/// How long to go on reading after the child has exited, while something that left its group holds the pipes.
const DRAIN: Duration = Duration::from_millis(100);
/// A stream is closed after this much, which ends a writer that would go on for ever.
const MAX_STREAM_BYTES: u64 = 1 << 30;

pub struct Child {
    process: tokio::process::Child,
    group: Group,
}

/// Kills a process group when dropped.
pub struct Group(pub Option<u32>);

pub struct Finished {
    /// `None` if it was killed at the time limit.
    pub status: Option<ExitStatus>,
    pub stdout: Captured,
    pub stderr: Captured,
}

/// The start and the end of a stream.
pub struct Captured {
    pub head: Vec<u8>,
    pub omitted: u64,
    pub tail: VecDeque<u8>,
    each: usize,
}

impl Child {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        detach(&mut command);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let process = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
        Ok(Self { group: Group(process.id()), process })
    }

    /// Feeds it `input`, if its stdin is a pipe, and waits until it exits, not until its pipes close.
    /// Keeps `keep` bytes from each end of each stream.
    pub async fn finish(self, input: &[u8], limit: Duration, keep: usize) -> io::Result<Finished> {
        let Self { mut process, group } = self;
        let (mut stdout, mut stderr) = (Captured::new(keep), Captured::new(keep));
        let (into, out, err) = (process.stdin.take(), process.stdout.take(), process.stderr.take());
        let feed = async {
            if let Some(mut pipe) = into {
                // A child is free not to read its input.
                pipe.write_all(input).await.ok();
            }
        };
        let status = {
            let pipes = futures_util::future::join3(feed, stdout.fill(out), stderr.fill(err));
            let mut pipes = std::pin::pin!(futures_util::future::maybe_done(pipes));
            let mut exit = std::pin::pin!(tokio::time::timeout(limit, process.wait()));
            let status = tokio::select! {
                status = &mut exit => status,
                () = &mut pipes => exit.await,
            };
            drop(group);
            tokio::time::timeout(DRAIN, pipes).await.ok();
            status.ok().transpose()?
        };
        Ok(Finished { status, stdout, stderr })
    }
}

/// Gives the command a session of its own: a process group to kill, and no terminal to prompt on.
pub fn detach(command: &mut Command) -> &mut Command {
    // SAFETY: `setsid` is one system call, which neither allocates nor takes a lock.
    #[cfg(unix)]
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, || Ok(rustix::process::setsid().map(drop)?));
    }
    command
}

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(leader) = self.0.and_then(|id| rustix::process::Pid::from_raw(id as i32)) {
            // Fails only when the group is already gone.
            rustix::process::kill_process_group(leader, rustix::process::Signal::KILL).ok();
        }
    }
}

impl Captured {
    fn new(each: usize) -> Self {
        Self { head: Vec::new(), omitted: 0, tail: VecDeque::new(), each }
    }

    async fn fill(&mut self, pipe: Option<impl AsyncRead + Unpin>) {
        let Some(mut pipe) = pipe else { return };
        let mut buffer = vec![0; 64 * 1024];
        while !self.overflowed()
            && let Ok(length @ 1..) = pipe.read(&mut buffer).await
        {
            let (first, rest) = buffer[..length].split_at(length.min(self.each - self.head.len()));
            self.head.extend(first);
            self.tail.extend(rest);
            let excess = self.tail.len().saturating_sub(self.each);
            self.tail.drain(..excess);
            self.omitted += excess as u64;
        }
    }

    pub fn overflowed(&self) -> bool {
        self.omitted >= MAX_STREAM_BYTES
    }

    /// All that was kept, with nothing to show where the gap is.
    pub fn text(&self) -> String {
        let (first, second) = self.tail.as_slices();
        String::from_utf8_lossy(&[&self.head, first, second].concat()).into_owned()
    }
}
