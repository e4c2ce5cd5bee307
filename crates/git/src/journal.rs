//! The baselines of the runs that are under way, one file each in the state directory.
//!
//! A run that starts meanwhile reads them, so that it does not take for the user's what another
//! command has just planted. The watcher reads its own run's. And if a run is killed along with its
//! watcher, the next one finds the file unlocked, and disarms in its place.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use crate::baseline::Baseline;
use crate::disarm::Report;
use crate::scope::Scope;
use crate::sys::{self, nanoseconds};

const DIRECTORY: &str = "git-runs";
const SECOND: u64 = 1_000_000_000;
/// A watcher touches its journal every second, and a command outlives it by far less than this.
const OUTLIVES: u64 = 5 * SECOND;
/// A file that cannot be understood may be half written, or another release's.
const KEPT_UNREAD: u64 = 24 * 3600 * SECOND;

/// One run's file. It is locked for as long as the caller or the watcher lives.
#[derive(Debug)]
pub struct Journal {
    #[cfg_attr(not(unix), expect(dead_code, reason = "only a watcher reads it"))]
    pub(crate) file: File,
    path: Option<PathBuf>,
}

impl Journal {
    /// Writes `baseline` down. If the state directory takes no file, as on a full disk, it goes to a
    /// nameless one that only the watcher reads.
    pub fn write(baseline: &Baseline) -> io::Result<Self> {
        let bytes = baseline.encode();
        let named = baseline.scope.in_state(DIRECTORY).ok_or(io::ErrorKind::NotFound.into());
        let nameless = |dir: &Path| {
            let mut journal = Journal::create(dir, &bytes)?;
            journal.path.take().map_or(Ok(()), fs::remove_file).map(|()| journal)
        };
        named
            .and_then(|dir| {
                Journal::create(&dir, &bytes).or_else(|_| {
                    let _ = fs::create_dir(&dir);
                    Journal::create(&dir, &bytes)
                })
            })
            .or_else(|_| nameless(Path::new("/dev/shm")))
            .or_else(|_| nameless(&std::env::temp_dir()))
    }

    fn create(dir: &Path, bytes: &[u8]) -> io::Result<Self> {
        let path = dir.join(sys::random_name());
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.read(true).write(true).create_new(true).open(&path)?;
        // Nobody tries the lock of an empty file, so this one is free.
        let written =
            file.try_lock_shared().map_err(io::Error::from).and_then(|()| file.write_all(bytes));
        let journal = Journal { file, path: Some(path) };
        match written {
            Ok(()) => Ok(journal),
            Err(error) => {
                journal.close();
                Err(error)
            }
        }
    }

    /// Removes it. Call it only once nothing planted is left.
    pub fn close(self) {
        let _ = self.path.map(fs::remove_file);
    }
}

/// The baseline in a journal.
pub(crate) fn read(mut file: &File) -> Option<Baseline> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).ok()?;
    Baseline::decode(&bytes)
}

/// Removes the journal that `file` is, for a watcher that has outlived its caller.
#[cfg(unix)]
pub(crate) fn remove(file: &File, scope: &Scope) {
    let identity =
        |metadata: io::Result<fs::Metadata>| metadata.ok().map(|it| sys::Stamp::of(&it).identity);
    let own = identity(file.metadata());
    for path in Journals::of(scope).0.iter().filter(|path| identity(path.metadata()) == own) {
        let _ = fs::remove_file(path);
    }
}

/// The journals that were there at one moment.
#[derive(Clone, Debug, Default)]
pub struct Journals(BTreeSet<PathBuf>);

impl Journals {
    pub(crate) fn of(scope: &Scope) -> Self {
        let entries = scope.in_state(DIRECTORY).and_then(|dir| fs::read_dir(dir).ok());
        Journals(entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect())
    }

    /// Whether there was none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn without(&self, known: &Journals) -> Journals {
        Journals(self.0.difference(&known.0).cloned().collect())
    }

    pub(crate) fn baselines(&self) -> impl Iterator<Item = Baseline> {
        self.0.iter().filter_map(|path| {
            let file = File::open(path).ok()?;
            let baseline = read(&file)?;
            Some(Baseline { ended: abandoned(&file).map(|last| last + OUTLIVES), ..baseline })
        })
    }

    /// Disarms for each run that was killed with its watcher, and removes its journal.
    pub fn sweep(&self) -> Vec<Report> {
        let mut reports = Vec::new();
        for (path, file) in self.0.iter().filter_map(|path| Some((path, File::open(path).ok()?))) {
            let Some(last) = abandoned(&file) else { continue };
            match read(&file) {
                Some(baseline) => {
                    reports.extend(Baseline { ended: Some(last + OUTLIVES), ..baseline }.disarm());
                }
                None if last + KEPT_UNREAD > sys::now() => continue,
                None => {}
            }
            let _ = fs::remove_file(path);
        }
        reports
    }
}

/// When the journal `file` was last touched, if nobody holds it any more. We then hold it.
fn abandoned(file: &File) -> Option<u64> {
    let metadata = file.metadata().ok()?;
    let last = nanoseconds(metadata.modified().ok()?);
    let is_new = metadata.len() == 0 && last + OUTLIVES > sys::now();
    // Its run may have closed it since we opened it.
    let is_there = || file.metadata().is_ok_and(|it| sys::has_a_name(&it));
    (!is_new && file.try_lock().is_ok() && is_there()).then_some(last)
}
