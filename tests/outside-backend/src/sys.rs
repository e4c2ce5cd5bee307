//! Entering a ruleset between fork and exec.
#![allow(unsafe_code, reason = "this is the crate's `sys` layer")]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use landlock::{RulesetCreated, RulesetStatus};

/// Makes `command` start inside `ruleset`, or not at all.
pub(crate) fn confine(command: &mut Command, ruleset: RulesetCreated) {
    let mut ruleset = Some(ruleset);
    let enter = move || match ruleset.take().map(RulesetCreated::restrict_self) {
        Some(Ok(status)) if status.ruleset == RulesetStatus::FullyEnforced => Ok(()),
        _ => Err(io::Error::from(rustix::io::Errno::NOTSUP)),
    };
    // SAFETY: the closure only makes system calls. It takes no lock and allocates nothing.
    unsafe { command.pre_exec(enter) };
}
