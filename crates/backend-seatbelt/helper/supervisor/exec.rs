//! Finding and executing a program. A session's server compiles this file too.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::sys;

/// Behaves as `execvp` does.
pub fn execute(program: &OsStr, argv: &[OsString], environment: &[OsString]) -> io::Error {
    let is_path = program.is_empty() || program.as_bytes().contains(&b'/');
    let search = environment.iter().find_map(|word| word.as_bytes().strip_prefix(b"PATH="));
    let dirs = search.into_iter().flat_map(|dirs| std::env::split_paths(OsStr::from_bytes(dirs)));
    let candidates: Vec<PathBuf> = match is_path {
        true => vec![program.into()],
        false => dirs.map(|dir| dir.join(program)).collect(),
    };
    let mut failure = io::Error::from_raw_os_error(sys::ENOENT);
    for path in candidates {
        let error = sys::execute(&path, argv, environment);
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => {}
            // Only a file that is there counts; a hidden directory on PATH does not.
            ErrorKind::PermissionDenied if is_path || path.exists() => failure = error,
            ErrorKind::PermissionDenied => {}
            _ if error.raw_os_error() == Some(sys::ENOEXEC) && is_text(&path) => {
                let shell = ["/bin/sh".into(), "--".into(), path.into()];
                let argv: Vec<_> = shell.into_iter().chain(argv.iter().skip(1).cloned()).collect();
                sys::execute(Path::new("/bin/sh"), &argv, environment);
                return error;
            }
            _ => return error,
        }
    }
    failure
}

/// Tells a script with no `#!` line from a binary for another machine.
fn is_text(path: &Path) -> bool {
    let mut start = [0; 80];
    let count = File::open(path).and_then(|mut file| file.read(&mut start));
    count.is_ok_and(|count| !start[..count].contains(&0))
}
