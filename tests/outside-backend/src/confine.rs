//! Starting a command inside a ruleset and a filter, with no capabilities.

use std::io;
use std::process::{Child, Command};

use caps::CapSet;
use landlock::{RulesetCreated, RulesetStatus};
use seccompiler::BpfProgram;

/// All three bind only the thread that asks, and what that thread starts. So a thread is made to
/// confine itself, and no code has to run between fork and exec.
pub(crate) async fn spawn(
    mut command: Command,
    ruleset: RulesetCreated,
    filter: BpfProgram,
) -> io::Result<Child> {
    let confined = move || {
        // This also sets `no_new_privs`, so executing a program gives no capability back.
        let status = ruleset.restrict_self().map_err(io::Error::other)?;
        if status.ruleset != RulesetStatus::FullyEnforced {
            return Err(io::Error::other("the kernel enforces only a part of the ruleset"));
        }
        for set in [CapSet::Ambient, CapSet::Inheritable, CapSet::Effective, CapSet::Permitted] {
            caps::clear(None, set).map_err(io::Error::other)?;
        }
        seccompiler::apply_filter(&filter).map_err(io::Error::other)?;
        command.spawn()
    };
    // Not a thread of Tokio's pool, which would stay confined for its next job.
    let thread = std::thread::Builder::new().spawn(confined)?;
    let joined = tokio::task::spawn_blocking(|| thread.join()).await?;
    joined.map_err(|_| io::Error::other("the confining thread panicked"))?
}
