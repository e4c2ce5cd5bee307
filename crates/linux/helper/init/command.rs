//! The steps that apply to the command alone, between its fork and its exec.

use crate::control::{self, CONTROL, follow};
use crate::rt::{Errno, Result};
use crate::sys::{self, EACCES, EINVAL, ENOENT, ENOEXEC, ENOTDIR, Pointers, strings};
use crate::wire::{Confine, Rest, failed, report};
use crate::{Prepared, process, terminal};

/// Confines this process and executes the program, or reports why not and exits.
pub fn become_command(recipe: &Rest<'static>, prepared: &Prepared) {
    let (mut environment, mut ruleset): (&[u8], _) = (&[], prepared.ruleset.as_ref());
    follow(recipe.confine, |_, step| match step {
        Confine::EnterRuleset => ruleset.take().ok_or(EINVAL)?.enforce(),
        Confine::LeadJob => terminal::lead_job(),
        Confine::Limit { resource, most } => process::lower_limit(resource as usize, most),
        Confine::JoinCgroups => join_cgroups(),
        Confine::MakeCache { path } => sys::make_private_directory(path).or(Ok(())),
        Confine::Filter { program } => match &prepared.broker {
            Some(broker) => broker.install_filter(program),
            None => sys::install_filter(program),
        },
        Confine::Directory { path } => sys::change_directory(path),
        Confine::Environment { variables } => {
            environment = variables;
            Ok(())
        }
    });
    // A recipe that built a ruleset and never entered it would run the command unconfined.
    if ruleset.is_some() {
        control::fail(failed::FORK, EINVAL);
    }
    // The init is suspended until we have executed, so no call of ours may wait for its broker.
    let may_read = !prepared.broker.as_ref().is_some_and(|broker| broker.opens_all());
    let Err(error) = execute(recipe.candidates, recipe.args, environment, may_read);
    control::fail(failed::EXECUTE, error)
}

/// Waits while the library, which can reach the cgroups from outside the view, moves us there.
fn join_cgroups() -> Result<()> {
    control::send([report::JOINING, 0, 0, 0, 0]);
    sys::read_exactly(CONTROL, &mut [0])?;
    sys::write(CONTROL, &[0])?;
    sys::read_exactly(CONTROL, &mut [0])
}

/// Behaves as `execvp` does, and returns only an error.
fn execute(
    candidates: &'static [u8],
    args: &'static [u8],
    environment: &'static [u8],
    may_read: bool,
) -> Result<core::convert::Infallible> {
    process::die_with_parent()?;
    let (argv, envp) = (Pointers::new(strings(args))?, Pointers::new(strings(environment))?);
    // glibc's `posix_spawn` leaves its own two signals ignored, whatever it is asked.
    sys::reset_signals(32..=33);
    sys::set_blocked_signals(0)?;
    let mut failure: Errno = ENOENT;
    for path in strings(candidates) {
        match sys::execute(path, &argv, &envp) {
            ENOENT | ENOTDIR => {}
            // Only a file that is there counts; an unsearchable directory on PATH does not.
            EACCES if candidates.len() > path.count_bytes() + 1 && !sys::exists(path) => {}
            EACCES => failure = EACCES,
            ENOEXEC if !may_read || is_text(path) => {
                let script = [c"/bin/sh", c"--", path].into_iter().chain(strings(args).skip(1));
                sys::execute(c"/bin/sh", &Pointers::new(script)?, &envp);
                return Err(ENOEXEC);
            }
            error => return Err(error),
        }
    }
    Err(failure)
}

/// Tells a script with no `#!` line from a binary for another machine.
fn is_text(path: &core::ffi::CStr) -> bool {
    let mut start = [0; 80];
    let count = sys::open(path, 0).and_then(|file| sys::read(file.raw(), &mut start));
    count.is_ok_and(|count| !start[..count].contains(&0))
}
