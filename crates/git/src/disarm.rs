//! Setting aside what a walk has found.
//!
//! This runs unconfined in a tree that a command may still be changing. So it changes only entries
//! of directories that it has opened through no link, and only in the write grants.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::baseline::Baseline;
use crate::sys::{self, Dir, Stamp};
use crate::walk::{ASIDE, Fault, Finding, Occasion, walk};

/// Setting one thing aside can uncover the next, as deep as repositories may be nested.
const MAX_ROUNDS: usize = 1024;
/// A command can plant without end, so only the first reports are kept.
pub(crate) const MAX_REPORTS: usize = 64;
/// For how many nanoseconds a file must have been unchanged to count as written.
const QUIET: u64 = 50_000_000;
/// What stays in a crowded git directory, even if it has changed.
const PARTS_OF_GIT: &str = "HEAD commondir config config.worktree gitdir hooks index info logs \
                            modules objects packed-refs refs reftable shallow worktrees";

/// What was found at one path, and what was done about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// Its real path.
    pub path: PathBuf,
    /// Why it could not stay, as a clause. It may hold text that a command chose.
    pub reason: String,
    /// What was done.
    pub undone: Undone,
}

/// What was done about a finding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Undone {
    /// It is now at this path.
    Moved(PathBuf),
    /// So it is, and a copy without the armed part has its place.
    Cleaned(PathBuf),
    /// It could not be moved, as on a full disk, and was removed.
    Removed,
    /// Its owner can read it again.
    Unlocked,
    /// Nothing could be done, for this reason.
    Failed(String),
}

impl Baseline {
    /// Sets aside all that the command has planted. Call it once the command is gone.
    pub fn disarm(&self) -> Vec<Report> {
        let mut reports = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let findings = self.findings(Occasion::End);
            if findings.is_empty() {
                break;
            }
            let (failed, done): (Vec<_>, Vec<_>) = self
                .undo(findings)
                .into_iter()
                .partition(|it| matches!(it.undone, Undone::Failed(_)));
            let is_stuck = done.is_empty() && !failed.is_empty();
            reports.extend(done.into_iter().take(MAX_REPORTS.saturating_sub(reports.len())));
            if is_stuck {
                reports.extend(failed.into_iter().take(MAX_REPORTS));
                break;
            }
        }
        reports
    }

    pub(crate) fn findings(&self, occasion: Occasion) -> Vec<Finding> {
        // During the run, an index that has been quiet for a moment is not read at every round.
        let trusted_until = if occasion == Occasion::End { self.began } else { sys::now() };
        let mut findings = walk(&self.scope, &[self], occasion, trusted_until).findings;
        // What only the host can have made unreadable is for the next run to refuse.
        findings.retain(|Finding { path, fault }| match fault {
            Fault::Unreadable { lead: None, error }
                if error.kind() != ErrorKind::PermissionDenied =>
            {
                self.can_have_changed(path, None)
            }
            _ => true,
        });
        findings
    }

    /// Acts on `findings` while the command runs. What cannot be undone now is found again.
    pub(crate) fn undo_meanwhile(&self, mut findings: Vec<Finding>) -> Vec<Report> {
        // An index that `cp` or `tar` is still writing is not damaged.
        let is_quiet = |path: &Path| {
            let stamp = path.symlink_metadata().ok().map(|metadata| Stamp::of(&metadata));
            stamp.is_none_or(|stamp| stamp.is_before(sys::now() - QUIET))
        };
        findings.retain(|Finding { path, fault }| match fault {
            Fault::Unreadable { error, .. } => {
                error.kind() == ErrorKind::PermissionDenied || is_quiet(path)
            }
            _ => true,
        });
        let mut reports = self.undo(findings);
        reports.retain(|report| !matches!(report.undone, Undone::Failed(_)));
        reports
    }

    /// Acts on `findings`. One that has gone meanwhile gets no report.
    fn undo(&self, findings: Vec<Finding>) -> Vec<Report> {
        let mut shelves = Shelves { baseline: self, made: BTreeMap::new() };
        let mut reports: Vec<Report> = Vec::new();
        for Finding { path, fault } in findings {
            let (reason, result) = shelves.undo(&path, fault);
            let undone = match result {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                result => result.unwrap_or_else(|error| Undone::Failed(error.to_string())),
            };
            // Many that went to one directory for one reason get one report.
            if reports.last().is_none_or(|last| {
                (&last.reason, &last.undone) != (&reason, &undone)
                    || !matches!(undone, Undone::Moved(_))
            }) {
                reports.push(Report { path, reason, undone });
            }
        }
        reports
    }
}

/// The directories made in one round, each beside a directory that things had to leave.
struct Shelves<'a> {
    baseline: &'a Baseline,
    made: BTreeMap<PathBuf, PathBuf>,
}

