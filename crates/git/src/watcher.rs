//! The watcher: a process beside each run that lasts, which disarms while the command runs, and
//! once more if the caller is killed.
//!
//! Its standard input is a socket to the caller, and its standard output is the run's journal. The
//! caller sends one byte to dismiss it. It blocks every signal, and has its own process group.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::baseline::{Baseline, identity};
use crate::disarm::{MAX_REPORTS, Report, Undone};
use crate::journal;
use crate::walk::{Finding, Occasion};
use crate::wire::{Reader, Writer};

/// Between two looks at the repositories at and above the write grants.
const INTERVAL: Duration = Duration::from_millis(25);
/// The other repositories get at most one part in this many of the time.
const ROUND_SHARE: u32 = 20;
/// How often one path may be found armed before the run is ended.
const PATIENCE: u32 = 20;
/// After this long with no finding the counts begin anew, since a session can last for days.
const CALM: Duration = Duration::from_secs(5);
/// A killed caller's command ends within milliseconds, or a second or so in a container.
const LINGER: Duration = Duration::from_secs(2);
const MAX_LINGER: Duration = Duration::from_secs(60);

/// What a watcher tells the caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum News {
    /// It has acted on something.
    Report(Report),
    /// This guarded path is another file now, so its mount has fallen off.
    Replaced(PathBuf),
    /// The command arms this path again and again, so it is armed most of the time.
    Persists(PathBuf),
}

impl News {
    fn encode(&self) -> Vec<u8> {
        let (kind, path, reason, detail) = match self {
            News::Replaced(path) => (0, path, "", Path::new("")),
            News::Persists(path) => (1, path, "", Path::new("")),
            News::Report(Report { path, reason, undone }) => match undone {
                Undone::Moved(to) => (2, path, &**reason, &**to),
                Undone::Cleaned(to) => (3, path, &**reason, &**to),
                Undone::Removed => (4, path, &**reason, Path::new("")),
                Undone::Unlocked => (5, path, &**reason, Path::new("")),
                Undone::Failed(error) => (6, path, &**reason, Path::new(error)),
            },
        };
        let mut writer = Writer::default();
        writer.number(kind).path(path).bytes(reason.as_bytes()).path(detail);
        writer.0
    }

    /// Takes the first whole message out of `received`.
    pub fn take(received: &mut Vec<u8>) -> Option<Self> {
        let mut reader = Reader(received);
        let (kind, path) = (reader.number()?, reader.path()?);
        let (reason, detail) =
            (String::from_utf8_lossy(reader.bytes()?).into_owned(), reader.path()?);
        received.drain(..received.len() - reader.0.len());
        let undone = match kind {
            0 => return Some(News::Replaced(path)),
            1 => return Some(News::Persists(path)),
            2 => Undone::Moved(detail),
            3 => Undone::Cleaned(detail),
            4 => Undone::Removed,
            5 => Undone::Unlocked,
            _ => Undone::Failed(detail.display().to_string()),
        };
        Some(News::Report(Report { path, reason, undone }))
    }
}

struct Watch {
    baseline: Baseline,
    caller: UnixStream,
    /// What the caller has not yet taken. It may be stopped, and we must not wait for it.
    unsent: Vec<u8>,
    reports: usize,
    /// The file that each mount was last asked to hold.
    mounted: BTreeMap<PathBuf, u64>,
    strikes: BTreeMap<PathBuf, u32>,
    last_finding: Instant,
}

#[allow(dead_code, reason = "only the watcher's own executable calls it")]
pub(crate) fn main() -> io::Result<()> {
    let journal = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let baseline = journal::read(&journal).ok_or(ErrorKind::InvalidData)?;
    let caller = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    caller.set_read_timeout(Some(INTERVAL))?;
    caller.set_write_timeout(Some(Duration::from_millis(1)))?;
    std::env::set_current_dir("/")?;
    let mounted = baseline.mounts().map(|(path, identity)| (path.into(), identity)).collect();
    let mut watch = Watch {
        baseline,
        caller,
        unsent: Vec::new(),
        reports: 0,
        mounted,
        strikes: BTreeMap::new(),
        last_finding: Instant::now(),
    };

    let (mut next_round, mut next_touch) = (Instant::now(), Instant::now());
    // A fork of the caller may hold a copy of its end of the socket.
    while std::os::unix::process::parent_id() == watch.baseline.caller {
        let began = Instant::now();
        let is_round = began >= next_round;
        watch.look(if is_round { Occasion::Round } else { Occasion::Glance });
        if is_round {
            next_round = began + began.elapsed() * ROUND_SHARE;
        }
        if began >= next_touch {
            let _ = journal.set_modified(SystemTime::now());
            next_touch = began + Duration::from_secs(1);
        }
        match watch.exchange() {
            Ok(0) => break,
            Ok(_) => return watch.finish(),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => break,
            Err(_) => {}
        }
    }
    // It may have dismissed us just before it exited.
    if watch.exchange().is_ok_and(|count| count > 0) {
        return Ok(());
    }
    watch.linger();
    journal::remove(&journal, &watch.baseline.scope);
    Ok(())
}

impl Watch {
    fn look(&mut self, occasion: Occasion) {
        let findings = self.baseline.findings(occasion);
        if !findings.is_empty() {
            if self.last_finding.elapsed() > CALM && self.unsent.is_empty() {
                (self.reports, self.strikes) = Default::default();
            }
            self.last_finding = Instant::now();
        }
        for Finding { path, .. } in findings.iter().take(MAX_REPORTS) {
            let strikes = self.strikes.entry(path.clone()).or_default();
            *strikes += 1;
            if *strikes == PATIENCE {
                self.unsent.extend(News::Persists(path.clone()).encode());
            }
        }
        let reports = self.baseline.undo_meanwhile(findings).into_iter();
        for report in reports.take(MAX_REPORTS.saturating_sub(self.reports)) {
            self.reports += 1;
            self.unsent.extend(News::Report(report).encode());
        }
        for (path, held) in &mut self.mounted {
            if let Some(now) = identity(path).filter(|it| it != held && self.unsent.len() < 1 << 20)
            {
                *held = now;
                self.unsent.extend(News::Replaced(path.clone()).encode());
            }
        }
    }

    /// Sends what it can, and waits one interval for a byte from the caller.
    fn exchange(&mut self) -> io::Result<usize> {
        if !self.unsent.is_empty() {
            self.unsent.drain(..self.caller.write(&self.unsent).unwrap_or(0));
        }
        self.caller.read(&mut [0])
    }

    /// The caller is reading until we are gone.
    fn finish(mut self) -> io::Result<()> {
        self.caller.set_write_timeout(Some(LINGER))?;
        self.caller.write_all(&self.unsent)
    }

    /// Nobody is left to tell us when the command is gone, so we go on until nothing has been
    /// planted for a while.
    fn linger(&self) {
        let (began, mut last) = (Instant::now(), Instant::now());
        loop {
            let is_last = last.elapsed() > LINGER || began.elapsed() > MAX_LINGER;
            let reports = self.baseline.disarm();
            if reports.iter().any(|report| !matches!(report.undone, Undone::Failed(_))) {
                last = Instant::now();
            }
            if is_last {
                return;
            }
            std::thread::sleep(INTERVAL);
        }
    }
}
