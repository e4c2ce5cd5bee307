//! Noticing that the host has replaced a file to which the session is bound.
//!
//! A mount or a Landlock rule holds a file, and not its name. A session lasts for hours, in which an
//! editor saves a guarded file by renaming another over it, or the user clones the workspace anew. So
//! each command first checks these files. The watcher does the same for git's own.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use provebox_git::Zone;
use tokio::sync::Mutex;

use crate::audit::{Hold, guard_again};
use crate::run::files::is_same;
use crate::text::show;
use crate::{Access, FileKind, Origin, Plan, Rule, Running, host};

pub(super) struct Bindings {
    /// It is held open, so that no new directory gets its inode. Its birth time would not do, since
    /// an overlay changes that with the first write.
    workspace: Option<File>,
    /// The guards, and the directories that lead to them, parents first.
    mounts: Mutex<Vec<Mount>>,
}

struct Mount {
    path: PathBuf,
    kind: FileKind,
    /// What was there when the mount was last known to be in place.
    seen: Sight,
}

/// While this stays the same, a mount has not fallen off. Only the backend can tell if it has.
#[derive(PartialEq)]
struct Sight {
    identity: Zone,
    /// A file that has another name can be removed and put back.
    changed: Option<SystemTime>,
}

impl Bindings {
    /// Call it before the sandbox starts, so that no replacement is missed.
    pub(super) fn of(plan: &Plan, hold: Hold) -> Self {
        let is_mounted = |rule: &&Rule| {
            let is_held = match rule.kind {
                FileKind::Directory | FileKind::File => hold.files,
                FileKind::Link => hold.links,
                FileKind::Absent => false,
            };
            rule.guard && rule.origin != Origin::Git && is_held && !hold.names
        };
        let (mut kinds, pinned) = (BTreeMap::new(), plan.pinned());
        for guard in plan.rules().iter().filter(is_mounted) {
            let pins = guard.path.ancestors().filter(|dir| pinned.contains(dir));
            kinds.extend(pins.map(|dir| (dir, FileKind::Directory)));
            kinds.insert(&guard.path, guard.kind);
        }
        let mount =
            |(path, kind): (&Path, _)| Mount { path: path.into(), kind, seen: Sight::at(path) };
        let rule = plan.rule_for(plan.workspace());
        let is_granted = cfg!(unix) && rule.path == plan.workspace() && rule.access != Access::None;
        Bindings {
            workspace: open_directory(plan.workspace()).ok().filter(|_| is_granted),
            mounts: Mutex::new(kinds.into_iter().map(mount).collect()),
        }
    }

    /// Puts back each guard that has fallen off. The error says why the session must end instead.
    pub(super) async fn mend(&self, plan: &Plan, running: &dyn Running) -> Result<(), String> {
        let lost = |path: &Path| {
            let path = show(path);
            format!(
                "{path} was replaced or removed from outside, and the sandbox cannot follow that"
            )
        };
        let is_gone = |held| match open_directory(plan.workspace()) {
            Ok(present) => !is_same(held, &present),
            Err(error) => matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        };
        if self.workspace.as_ref().is_some_and(is_gone) {
            return Err(lost(plan.workspace()));
        }
        for Mount { path, kind, seen } in self.mounts.lock().await.iter_mut() {
            let (present, metadata) = (Sight::at(path), path.symlink_metadata());
            if present == *seen && metadata.is_ok() {
                continue;
            }
            // A new link would lead elsewhere. A directory that we cannot search, the backend can.
            let can_be_held = match &metadata {
                Ok(it) if it.is_dir() => *kind == FileKind::Directory,
                Ok(it) => *kind == FileKind::File && !it.is_symlink(),
                Err(error) => error.kind() == ErrorKind::PermissionDenied,
            };
            // An edit in place is no reason to end the session of a backend that cannot tell.
            let is_the_same = metadata.is_ok() && present.identity == seen.identity;
            let access = plan.rule_for(&path).access;
            if !(can_be_held && guard_again(running, path, access).await || is_the_same) {
                return Err(lost(path));
            }
            *seen = present;
        }
        Ok(())
    }
}

impl Sight {
    fn at(path: &Path) -> Self {
        let file = path.symlink_metadata().ok().filter(|it| !it.is_dir());
        Sight {
            identity: Zone::mounted_on(path),
            changed: file.as_ref().and_then(host::changed_at),
        }
    }
}

/// Through its `.`, so that a FIFO in its place cannot block us.
fn open_directory(path: &Path) -> io::Result<File> {
    File::open(path.join("."))
}
