//! Writing to the caller's streams, which may be closed or full.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};

use serde::Serialize;

/// The exit status when provebox itself refused or failed.
pub(crate) const FAILED: u8 = 125;

/// Prints `value` on stdout as one line of JSON.
pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    serde_json::to_writer(&mut out, value)?;
    out.write_all(b"\n")?;
    out.flush()
}

/// Prints `text` on stdout.
pub(crate) fn text(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    out.flush()
}

/// `status`, unless output was lost that somebody was still waiting for.
pub(crate) fn status_after(printed: io::Result<()>, status: u8) -> u8 {
    match printed {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            complain(format_args!("cannot write to stdout: {error}"));
            FAILED
        }
        _ => status,
    }
}

/// Shows a user at a terminal how far a checkpoint has come, or with `None` clears that line.
pub(crate) fn progress(percentage: Option<u8>) {
    let line = percentage.map(|it| format!("provebox: recording the workspace: {it}%"));
    if io::stderr().is_terminal() {
        let _ = io::stderr().write_all(format!("{:40}\r", line.unwrap_or_default()).as_bytes());
    }
}

pub(crate) fn complain(message: impl Display) {
    // One write, so that runs which share a log do not split each other's lines.
    let _ = io::stderr().write_all(format!("provebox: {message}\n").as_bytes());
}
