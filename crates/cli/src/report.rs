//! What is said once a command has ended.

use std::fs::File;
use std::io::{IsTerminal, Write};

use provebox::checkpoint::Changes;
use provebox::{Control, Denial, DenialKind, DenialSource, Outcome, Status};
use serde::{Deserialize, Serialize};

use crate::print;

/// The most lines that are spent on denials.
const SHOWN: usize = 8;

/// An outcome in words. A named session sends it to `exec` in this form.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Report {
    /// One line, or nothing if nobody asked for it.
    json: String,
    complaints: Vec<String>,
    /// The last line for a user at a terminal.
    closing: Option<String>,
    pub(crate) status: u8,
}

/// Who is to hear of a command's end.
#[derive(Default)]
pub(crate) struct Audience {
    /// JSON on stdout, in the place of complaints on stderr.
    pub(crate) json: bool,
    /// The file of `--outcome`.
    pub(crate) file: Option<File>,
}

impl Report {
    pub(crate) fn new(outcome: &Outcome, with_json: bool) -> Self {
        let json = with_json.then(|| serde_json::to_string(outcome).expect("it has no odd keys"));
        let json = json.map(|line| line + "\n").unwrap_or_default();
        let closing = outcome.changes.as_ref().and_then(closing);
        Report { json, complaints: complaints(outcome), closing, status: outcome.exit_status() }
    }
}

impl Audience {
    pub(crate) fn wants_json(&self) -> bool {
        self.json || self.file.is_some()
    }

    /// Reports how a run ended, and returns the status to exit with.
    pub(crate) fn tell(self, outcome: &Outcome) -> u8 {
        let report = Report::new(outcome, self.wants_json());
        self.deliver(&report)
    }

    /// Like [`tell`](Self::tell).
    pub(crate) fn deliver(self, Report { json, complaints, closing, status }: &Report) -> u8 {
        let mut status = *status;
        if let Some(Err(error)) = self.file.map(|mut file| file.write_all(json.as_bytes())) {
            print::complain(format_args!("cannot write the outcome to its file: {error}"));
            status = print::FAILED;
        }
        if self.json {
            return print::status_after(print::text(json), status);
        }
        let closing = closing.iter().filter(|_| std::io::stderr().is_terminal());
        complaints.iter().chain(closing).for_each(print::complain);
        status
    }
}

fn complaints(outcome: &Outcome) -> Vec<String> {
    // A command that fails by itself has said why already.
    let mut lines = Vec::from_iter(outcome.reason.clone().filter(|_| !outcome.success()));
    // The command was not told of these, so it may well have succeeded.
    let (undone, denials): (Vec<_>, Vec<_>) =
        outcome.denials.iter().partition(|denial| denial.source == DenialSource::Audit);
    lines.extend(first_of(undone.iter().map(|it| format!("{}: {}", it.target, it.hint))));
    if outcome.enforced.contains(&Control::Trace) {
        lines.extend(first_of(summary(&denials).into_iter()));
    } else if !outcome.success() {
        lines.extend(denials.iter().take(SHOWN).map(|it| format!("the command failed; {it}")));
    }
    let ended_by_itself = matches!(outcome.status, Status::Ok | Status::Nonzero | Status::Blocked);
    if let (count @ 1.., true) = (outcome.ended_processes, ended_by_itself) {
        let were = if count == 1 { "process was" } else { "processes were" };
        lines.push(format!(
            "{count} background {were} ended with the command; to keep processes and temp files \
             for later commands, use `provebox session start` and `provebox exec`"
        ));
    }
    lines.extend(outcome.changes.as_ref().and_then(unrecorded));
    lines
}

/// Why the end of a checkpoint is missing, if it is.
fn unrecorded(changes: &Changes) -> Option<String> {
    let first = changes.not_covered.first().filter(|it| it.path.as_os_str() == ".")?;
    Some(format!("checkpoint {}: {}", changes.checkpoint, first.reason))
}

fn closing(changes: &Changes) -> Option<String> {
    let Changes { checkpoint, counts: [added, modified, removed], not_covered, .. } = changes;
    let gaps = if not_covered.is_empty() {
        String::new()
    } else {
        format!(", {} not covered", not_covered.len())
    };
    unrecorded(changes).is_none().then(|| match changes.changes.is_empty() {
        true => format!("no recorded file changed{gaps}"),
        false => format!(
            "{added} added, {modified} modified, {removed} removed{gaps}; see it with `provebox diff`, \
             or take it back with `provebox undo` (checkpoint {checkpoint})"
        ),
    })
}

/// A line for each remedy, with the first denial that it would lift.
fn summary(denials: &[&Denial]) -> Vec<String> {
    let mut groups: Vec<(&Denial, usize)> = Vec::new();
    for &denial in denials {
        match groups.iter_mut().find(|(first, _)| first.hint == denial.hint) {
            Some((_, more)) => *more += 1,
            None => groups.push((denial, 0)),
        }
    }
    let line = |(Denial { kind, target, hint, .. }, more): (&Denial, usize)| {
        let act = match kind {
            DenialKind::Write => "writing",
            DenialKind::Read => "reading",
            _ => "connecting to",
        };
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        format!("denied {act} {target}{more} ({hint})")
    };
    groups.into_iter().map(line).collect()
}

fn first_of(lines: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    let rest = lines.len().checked_sub(SHOWN).filter(|&rest| rest > 0);
    lines.take(SHOWN).chain(rest.map(|rest| format!("and {rest} more; --json lists them all")))
}
