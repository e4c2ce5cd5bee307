//! Finding and executing a program, as `execvp` does.

use core::ffi::CStr;

use crate::rt::{Errno, Result};
use crate::sys::{self, EACCES, ENOENT, ENOEXEC, ENOTDIR, Pointers};
use crate::text::Path;

/// Executes the program that the first of `args` names, and returns only an error. Without
/// `may_read` it opens no file.
pub fn execute<'a>(
    args: impl Iterator<Item = &'a CStr> + Clone,
    environment: impl Iterator<Item = &'a CStr> + Clone,
    may_read: bool,
) -> Result<core::convert::Infallible> {
    sys::die_with_parent()?;
    let (argv, envp) = (Pointers::new(args.clone())?, Pointers::new(environment.clone())?);
    // glibc's `posix_spawn` leaves its own two signals ignored, whatever it is asked.
    sys::reset_signals(32..=33);
    sys::set_blocked_signals(0)?;
    let attempt = |path: &CStr| -> Errno {
        let error = sys::execute(path, &argv, &envp);
        if error == ENOEXEC && (!may_read || is_text(path)) {
            let rest = args.clone().skip(1).map(|arg| -> &CStr { arg });
            if let Ok(script) = Pointers::new([c"/bin/sh", c"--", path].into_iter().chain(rest)) {
                sys::execute(c"/bin/sh", &script, &envp);
            }
        }
        error
    };

    let program = args.clone().next().unwrap_or(c"");
    if program.is_empty() || program.to_bytes().contains(&b'/') {
        return Err(match attempt(program) {
            ENOTDIR => ENOENT,
            error => error,
        });
    }
    let search = environment.clone().find_map(|it| it.to_bytes().strip_prefix(b"PATH="));
    let mut failure = ENOENT;
    for dir in search.into_iter().flat_map(|all| all.split(|&byte| byte == b':')) {
        let path = Path::of(&[if dir.is_empty() { b"." } else { dir }, b"/", program.to_bytes()])?;
        match attempt(path.c()) {
            ENOENT | ENOTDIR => {}
            // Only a file that is there counts; an unsearchable directory on PATH does not.
            EACCES if !sys::exists(path.c()) => {}
            EACCES => failure = EACCES,
            error => return Err(error),
        }
    }
    Err(failure)
}

/// Tells a script with no `#!` line from a binary for another machine.
fn is_text(path: &CStr) -> bool {
    let mut start = [0; 80];
    let count = sys::open(path, 0).and_then(|file| sys::read(file.raw(), &mut start));
    count.is_ok_and(|count| !start[..count].contains(&0))
}
