//! Noticing that the host has replaced a file to which the session is bound.
//!
//! A mount or a Landlock rule holds a file, and not its name. A session lasts for hours, in which an
//! editor saves a guarded file by renaming another over it, or the user clones the workspace anew. So
//! each command first checks these files. The watcher does the same for git's own.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use provebox_git::Zone;
use tokio::sync::Mutex;

use crate::audit::{Hold, guard_again};
use crate::text::show;
use crate::{Access, FileKind, Origin, Plan, Rule, Running, paths};

/// Each path, with what identifies the file that is held there.
pub(super) struct Bindings(Mutex<Vec<(PathBuf, Zone)>>);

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
        let workspace = plan.rule_for(plan.workspace());
        let is_granted = workspace.path == plan.workspace() && workspace.access != Access::None;
        let (mut bound, pinned) = (BTreeSet::new(), plan.pinned());
        bound.extend(is_granted.then_some(plan.workspace()));
        for guard in plan.rules().iter().filter(is_mounted) {
            bound.insert(&guard.path);
            bound.extend(guard.path.ancestors().filter(|dir| pinned.contains(dir)));
        }
        let bindings = bound.into_iter().map(|path| (path.into(), Zone::mounted_on(path)));
        Bindings(Mutex::new(bindings.collect()))
    }

    /// Puts back each guard that has fallen off. The error says why the session must end instead.
    pub(super) async fn mend(&self, plan: &Plan, running: &dyn Running) -> Result<(), String> {
        for (path, held) in self.0.lock().await.iter_mut() {
            let present = Zone::mounted_on(path);
            if present == *held {
                continue;
            }
            let access = plan.rule_for(&path).access;
            if !is_simple_guard(plan, path) || !guard_again(running, path, access).await {
                return Err(format!(
                    "{} was replaced or removed from outside, and the sandbox cannot follow that",
                    show(&path)
                ));
            }
            *held = present;
        }
        Ok(())
    }
}

/// Whether one mount on what is at `path` now does all that the plan asks there.
fn is_simple_guard(plan: &Plan, path: &Path) -> bool {
    let [rule] = paths::beneath(plan.rules(), |rule| &rule.path, path) else { return false };
    let is_alike = path.symlink_metadata().is_ok_and(|present| match rule.kind {
        FileKind::File => present.is_file(),
        FileKind::Directory => present.is_dir() && rule.access == Access::Read,
        FileKind::Link | FileKind::Absent => false,
    });
    rule.guard && rule.path == path && is_alike
}
