//! Inside the sandbox: apply the settings, and become the command.
//!
//! The program is looked up here so that its absence is an error number, not a status or a message
//! that a command could imitate. The command's environment arrives here too, so it cannot steer
//! `sandbox-exec`, and macOS does not strip `DYLD_` variables from it on the way.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::sys;
use crate::wire::{self, Message, setting};

/// Sets our words apart from what `sandbox-exec` printed. A failure may follow it, and if nothing
/// does, the program was executed.
pub const ENTERED: &[u8] = b"\0entered\0";

/// The settings arrive on stdin, and stdout leads to the supervisor.
pub fn run() {
    // This copy closes when the program is executed.
    let Ok(mut reports) = io::stdout().as_fd().try_clone_to_owned().map(File::from) else { return };
    if reports.write_all(ENTERED).is_ok() {
        let _ = reports.write_all(&follow().encode());
    }
}

/// Returns only a failure.
fn follow() -> Message {
    let prepare = || -> io::Result<Vec<Message>> {
        let settings = read_settings(&mut io::stdin())?;
        (0..).zip(wire::STREAMS).try_for_each(|(to, from)| sys::move_descriptor(from, to))?;
        Ok(settings)
    };
    let settings = match prepare() {
        Ok(settings) => settings,
        Err(error) => return Message::failure(wire::ENTER, &error),
    };
    let mut environment = Vec::new();
    for setting in &settings {
        if let Err(error) = apply(setting, &mut environment) {
            return Message::failure(&setting.name, &error);
        }
    }
    Message::failure(wire::ENTER, &wire::malformed())
}

pub fn read_settings(from: &mut impl Read) -> io::Result<Vec<Message>> {
    let mut settings: Vec<Message> = Vec::new();
    while !settings.last().is_some_and(|last| last.is(setting::EXECUTE)) {
        settings.push(Message::read(from)?);
    }
    Ok(settings)
}

/// The standard streams are the command's by now.
fn apply(setting: &Message, environment: &mut Vec<OsString>) -> io::Result<()> {
    match setting.name.as_str() {
        setting::TERMINAL => Ok(()),
        setting::DIRECTORY => std::env::set_current_dir(setting.word_at(0)),
        setting::ENVIRONMENT => {
            environment.clone_from(&setting.fields);
            Ok(())
        }
        setting::LIMIT => {
            sys::lower_limit(setting.number_at(0)? as i32, setting.number_at(1)? as u64)
        }
        setting::EXECUTE => {
            sys::reset_signals()?;
            Err(execute(setting.word_at(0), &setting.fields, environment))
        }
        _ => Err(io::Error::other("there is no such setting")),
    }
}

/// Behaves as `execvp` does.
fn execute(program: &OsStr, argv: &[OsString], environment: &[OsString]) -> io::Error {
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
