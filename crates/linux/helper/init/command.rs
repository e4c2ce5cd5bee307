//! The steps that apply to the command alone, between its fork and its exec.

use crate::recipe::{self, Recipe, strings};
use crate::rt::{Errno, Result};
use crate::sys::{self, EACCES, EINVAL, ENOENT, ENOEXEC, ENOTDIR, Pointers};
use crate::wire::{CONTROL_FD, op, report};
use crate::{State, process};

/// Confines this process and executes the program, or reports why not and exits.
pub fn become_command(recipe: Recipe, state: &State) {
    let mut environment: &[u8] = &[];
    recipe.follow(|record| match record.op {
        op::RULESET => state.ruleset.as_ref().ok_or(EINVAL)?.enforce(),
        op::FILTER => match &state.broker {
            Some(broker) => broker.install_filter(record.a),
            None => sys::install_filter(record.a),
        },
        op::TERMINAL => crate::terminal::lead_job(),
        op::LIMIT => process::lower_limit(record.x as usize, record.y),
        op::JOIN => join(),
        op::MAKE_CACHE => sys::make_private_directory(record.a()).or(Ok(())),
        op::DIRECTORY => sys::change_directory(record.a()),
        op::ENVIRONMENT => {
            environment = record.a;
            Ok(())
        }
        op::EXECUTE => {
            // The init is suspended until we have executed, so no call of ours may wait for it.
            let may_read = !state.broker.as_ref().is_some_and(|broker| broker.opens_all());
            execute(record.a, record.b, environment, may_read)
        }
        _ => Ok(()),
    });
    recipe::fail(u64::MAX, EINVAL)
}

/// Waits while the library, which can reach the cgroups from outside the view, moves us there.
fn join() -> Result<()> {
    recipe::send([report::JOINING, 0, 0, 0, 0]);
    recipe::read_exactly(&mut [0])?;
    sys::write(CONTROL_FD, &[0])?;
    recipe::read_exactly(&mut [0])
}

/// Behaves as `execvp` does, and returns only an error.
fn execute(
    candidates: &'static [u8],
    args: &'static [u8],
    environment: &'static [u8],
    may_read: bool,
) -> Result<()> {
    process::die_with_parent()?;
    let (argv, envp) = (Pointers::new(strings(args))?, Pointers::new(strings(environment))?);
    sys::reset_reserved_signals();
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
