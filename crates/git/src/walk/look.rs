//! How the walk reads. What it cannot read is a finding, never "nothing there".

use std::ffi::OsString;
use std::fs::{self, FileType, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;

use super::{Fault, Walk};
use crate::baseline::mark;
use crate::files::{self, Obstacle, Real, if_present};
use crate::sys::bytes_of;

/// The most that a command may leave in a directory that every walk lists.
pub(crate) const MAX_ENTRIES: usize = 4096;
/// What counts as one unit of weight: about as long as a walk takes for a small repository.
const ENTRIES_PER_UNIT: usize = 128;
const BYTES_PER_UNIT: usize = 4096;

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
        match Real::of(base, path) {
            Ok(real) => Some(real),
            Err(Obstacle { path, error }) => self.checked(&path, Err(error)),
        }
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
        self.weigh(&real.path, read.0.len() / BYTES_PER_UNIT);
        Some(read)
    }

    pub(super) fn list(&mut self, dir: &Path) -> Option<Listing> {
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

    /// Counts `units` of work for what is at `path`.
    pub(super) fn weigh(&mut self, path: &Path, units: usize) {
        if units > 0 && !self.way.is_held && self.scope.covers(path) {
            self.seen.weight += units as u64;
            self.added_weight += if self.way.is_new { units as u64 } else { 0 };
        }
    }
}
