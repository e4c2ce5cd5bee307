//! Inside the sandbox: apply the settings, and become the command.
//!
//! The program is looked up here so that its absence is an error number, not a status or a message
//! that a command could imitate. The command's environment arrives here too, so it cannot steer
//! `sandbox-exec`, and macOS does not strip `DYLD_` variables from it on the way.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;

use crate::exec::execute;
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