impl Shelves<'_> {
    fn undo(&mut self, path: &Path, fault: Fault) -> (String, io::Result<Undone>) {
        match fault {
            Fault::Planted(reason) => (reason.into(), self.set_aside(path)),
            Fault::PlantedIn(top, reason) => (reason.into(), self.shelve(path, &top, &top)),
            Fault::Armed { reason, identity, rest } => {
                (reason, self.replace(path, identity, &rest))
            }
            Fault::Crowded => {
                ("it had too many entries to be checked at every run".into(), self.thin(path))
            }
            Fault::Unreadable { error, lead } => {
                let is_locked = error.kind() == ErrorKind::PermissionDenied;
                let result = match is_locked && self.unlock(path) {
                    true => Ok(Undone::Unlocked),
                    false => self.cut_off(path, lead.as_deref()),
                };
                (format!("it could not be checked ({error})"), result)
            }
        }
    }

    /// Opens the directory of `path`, to change that entry.
    fn parent<'p>(&self, path: &'p Path) -> io::Result<(Dir, &'p OsStr)> {
        let (dir, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        if !self.baseline.scope.covers(path) {
            return Err(io::Error::other("it is outside the write grants"));
        }
        if self.baseline.scope.covers(dir) {
            let _ = Dir::unlock(dir, 0o700);
        }
        Ok((Dir::open(dir)?, name))
    }

    fn set_aside(&self, path: &Path) -> io::Result<Undone> {
        let (dir, name) = self.parent(path)?;
        let aside = aside_name(name);
        let moved =
            dir.rename(name, &dir, &aside).map(|()| Undone::Moved(path.with_file_name(aside)));
        or_remove(moved, &dir, name)
    }

    /// Moves `path` out of `top`, into a new directory beside `neighbour`.
    fn shelve(&mut self, path: &Path, top: &Path, neighbour: &Path) -> io::Result<Undone> {
        let (dir, name) = self.parent(path)?;
        let mut shelve = || {
            if !self.made.contains_key(top) {
                let (above, name) = self.parent(neighbour)?;
                let name = aside_name(name);
                above.create_dir(&name)?;
                self.made.insert(top.into(), neighbour.with_file_name(name));
            }
            // A directory's own permissions count when it moves to another.
            let _ = path
                .symlink_metadata()
                .is_ok_and(|it| it.is_dir())
                .then(|| Dir::unlock(path, 0o700));
            let shelf = &self.made[top];
            dir.rename(name, &Dir::open(shelf)?, &aside_name(name))
                .map(|()| Undone::Moved(shelf.clone()))
        };
        or_remove(shelve(), &dir, name)
    }

    /// Puts `rest` in the place of the file `path`, if that is still the one that was read. Otherwise
    /// a link could have had us read a file that the command may not.
    fn replace(&self, path: &Path, identity: u64, rest: &[u8]) -> io::Result<Undone> {
        let (dir, name) = self.parent(path)?;
        if dir.identify(name)? != identity {
            return Err(ErrorKind::NotFound.into());
        }
        let draft = aside_name(name);
        let drafted = dir.create(&draft).and_then(|mut file| {
            file.set_permissions(path.symlink_metadata()?.permissions())?;
            file.write_all(rest)
        });
        let undone = self.set_aside(path);
        let placed = drafted.and_then(|()| {
            undone.as_ref().map_or(Err(ErrorKind::Other.into()), |_| dir.rename(&draft, &dir, name))
        });
        match (undone, placed) {
            (Ok(Undone::Moved(aside)), Ok(())) => Ok(Undone::Cleaned(aside)),
            (undone, _) => {
                let _ = dir.remove(&draft);
                undone
            }
        }
    }

    /// Moves the entries that the run has added to the directory `path` into one.
    fn thin(&mut self, path: &Path) -> io::Result<Undone> {
        let mut result = Err(io::Error::other("none of them is new"));
        for entry in std::fs::read_dir(path)? {
            let (entry, began) = (entry?, self.baseline.began);
            let is_new = entry.metadata().is_ok_and(|it| !Stamp::of(&it).is_before(began));
            let name = entry.file_name();
            let is_shelf = self.made.get(path) == Some(&entry.path());
            if is_new && !is_shelf && !PARTS_OF_GIT.split(' ').any(|part| name == part) {
                // What lies in a git directory stays in it. What lies in a part of one leaves that.
                let neighbour = if crate::files::is_git_directory(path) {
                    path.join("entries")
                } else {
                    path.into()
                };
                result = self.shelve(&entry.path(), path, &neighbour).or(result);
            }
        }
        result
    }

    /// Lets the owner read `path` and the directories that lead to it, and says if that was needed.
    fn unlock(&self, path: &Path) -> bool {
        let ours = Vec::from_iter(path.ancestors().filter(|dir| self.baseline.scope.covers(dir)));
        ours.into_iter().rev().fold(false, |changed, path| {
            let wanted = if path.is_dir() { 0o500 } else { 0o400 };
            Dir::unlock(path, wanted).unwrap_or(false) || changed
        })
    }

    /// Keeps git from the unreadable `path`: it goes if it can, and otherwise the `lead` to it.
    fn cut_off(&self, path: &Path, lead: Option<&Path>) -> io::Result<Undone> {
        let is_reachable =
            path.symlink_metadata().is_ok() && self.baseline.can_have_changed(path, None);
        match lead.filter(|_| !is_reachable) {
            Some(lead) => self.set_aside(lead),
            // A path that is too long has a directory above it that is not.
            None => {
                let nearest = path.ancestors().find(|path| path.symlink_metadata().is_ok());
                let nearest = nearest.filter(|path| self.baseline.can_have_changed(path, None));
                self.set_aside(nearest.ok_or(ErrorKind::PermissionDenied)?)
            }
        }
    }
}

/// A file that cannot be moved must still not stay where git finds it.
fn or_remove(moved: io::Result<Undone>, dir: &Dir, name: &OsStr) -> io::Result<Undone> {
    moved.or_else(|error| dir.remove(name).map(|()| Undone::Removed).map_err(|_| error))
}

fn aside_name(name: &OsStr) -> OsString {
    let start = sys::path_of(&name.as_encoded_bytes()[..name.len().min(200)]);
    OsString::from_iter([start.as_os_str(), ASIDE.as_ref(), sys::random_name().as_ref()])
}
