//! From a request to a running command.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{IntoRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use crate::exec::execute;
use crate::streams::{Inlet, Outlet};
use crate::terminal::Terminal;
use crate::wire::{place, step, stream, word};
use crate::{BROKEN, invalid, number, sys};

/// A command that is executing, with our ends of its streams.
pub struct Started {
    pub pid: i32,
    /// Stdin, and the terminal's keys.
    pub inlets: [Inlet; 2],
    /// Stdout, stderr, and the terminal's screen.
    pub outlets: [Outlet; 3],
    /// It is dropped after the master, since on macOS closing it first would wait for a reader.
    pub terminal: Option<Terminal>,
}

/// The step that failed, and why.
type Failure = (u8, io::Error);

fn no_process(error: io::Error) -> Failure {
    (step::PROCESS, error)
}

pub fn start(request: &[u8]) -> Result<Started, Failure> {
    let (&[stdin, stdout, stderr, a, b, c, d], words) =
        request.split_first_chunk().ok_or_else(|| no_process(invalid()))?;
    let size = u32::from_le_bytes([a, b, c, d]);
    let (started, theirs) = connect([stdin, stdout, stderr], size).map_err(no_process)?;
    // The pipe closes with nothing in it when the program is executed.
    let (mut failures, mut failure) = io::pipe().map_err(no_process)?;
    let Some(pid) = sys::fork().map_err(no_process)? else {
        let Err((step, error)) = become_command(words, theirs, started.terminal.as_ref());
        let _ = failure.write_all(&[step, number(&error) as u8]);
        sys::exit(BROKEN);
    };
    drop((failure, theirs));
    let mut said = [0; 2];
    if failures.read_exact(&mut said).is_err() {
        return Ok(Started { pid, ..started });
    }
    let _ = sys::reap(pid, true);
    Err((said[0], io::Error::from_raw_os_error(said[1].into())))
}

/// Makes the streams for `places`. Returns the command's ends of those too.
fn connect(places: [u8; 3], size: u32) -> io::Result<(Started, Vec<File>)> {
    let mut started = Started {
        pid: 0,
        inlets: [stream::STDIN, stream::TERMINAL].map(Inlet::closed),
        outlets: [stream::STDOUT, stream::STDERR, stream::TERMINAL].map(Outlet::closed),
        terminal: None,
    };
    if places.contains(&place::TERMINAL) {
        let (terminal, master) = Terminal::open(size)?;
        started.inlets[1].open(master.try_clone()?, None)?;
        started.outlets[2].open(master)?;
        started.terminal = Some(terminal);
    }
    let mut theirs: Vec<File> = Vec::new();
    for (number, place) in places.into_iter().enumerate() {
        theirs.push(match (place, number, &started.terminal) {
            (place::NULL, ..) => File::options().read(true).write(number > 0).open("/dev/null")?,
            (place::TERMINAL, _, Some(terminal)) => terminal.slave.try_clone()?,
            (place::SAME, 2, _) => theirs[1].try_clone()?,
            (place::PIPE, 0, _) => {
                let [reader, writer] = pipe()?;
                started.inlets[0].open(writer, Some(reader.try_clone()?))?;
                reader
            }
            (place::PIPE, ..) => {
                let [reader, writer] = pipe()?;
                started.outlets[number - 1].open(reader)?;
                writer
            }
            _ => return Err(invalid()),
        });
    }
    Ok((started, theirs))
}

fn pipe() -> io::Result<[File; 2]> {
    io::pipe().map(|(reader, writer)| [OwnedFd::from(reader), writer.into()].map(File::from))
}

/// In the command's process.
fn become_command(
    words: &[u8],
    streams: Vec<File>,
    terminal: Option<&Terminal>,
) -> Result<Infallible, Failure> {
    let tagged = |tag| {
        let words = words.split(|&byte| byte == 0);
        words.filter_map(move |word| word.strip_prefix(&[tag])).map(OsStr::from_bytes)
    };
    enter(streams, terminal).map_err(no_process)?;
    tagged(word::CPU_TIME).try_for_each(limit_cpu_time).map_err(no_process)?;
    tagged(word::DIRECTORY)
        .try_for_each(std::env::set_current_dir)
        .map_err(|error| (step::DIRECTORY, error))?;
    let argv: Vec<_> = tagged(word::ARGUMENT).map(OsStr::to_owned).collect();
    let program = argv.first().ok_or_else(|| no_process(invalid()))?;
    Err((step::EXECUTE, execute(program, &argv, &environment(tagged(word::VARIABLE)))))
}

fn limit_cpu_time(seconds: &OsStr) -> io::Result<()> {
    const RLIMIT_CPU: i32 = 0;
    sys::lower_limit(
        RLIMIT_CPU,
        seconds.to_str().and_then(|it| it.parse().ok()).ok_or_else(invalid)?,
    )
}

/// Takes a process group, the terminal's foreground, the streams and ordinary signals.
fn enter(streams: Vec<File>, terminal: Option<&Terminal>) -> io::Result<()> {
    // The command may kill its whole group, and a session's leader cannot leave its own.
    sys::lead_group()?;
    if let Some(terminal) = terminal {
        sys::set_foreground(&terminal.slave, std::process::id() as i32)?;
    }
    (0..).zip(streams).try_for_each(|(to, from)| sys::move_descriptor(from.into_raw_fd(), to))?;
    sys::reset_signals()
}

/// Ours with `changes`, as `NAME=VALUE` words.
fn environment<'a>(changes: impl Iterator<Item = &'a OsStr>) -> Vec<OsString> {
    let mut all: BTreeMap<_, _> = std::env::vars_os().collect();
    for change in changes {
        let mut parts = change.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        match (parts.next().unwrap_or_default(), parts.next()) {
            (name, Some(value)) => all.insert(name.into(), value.into()),
            (name, None) => all.remove(name),
        };
    }
    all.into_iter().map(|(name, value)| OsString::from_iter([name, "=".into(), value])).collect()
}
