//! The actor for macOS. It keeps to POSIX where it can, so that tests can run it on Linux too.
//!
//! It speaks the language of the Linux actor, in `crates/linux/helper/actor`: acts of three words
//! as arguments, and after each a line `tried VERB ERRNO DATA`, the last two in hexadecimal.
#![deny(unsafe_code)]

mod files;
mod limits;
mod processes;
mod proxy;
mod sockets;
mod sys;

use std::ffi::OsStr;
use std::io::{self, Write};
use std::process::ExitCode;
use std::str::FromStr;

/// What the acts write and send.
const MARK: &[u8] = b"provebox probe\n";

/// What an act has to show.
type Shown = io::Result<Vec<u8>>;

fn main() -> ExitCode {
    sys::umask(0o077);
    let this = processes::Bystander::new();
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    for [verb, a, b] in words.as_chunks::<3>().0 {
        let verb = verb.to_str().unwrap_or_default();
        let result = files::act(verb, a.as_ref(), b.as_ref())
            .or_else(|| sockets::act(verb, a, b))
            .or_else(|| proxy::act(verb, a, b))
            .or_else(|| limits::act(verb, a, b))
            .or_else(|| processes::act(verb, a, b, &this));
        // No line for an unknown verb: it must not pass for an act that was denied.
        let Some(result) = result else { return ExitCode::from(2) };
        let code = result.as_ref().map_or_else(errno, |_| 0);
        let data: String = result.iter().flatten().map(|byte| format!("{byte:02x}")).collect();
        let _ = writeln!(io::stdout(), "tried {verb} {code:02x} {data}");
    }
    ExitCode::SUCCESS
}

fn errno(error: &io::Error) -> u8 {
    const EINVAL: u8 = 22;
    error.raw_os_error().map_or(EINVAL, |number| number as u8)
}

fn number<T: FromStr>(word: impl AsRef<OsStr>) -> io::Result<T> {
    let parsed = word.as_ref().to_str().and_then(|text| text.parse().ok());
    parsed.ok_or(io::ErrorKind::InvalidInput.into())
}

/// The result of an act with nothing to show.
fn done<T>(result: io::Result<T>) -> Shown {
    result.map(|_| Vec::new())
}
