//! Keeping certificates, in the state directory.
//!
//! A cache that is damaged, foreign or unwritable means probing again: never trust, never an error.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Verdict;
use crate::{Control, Unavailable, host};

/// How often to try a lock that another process holds.
const RETRY: Duration = Duration::from_millis(5);
/// Each build, boot and container adds files; only the newest are kept. A backend's certificate has
/// up to nine parts, each with its lock, and the CLI and every program on the library have their own.
const KEPT_FILES: usize = 512;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The verdicts that the probes reached. Unverified controls are left out.
pub(super) type Decided = Result<BTreeMap<Control, Verdict>, Unavailable>;

#[derive(Serialize, Deserialize)]
struct Record {
    key: String,
    decided: Decided,
}

pub(super) fn file_for(state_dir: &Path, key: &str) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    state_dir.join(format!("certificates/{:016x}.json", hasher.finish()))
}

fn open(path: &Path, options: &mut fs::OpenOptions, _mode: u32) -> io::Result<File> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::OpenOptionsExt;
        let flags = rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::NONBLOCK;
        options.mode(_mode).custom_flags(flags.bits() as i32);
    }
    options.open(path)
}

pub(super) fn load(path: &Path, key: &str) -> Option<Decided> {
    let file = open(path, File::options().read(true), 0).ok()?;
    let metadata = file.metadata().ok().filter(|file| file.is_file() && host::is_ours(file))?;
    let mut bytes = Vec::with_capacity(metadata.len().min(MAX_FILE_BYTES) as usize + 1);
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    let record: Record = serde_json::from_slice(&bytes).ok()?;
    (record.key == key).then_some(record.decided)
}

pub(super) fn store(path: &Path, key: String, decided: Decided) -> io::Result<()> {
    let record = &Record { key, decided };
    let draft = path.with_extension(format!("{:x}", fastrand::u64(..)));
    let written = open(&draft, File::options().write(true).create_new(true), 0o600)
        .and_then(|mut file| file.write_all(&serde_json::to_vec(record)?))
        .and_then(|()| fs::rename(&draft, path));
    if written.is_err() {
        let _ = fs::remove_file(draft);
    }
    let entries = path.parent().map(fs::read_dir).transpose()?.into_iter().flatten().flatten();
    let mut files: Vec<_> = entries
        .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
        .collect();
    files.sort();
    for (_, old) in files.iter().rev().skip(KEPT_FILES) {
        let _ = fs::remove_file(old);
    }
    written
}

/// Waits until no other process is making the certificate at `path`, and makes them wait for us.
/// After `patience` it gives up, and we then probe beside that process.
pub(super) async fn take_turn(path: Option<&Path>, patience: Duration) -> Option<Turn> {
    host::make_private_dir(path?.parent()?, true).ok()?;
    // Write-only, so that a sandboxed command, which can only read here, cannot hold the lock.
    let file =
        open(&path?.with_extension("lock"), File::options().append(true).create(true), 0o200)
            .ok()?;
    // A blocking `lock` could not be called off, and would keep its thread after the deadline.
    let lock = async {
        loop {
            match file.try_lock() {
                Err(fs::TryLockError::WouldBlock) => tokio::time::sleep(RETRY).await,
                locked => return locked,
            }
        }
    };
    tokio::time::timeout(patience, lock).await.ok()?.ok()?;
    Some(Turn(file))
}

/// Closing its file would not end it while a forked copy of the caller has that too.
pub(super) struct Turn(File);

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn several_builds_keep_all_their_certificates_and_the_files_stay_bounded() {
        let state = tempfile::tempdir().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let keep = |key: &str| {
            let path = file_for(state.path(), key);
            let _turn = runtime.block_on(take_turn(Some(&path), RETRY)).unwrap();
            store(&path, key.into(), Ok(BTreeMap::new())).unwrap();
        };
        let (builds, backends, parts) = (4, 4, 4 + crate::Feature::ALL.len());
        let mut in_use = (0..builds * backends * parts).map(|key| format!("in use {key}"));
        in_use.clone().for_each(|key| keep(&key));
        assert!(in_use.all(|key| load(&file_for(state.path(), &key), &key).is_some()));
        (0..KEPT_FILES / 4).for_each(|key| keep(&key.to_string()));
        assert_eq!(fs::read_dir(state.path().join("certificates")).unwrap().count(), KEPT_FILES);
    }

    #[test]
    fn a_wait_for_a_lock_that_is_never_released_ends_and_keeps_no_thread() {
        let state = tempfile::tempdir().unwrap();
        let path = file_for(state.path(), "key");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let turn = || runtime.block_on(take_turn(Some(&path), RETRY * 4));
        let held = turn();
        assert!(held.is_some() && turn().is_none());
        // Dropping a runtime waits for its blocking threads.
        let (dropped, done) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            drop(runtime);
            dropped.send(())
        });
        done.recv_timeout(Duration::from_secs(60)).unwrap();
    }
}
