//! Directories that last as long as one run, and the sweeping of those that a crash left.

#[cfg(unix)]
mod remove;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::host::{self, make_private_dir};

const PREFIX: &str = "run-";

/// A private directory on the host, removed with all that it holds when this is dropped.
///
/// It is locked while in use, so a later run can tell and remove one whose owner was killed.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    /// The directory itself, locked. A command may have replaced what the path names.
    held: File,
}

impl Scratch {
    /// Makes one in the first temp directory that allows it. `/tmp` comes first because no plan
    /// shows it to another run.
    pub fn new() -> io::Result<Self> {
        Scratch::new_in(Path::new("/tmp"))
            .or_else(|_| Scratch::new_in(&std::env::temp_dir()))
            .or_else(|error| Scratch::new_in(Path::new("/dev/shm")).map_err(|_| error))
            .map_err(|error| {
                let text =
                    format!("cannot make a temp directory: {error}; set TMPDIR to a writable one");
                io::Error::new(error.kind(), text)
            })
    }

    /// Makes one beneath `base`.
    #[doc(hidden)]
    pub fn new_in(base: &Path) -> io::Result<Self> {
        let base = crate::plan::canonical(base)?;
        // If another user squats on our root, we still work, but nobody sweeps for us.
        let root = user_root(&base).inspect(|root| sweep(root)).unwrap_or(base);
        for _ in 0..64 {
            let path = root.join(format!("{PREFIX}{:012x}", fastrand::u64(..1 << 48)));
            match make_private_dir(&path, false) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                made => made?,
            }
            // A sweep may take the directory between its making and its locking.
            match lock(&path) {
                Ok(Some(lock)) if path.is_dir() => return Ok(Scratch { path, held: lock }),
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    let _ = fs::remove_dir(&path);
                    return Err(error);
                }
                _ => {}
            }
        }
        Err(io::Error::other("no scratch directory could be locked"))
    }

    /// Whether the one that was made at `path` is gone, or has lost its owner.
    #[doc(hidden)]
    pub fn is_abandoned(path: &Path) -> bool {
        lock(path)
            .map_or_else(|error| error.kind() == io::ErrorKind::NotFound, |lock| lock.is_some())
    }

    /// Its real path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes it without stalling the async runtime, however much it holds.
    pub async fn remove(self) {
        // Most commands leave only the cache directory that was made for them.
        #[cfg(unix)]
        let _ = rustix::fs::unlinkat(&self.held, ".cache", rustix::fs::AtFlags::REMOVEDIR);
        if fs::remove_dir(&self.path).is_err() {
            let _ = tokio::task::spawn_blocking(move || drop(self)).await;
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        #[cfg(unix)]
        if !self.held.metadata().is_ok_and(|dir| std::os::unix::fs::MetadataExt::nlink(&dir) == 0) {
            let _ = remove::empty(&self.held).and_then(|()| fs::remove_dir(&self.path));
        }
        #[cfg(not(unix))]
        let _ = (self.held.unlock(), fs::remove_dir_all(&self.path));
    }
}

/// This user's directory beneath the shared directory `base`.
pub(crate) fn user_root(base: &Path) -> io::Result<PathBuf> {
    let root = base.join(format!("provebox-{}", host::uid()));
    let metadata = fs::symlink_metadata(&root).or_else(|_| {
        let _ = make_private_dir(&root, false);
        fs::symlink_metadata(&root)
    })?;
    if metadata.is_dir() && host::is_ours(&metadata) {
        Ok(root)
    } else {
        Err(io::ErrorKind::PermissionDenied.into())
    }
}

fn sweep(root: &Path) {
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && let Ok(Some(lock)) = lock(&path)
            && fs::remove_dir(&path).is_err()
        {
            // What a crash left may be large, and is no reason to delay this run.
            let stale = Scratch { path, held: lock };
            let _ = std::thread::Builder::new().spawn(move || drop(stale));
        }
    }
}

/// Locks `dir`, unless somebody else has.
fn lock(dir: &Path) -> io::Result<Option<File>> {
    #[cfg(unix)]
    let file = File::from(remove::open_directory(rustix::fs::CWD, dir)?);
    #[cfg(not(unix))]
    let file = File::create(dir.join(".lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_hostile_tree_is_removed_and_its_links_are_not_followed() {
        let base = tempfile::tempdir().unwrap();
        fs::create_dir(base.path().join("kept")).unwrap();
        fs::write(base.path().join("kept/file"), "").unwrap();
        let scratch = Scratch::new_in(base.path()).unwrap();
        let top = scratch.path().to_owned();
        symlink(base.path().join("kept"), top.join("link")).unwrap();
        fs::create_dir(top.join("d")).unwrap();
        for _ in 0..3000 {
            fs::create_dir(top.join("next")).unwrap();
            fs::rename(top.join("d"), top.join("next/d")).unwrap();
            fs::rename(top.join("next"), top.join("d")).unwrap();
        }
        fs::set_permissions(top.join("d/d"), fs::Permissions::from_mode(0o0)).unwrap();
        drop(scratch);
        assert!(!top.exists());
        assert!(base.path().join("kept/file").exists());
    }

    #[test]
    fn a_link_in_the_place_of_a_scratch_directory_is_not_followed() {
        let base = tempfile::tempdir().unwrap();
        let kept = base.path().join("kept");
        fs::create_dir(&kept).unwrap();
        fs::write(kept.join("file"), "").unwrap();
        let scratch = Scratch::new_in(base.path()).unwrap();
        fs::remove_dir(scratch.path()).unwrap();
        symlink(&kept, scratch.path()).unwrap();
        let link = scratch.path().to_owned();
        drop(scratch);
        assert!(kept.join("file").exists());
        assert!(lock(&link).is_err(), "a sweep would take it for a stale directory");
    }

    #[test]
    fn a_later_run_sweeps_what_nobody_holds() {
        let base = tempfile::tempdir().unwrap();
        let live = Scratch::new_in(base.path()).unwrap();
        let stale = live.path().with_file_name("run-stale");
        fs::create_dir(&stale).unwrap();
        let _later = Scratch::new_in(base.path()).unwrap();
        assert!(live.path().exists() && !stale.exists());
    }
}
