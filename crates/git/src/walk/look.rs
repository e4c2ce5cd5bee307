//! How the walk reads. What it cannot read is a finding, never "nothing there".

use std::ffi::OsString;
use std::fs::{self, FileType, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;

use super::{Fault, Walk, Way};
use crate::baseline::{Baseline, mark};
use crate::files::{self, Obstacle, Real, if_present};
use crate::sys::{Stamp, bytes_of};

/// The most that a command may leave in a directory that every walk lists.
pub(crate) const MAX_ENTRIES: usize = 4096;
/// What counts as one unit of weight: about as long as a walk takes for a small repository.
const ENTRIES_PER_UNIT: usize = 128;
const BYTES_PER_UNIT: usize = 4096;
const STEPS_PER_UNIT: usize = 128;
/// The weight past which a file that a command can write goes, if it adds any more. It lies well
/// above the limit on new repositories, so it is met only when one that was admitted has swollen.
const MAX_TOTAL_WEIGHT: u64 = 1024;
const SPARE_TOTAL_WEIGHT: u64 = 16;

/// A directory's entries.
pub(super) struct Listing(pub(super) Vec<(OsString, FileType)>);

impl Listing {
    /// Whether git may find `name` here. Some file systems ignore case, in ASCII and beyond.
    pub(super) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(entry, _)| entry.eq_ignore_ascii_case(name) || !entry.is_ascii())
    }
}

impl Walk<'_> {
    /// Where `path` leads from the real directory `base`.
    pub(super) fn resolve(&mut self, base: &Path, path: impl AsRef<Path>) -> Option<Real> {
        let lead = self.way.lead.clone().filter(|lead| self.scope.covers(lead));
        if lead.as_ref().is_some_and(|lead| self.is_too_much(lead)) {
            return None;
        }
        let real = Real::of(base, path);
        if let Some(lead) = lead {
            self.steps += real.as_ref().map_or(STEPS_PER_UNIT * 32, |real| real.steps);
            let way = Way { is_held: false, ..self.way.clone() };
            let units = self.steps / STEPS_PER_UNIT;
            self.steps %= STEPS_PER_UNIT;
            self.on(way, |walk| walk.weigh(&lead, units));
        }
        real.map_or_else(|Obstacle { path, error }| self.checked(&path, Err(error)), Some)
    }

    /// The same, unless a command has put a link in the way.
    pub(super) fn follow(&mut self, base: &Path, path: impl AsRef<Path>) -> Option<Real> {
        let real = self.resolve(base, path)?;
        for (link, text) in &real.links {
            // By name alone, so that a new worktree can have the links that the old one has.
            let name = link.file_name().unwrap_or_default().as_encoded_bytes();
            let fault = Fault::Planted("it is a link that led git elsewhere");
            if self.is_planted(link, mark(&[b"link", name, bytes_of(text)]), fault) {
                return None;
            }
        }
        Some(real)
    }

    /// The content of `real`, if it is a file of at most `limit` bytes.
    pub(super) fn read(&mut self, real: &Real, limit: u64) -> Option<(Vec<u8>, Metadata)> {
        if !real.is_file() {
            // Through a FIFO, a command could show git what it does not show us.
            if real.metadata.is_some() && !real.is_dir() {
                let fault = Fault::Planted("it is no regular file");
                self.is_planted(&real.path, mark(&[b"special", bytes_of(&real.path)]), fault);
            }
            return None;
        }
        let read = self.checked(&real.path, files::read(&real.path, limit))?;
        let units = read.0.len() / BYTES_PER_UNIT;
        self.weigh(&real.path, units);
        (units == 0 || self.way.is_held || !self.is_too_much(&real.path)).then_some(read)
    }

    pub(super) fn list(&mut self, dir: &Path) -> Option<Listing> {
        // Root can read it all the same, but a sandbox, which has no capabilities, cannot guard it.
        let is_locked = || dir.symlink_metadata().is_ok_and(|it| Stamp::of(&it).is_locked);
        if self.way.is_held && self.scope.covers(dir) && is_locked() {
            return self.checked(dir, Err(ErrorKind::PermissionDenied.into()));
        }
        let entry = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            Ok(if_present(entry.file_type())?.map(|kind| (entry.file_name(), kind)))
        };
        let entries = fs::read_dir(dir)
            .and_then(|entries| entries.map(entry).filter_map(Result::transpose).collect());
        let entries: Vec<_> = self.checked(dir, entries)?;
        self.weigh(dir, entries.len() / ENTRIES_PER_UNIT);
        if entries.len() > MAX_ENTRIES {
            self.is_planted(dir, mark(&[b"crowded", bytes_of(dir)]), Fault::Crowded);
        }
        Some(Listing(entries))
    }

    /// `result`, which is about `path`.
    pub(super) fn checked<T>(&mut self, path: &Path, result: io::Result<T>) -> Option<T> {
        let error = match if_present(result) {
            Ok(value) => return value,
            Err(error) => error,
        };
        // What this user may not read, and no command can unlock, this user's git cannot read either.
        if error.kind() != ErrorKind::PermissionDenied || self.scope.covers(path) {
            let lead = self.way.lead.clone().filter(|lead| self.is_exposed(lead, None));
            self.find(path, Fault::Unreadable { error, lead });
        }
        None
    }

    /// Reports `file` if the walk has had too much work and a command can have written it.
    fn is_too_much(&mut self, file: &Path) -> bool {
        let limit = |run: &Baseline| MAX_TOTAL_WEIGHT.max(run.weight + SPARE_TOTAL_WEIGHT);
        let mut overspent = self.way.judges.iter().filter(|run| self.seen.weight > limit(run));
        let is_too_much = overspent.any(|run| run.can_have_changed(file, None));
        if is_too_much {
            self.find(file, Fault::Planted("it gave too much to be checked at every run"));
        }
        is_too_much
    }

    /// Counts `units` of work for what is at `path`.
    pub(super) fn weigh(&mut self, path: &Path, units: usize) {
        if units > 0 && !self.way.is_held && self.scope.covers(path) {
            self.seen.weight += units as u64;
            self.added_weight += if self.way.is_new { units as u64 } else { 0 };
        }
    }
}
