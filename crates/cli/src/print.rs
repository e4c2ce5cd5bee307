//! Writing to the caller's streams, which may be closed or full.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use provebox::{Control, Denial, DenialKind, DenialSource, Outcome};
use serde::Serialize;

/// The exit status when provebox itself refused or failed.
pub(crate) const FAILED: u8 = 125;

/// The most lines that are spent on denials.
const SHOWN: usize = 8;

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

/// Reports how a run ended, and returns the status to exit with.
pub(crate) fn outcome(outcome: &Outcome, as_json: bool) -> u8 {
    if as_json {
        return status_after(json(outcome), outcome.exit_status());
    }
    // A command that fails by itself has said why already.
    if !outcome.success() {
        outcome.reason.iter().for_each(complain);
    }
    // The command was not told of these, so it may well have succeeded.
    let (undone, denials): (Vec<_>, Vec<_>) =
        outcome.denials.iter().partition(|denial| denial.source == DenialSource::Audit);
    for Denial { target, hint, .. } in undone.iter().take(SHOWN) {
        complain(format_args!("{target}: {hint}"));
    }
    complain_of_rest(undone.len());
    if outcome.enforced.contains(&Control::Trace) {
        summarise(&denials);
    } else if !outcome.success() {
        let denials = denials.iter().take(SHOWN);
        denials.for_each(|denial| complain(format_args!("the command failed; {denial}")));
    }
    outcome.exit_status()
}

/// A line for each remedy, with the first denial that it would lift.
fn summarise(denials: &[&Denial]) {
    let mut groups: Vec<(&Denial, usize)> = Vec::new();
    for &denial in denials {
        match groups.iter_mut().find(|(first, _)| first.hint == denial.hint) {
            Some((_, more)) => *more += 1,
            None => groups.push((denial, 0)),
        }
    }
    for (Denial { kind, target, hint, .. }, more) in groups.iter().take(SHOWN) {
        let act = match kind {
            DenialKind::Write => "writing",
            DenialKind::Read => "reading",
            _ => "connecting to",
        };
        let more = if *more > 0 { format!(" and {more} more") } else { String::new() };
        complain(format_args!("denied {act} {target}{more} ({hint})"));
    }
    complain_of_rest(groups.len());
}

fn complain_of_rest(count: usize) {
    if let Some(rest @ 1..) = count.checked_sub(SHOWN) {
        complain(format_args!("and {rest} more; --json lists them all"));
    }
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

pub(crate) fn complain(message: impl Display) {
    // One write, so that runs which share a log do not split each other's lines.
    let _ = io::stderr().write_all(format!("provebox: {message}\n").as_bytes());
}
