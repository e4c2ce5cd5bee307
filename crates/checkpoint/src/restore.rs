//! Carrying out an undo's steps.
//!
//! A file is written under another name and then renamed, never in place: it may be a hard link to one
//! outside. Nothing is replaced or removed unless it is still what was recorded, and that copy is whole.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::{AtFlags, Gid, Uid};

use crate::Store;
use crate::merge::Step;
use crate::place::{Place, changed};
use crate::tree::{Body, Node, Reason, Slot, Stamp, is_same};

/// How the name of a file starts while it is being written.
pub(crate) const DRAFT: &str = ".provebox-draft-";

pub(crate) struct Restore<'a> {
    pub(crate) store: &'a Store,
    pub(crate) restored: u64,
    pub(crate) failures: Vec<(PathBuf, String)>,
    pub(crate) remarks: Vec<(PathBuf, String)>,
}

impl Restore<'_> {
    /// Takes `step` at `place`, whose path is `path`. A failure there does not stop other steps.
    pub(crate) fn take(&mut self, place: Place<'_>, path: &Path, step: &Step<'_>) {
        let taken = match step.goal {
            Some(goal) if step.goal.is_dir() => self.directory(place, path, step, goal),
            Some(goal) => self.replace(place, path, step, goal),
            None => self.clear(place, path, step),
        };
        // It counts as the list of changes does.
        let is_implied = !step.inner.is_empty() && step.goal.and(step.present).is_none();
        match taken {
            Ok(()) => self.restored += u64::from(!is_implied && !is_same(step.goal, step.present)),
            Err(error) => self.failures.push((path.into(), error.to_string())),
        }
    }

    fn directory(
        &mut self,
        place: Place<'_>,
        path: &Path,
        step: &Step<'_>,
        goal: &Node,
    ) -> io::Result<()> {
        if !step.present.is_dir() {
            self.clear(place, path, step)?;
            rustix::fs::mkdirat(place.dir, place.name, rustix::fs::Mode::RWXU)?;
            give(place, goal);
        }
        let mode = self.inside(place, path, step)?;
        let wanted = goal.mode & !0o4000;
        if mode == wanted { Ok(()) } else { place.set_mode(wanted) }
    }

    /// Takes the inner steps, and returns the mode that the directory has now.
    fn inside(&mut self, place: Place<'_>, path: &Path, step: &Step<'_>) -> io::Result<u32> {
        let dir = place.open_dir()?;
        let mut mode = dir.dir_metadata()?.mode() & 0o7777;
        // If this fails, the steps say what it keeps them from.
        if mode & 0o700 != 0o700 && place.set_mode(mode | 0o700).is_ok() {
            mode |= 0o700;
        }
        for step in &step.inner {
            self.take(Place { dir: &dir, name: step.name }, &path.join(step.name), step);
        }
        Ok(mode)
    }

    fn replace(
        &mut self,
        place: Place<'_>,
        path: &Path,
        step: &Step<'_>,
        goal: &Node,
    ) -> io::Result<()> {
        let name = OsString::from(format!("{DRAFT}{:016x}", fastrand::u64(..)));
        let draft = Place { name: &name, ..place };
        let replaced = self.write(draft, goal).and_then(|()| {
            match step.present.is_dir() || step.present.left().is_some() {
                true => self.clear(place, path, step)?,
                false => self.check(place, step.present)?,
            }
            place.dir.rename(draft.name, place.dir, place.name)
        });
        replaced.inspect_err(|_| drop(draft.dir.remove_file(draft.name)))
    }

    fn write(&self, draft: Place<'_>, goal: &Node) -> io::Result<()> {
        match &goal.body {
            Body::File { id, .. } => {
                let mut options = OpenOptions::new();
                options.write(true).create_new(true).mode(0o600);
                let mut file = draft.dir.open_with(draft.name, &options)?.into_std();
                self.store.copy(id, &mut file)?;
                let _ = std::os::unix::fs::fchown(&file, Some(goal.owner.0), Some(goal.owner.1));
                file.set_permissions(PermissionsExt::from_mode(goal.mode & !0o6000))
            }
            Body::Link(target) => draft.dir.symlink_contents(target, draft.name),
            Body::Dir(_) | Body::Left(_) => Err(ErrorKind::InvalidInput.into()),
        }
    }

    /// Frees the name. What is there and was not recorded is moved aside.
    fn clear(&mut self, place: Place<'_>, path: &Path, step: &Step<'_>) -> io::Result<()> {
        if step.present.is_dir() {
            self.inside(place, path, step)?;
            match place.dir.remove_dir(place.name) {
                Err(error)
                    if error.kind() == ErrorKind::DirectoryNotEmpty && step.goal.is_some() => {}
                removed => return removed,
            }
        } else if step.present.left().is_none_or(|reason| reason == Reason::Special) {
            self.check(place, step.present)?;
            return step.present.map_or(Ok(()), |_| place.dir.remove_file(place.name));
        }
        let start = &place.name.as_encoded_bytes()[..place.name.len().min(200)];
        let mut aside = <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(start).to_owned();
        aside.push(format!(".set-aside-{:08x}", fastrand::u32(..)));
        place.dir.rename(place.name, place.dir, &aside)?;
        self.remarks.push((path.into(), format!("what was in its way is now {aside:?}")));
        Ok(())
    }

    /// Fails unless `recorded` is what is at `place`, and can be brought back.
    fn check(&self, place: Place<'_>, recorded: Option<&Node>) -> io::Result<()> {
        if let Some(Node { body: Body::File { id, .. }, .. }) = recorded {
            self.store.copy(id, &mut io::sink())?;
        }
        let (Some(found), Some(recorded)) = (place.metadata()?, recorded) else {
            let is_free = recorded.is_none() && place.metadata()?.is_none();
            return if is_free { Ok(()) } else { Err(changed()) };
        };
        let is_it = match &recorded.body {
            Body::File { is_settled: true, .. } if Stamp::of(&found) == recorded.stamp => true,
            // Removing another of its names also changes its stamp.
            Body::File { id, .. } => {
                let (file, found) = place.open_file()?;
                let content = io::Read::take(file, recorded.stamp.size + 1);
                found.mode() & 0o7777 == recorded.mode
                    && self.store.hasher().update_reader(content)?.finalize() == *id
            }
            Body::Link(target) => place.dir.read_link_contents(place.name)?.as_os_str() == target,
            _ => !found.is_file() && !found.is_dir() && !found.is_symlink(),
        };
        if is_it { Ok(()) } else { Err(changed()) }
    }
}

/// Gives a new directory its former owner, if we may. It goes by a descriptor, since the name may by
/// now be another file's.
fn give(place: Place<'_>, Node { owner: (user, group), .. }: &Node) {
    let (user, group) = (Some(Uid::from_raw(*user)), Some(Gid::from_raw(*group)));
    let own = |dir: Dir| rustix::fs::chownat(dir, ".", user, group, AtFlags::empty());
    let _ = place.open_dir().map(own);
}
