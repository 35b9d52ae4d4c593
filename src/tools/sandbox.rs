//! Holds a command's writes to given places, with Landlock. Reads and the network are not restricted.

use std::io;
use std::path::PathBuf;

/// What to tell the user who turns Bash on, if its writes cannot be confined here.
pub fn warning() -> Option<&'static str> {
    if !cfg!(target_os = "linux") {
        return Some("Bash is not sandboxed on this system: a command can write wherever you can");
    }
    confined(&[], || Ok(())).is_err().then_some(
        "this kernel has no Landlock, so Bash runs only with --permission-mode bypassPermissions, and is not sandboxed",
    )
}

/// Runs `spawn` on a thread that can write only under `writable`. Its children inherit that, and nothing else does.
pub fn confined<T: Send>(writable: &[PathBuf], spawn: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    let runtime = tokio::runtime::Handle::try_current();
    let restricted = || {
        let _inside = runtime.as_ref().map(tokio::runtime::Handle::enter);
        restrict_thread(writable)
            .map_err(|error| io::Error::other(format!("it cannot be sandboxed here ({error})")))?;
        spawn()
    };
    std::thread::scope(|scope| scope.spawn(restricted).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(target_os = "linux")]
fn restrict_thread(writable: &[PathBuf]) -> Result<(), landlock::RulesetError> {
    use landlock::{
        ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules,
    };

    // Later kernels add moving between folders, and truncation.
    let writes = AccessFs::from_write(ABI::V3);
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(ABI::V1))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(writes)?
        .create()?
        .add_rules(path_beneath_rules(writable, writes))?
        .add_rules(path_beneath_rules(["/dev/null", "/dev/zero", "/dev/full"], writes))?
        .restrict_self()
        .map(drop)
}

#[cfg(not(target_os = "linux"))]
fn restrict_thread(_: &[PathBuf]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
