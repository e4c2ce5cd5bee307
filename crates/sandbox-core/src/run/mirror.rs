//! Giving a workspace's own stores what the host's already have, mostly as links.
//!
//! Earlier commands wrote those stores, so every change is made from a directory's descriptor, and
//! cannot leave it. Whatever fails only leaves a tool with more to download.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, FileType, OpenOptions};
use rustix::fs::{Mode, OFlags, fchmod};

use crate::plan::{Caches, Store, Way};
use crate::{Access, Plan};

/// The most entries that are looked at in one store, and how deep.
const MOST: usize = 500_000;
const DEEPEST: usize = 16;
/// A larger file is linked, whatever its store says.
const LARGEST_COPY: u64 = 16 << 20;
/// How often a store is looked at that gives no sign of a change.
const PERIOD: Duration = Duration::from_secs(60);

/// Brings the stores of `caches` up to date.
pub(super) fn refresh(plan: &Plan, caches: &Caches) {
    // An earlier command may have locked it.
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let _ =
        rustix::fs::open(&caches.dir, flags, Mode::empty()).and_then(|dir| fchmod(dir, Mode::RWXU));
    for (store, host) in &caches.stores {
        if let Err(error) = refresh_one(plan, &caches.dir, store, host) {
            tracing::debug!(store = store.variable, %error, "the host's store was not mirrored");
        }
    }
}

/// A file beside the caches, which the command cannot write, has the time of the last refresh.
fn refresh_one(plan: &Plan, caches: &Path, store: &Store, host: &Path) -> io::Result<()> {
    let notes = caches.parent().unwrap_or(caches);
    let changed = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    let last = changed(&notes.join(store.variable)).filter(|_| caches.join(store.dir).exists());
    let sign = store.sign.and_then(|sign| changed(&host.join(sign)));
    let is_due = match (last, sign) {
        (None, _) => host.is_dir(),
        (Some(last), Some(sign)) => sign >= last,
        (Some(last), None) => SystemTime::now() > last + PERIOD,
    };
    if !is_due {
        return Ok(());
    }
    let open = |dir| Dir::open_ambient_dir(dir, cap_std::ambient_authority());
    let (notes, caches, draft) = (open(notes)?, open(caches)?, draft());
    caches.create_dir_all(store.dir)?;
    let own = caches.open_dir(store.dir)?;
    notes.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
    Mirror { plan, store, left: MOST }.directory(host, true, &own, &[]);
    notes.rename(&draft, &notes, store.variable)
}

fn draft() -> String {
    format!(".draft-{:016x}", fastrand::u64(..))
}

struct Mirror<'a> {
    plan: &'a Plan,
    store: &'a Store,
    left: usize,
}

impl Mirror<'_> {
    /// `names` lead to `host` and to `own` from the tops of their stores. Unless `host` `is_listed` in
    /// its parent, a command chose the name, which may be a hidden one's in another case.
    fn directory(&mut self, host: &Path, is_listed: bool, own: &Dir, names: &[&str]) {
        let mut entries = BTreeMap::<_, (Option<fs::FileType>, Option<FileType>)>::new();
        let theirs = is_listed.then(|| fs::read_dir(host).ok()).flatten();
        for entry in theirs.into_iter().flatten().flatten().take(self.left) {
            entries.entry(entry.file_name()).or_default().0 = entry.file_type().ok();
        }
        for entry in own.entries().into_iter().flatten().flatten().take(self.left) {
            entries.entry(entry.file_name()).or_default().1 = entry.file_type().ok();
        }
        self.left = self.left.saturating_sub(entries.len());
        for (name, kinds) in entries.iter().filter_map(|(name, it)| Some((name.to_str()?, *it))) {
            let _ = self.entry(&host.join(name), own, &[names, &[name]].concat(), kinds);
        }
    }

    fn entry(
        &mut self,
        host: &Path,
        own: &Dir,
        names: &[&str],
        (theirs, ours): (Option<fs::FileType>, Option<FileType>),
    ) -> io::Result<()> {
        let (way, name) = ((self.store.way)(names), names[names.len() - 1]);
        if way == Way::Skip || self.plan.rule_for(host).access == Access::None {
            return Ok(());
        }
        let is_dir = theirs.map_or(ours.is_some_and(|it| it.is_dir()), |it| it.is_dir());
        match (theirs, ours) {
            _ if is_dir && way != Way::Whole && names.len() < DEEPEST => {
                if ours.is_none() {
                    // Another run may be doing the same.
                    let _ = own.create_dir(name);
                }
                self.directory(host, theirs.is_some(), &own.open_dir(name)?, names);
                Ok(())
            }
            (Some(kind), _) if kind.is_file() && way == Way::Copy => copy(host, own, name),
            (Some(_), None) => own.symlink_contents(host, name),
            // The tool would otherwise write through a link to what the host has thrown away.
            (None, Some(kind)) if kind.is_symlink() && own.read_link_contents(name)? == host => {
                own.remove_file(name)
            }
            _ => Ok(()),
        }
    }
}

/// Copies `host` unless `own` has a newer file.
fn copy(host: &Path, own: &Dir, name: &str) -> io::Result<()> {
    let original = host.symlink_metadata()?;
    let ours = own.symlink_metadata(name).and_then(|it| it.modified());
    if ours.ok().map(|it| it.into_std()) > Some(original.modified()?) {
        return Ok(());
    }
    if original.len() > LARGEST_COPY {
        return own.symlink_contents(host, name);
    }
    let (mut from, draft) = (File::open(host)?, draft());
    let mut to = own.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
    let copied = io::copy(&mut from, &mut to).and_then(|_| own.rename(&draft, own, name));
    copied.inspect_err(|_| drop(own.remove_file(&draft)))
}
