//! Keeping the store within its limits.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::Store;
use crate::objects::{PATIENCE, on_disk};
use crate::record::now;
use crate::tree::{Body, Id, Node};

/// The store's size when it was last pruned, and then each addition to it, in eight bytes each.
const USAGE: &str = "usage";
/// How long a run's end waits for others to let it prune. A later run tries again.
const COURTESY: Duration = Duration::from_secs(5);

/// The objects that some records need.
#[derive(Default)]
struct Needed {
    ids: HashSet<Id>,
    /// A file may have the very bytes of a listing, so those that were gone through are noted apart.
    parts: HashSet<Id>,
    size: u64,
}

impl Store {
    /// Counts `bytes` towards the store's size, before they are written.
    pub(crate) fn charge(&self, bytes: u64) -> io::Result<()> {
        if bytes == 0 { Ok(()) } else { self.file(USAGE)?.write_all(&bytes.to_le_bytes()) }
    }

    pub(crate) fn prune_if_due(&self) -> io::Result<()> {
        let (usage, all) = (fs::read(self.dir.join(USAGE))?, self.filed()?);
        let size = usage
            .as_chunks()
            .0
            .iter()
            .map(|it| u64::from_le_bytes(*it))
            .fold(0, u64::saturating_add);
        let is_due = size > self.limits.store
            || usage.len() > 64 << 10
            || all.len() > self.limits.count
            || all.last().is_some_and(|oldest| age(oldest.number) > self.limits.age);
        if is_due { self.prune_soon() } else { Ok(()) }
    }

    pub(crate) fn prune_soon(&self) -> io::Result<()> {
        self.prune_within(COURTESY).map(drop)
    }

    /// Removes the oldest checkpoints until the store is within three quarters of its limits, and then
    /// all that no checkpoint needs. It returns how many checkpoints went.
    pub fn prune(&self) -> io::Result<u64> {
        self.prune_within(PATIENCE)
    }

    fn prune_within(&self, patience: Duration) -> io::Result<u64> {
        let _alone = self.lock("lock", true, patience)?;
        let (mut kept, mut size, mut pruned) = (Needed::default(), 0, 0);
        for (index, filed) in self.filed()?.iter().enumerate() {
            let is_running = File::open(&filed.path)?.try_lock().is_err();
            let mut is_kept = pruned == 0
                && index < (self.limits.count * 3 / 4).max(1)
                && age(filed.number) <= self.limits.age * 3 / 4;
            let mut more = Needed { size: 4096, ..Needed::default() };
            if is_kept || is_running {
                let record = unless_damaged(self.read(filed))?;
                record
                    .iter()
                    .flat_map(|it| it.tops())
                    .try_for_each(|top| self.mark(top, &kept, &mut more))?;
                is_kept &= index == 0 || size + more.size <= self.limits.store / 4 * 3;
            }
            if is_kept || is_running {
                size += more.size;
                kept.ids.extend(more.ids);
                kept.parts.extend(more.parts);
            } else {
                fs::remove_file(&filed.path)?;
                pruned += 1;
            }
        }
        for dir in listing(&self.dir.join("objects"))?.iter().filter(|it| it.is_dir()) {
            for path in listing(dir)? {
                let hex = Vec::from_iter(
                    [dir, &path].map(|it| it.file_name().unwrap_or_default().as_encoded_bytes()),
                )
                .concat();
                if blake3::Hash::from_hex(hex).is_ok_and(|id| !kept.ids.contains(id.as_bytes())) {
                    fs::remove_file(path)?;
                }
            }
        }
        listing(&self.dir.join("drafts"))?.iter().try_for_each(fs::remove_file)?;
        self.file(USAGE)?.set_len(0)?;
        self.charge(size).map(|()| pruned)
    }

    /// Adds to `more` what `node` needs beyond what is `kept`.
    fn mark(&self, node: &Node, kept: &Needed, more: &mut Needed) -> io::Result<()> {
        match &node.body {
            Body::File { id, .. } if !kept.ids.contains(id) && more.ids.insert(*id) => {
                more.size += on_disk(node.stamp.size);
            }
            Body::Dir(listing) => {
                for id in &listing.parts {
                    if !kept.parts.contains(id) && more.parts.insert(*id) {
                        let entries = unless_damaged(self.part(id))?.unwrap_or_default();
                        more.ids.insert(*id);
                        more.size += on_disk(entries.len() as u64 * 100);
                        entries.iter().try_for_each(|(_, child)| self.mark(child, kept, more))?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn age(number: u64) -> Duration {
    Duration::from_micros(now().saturating_sub(number))
}

/// What is damaged leads to nothing. Any other failure must stop the pruning.
fn unless_damaged<T>(read: io::Result<T>) -> io::Result<Option<T>> {
    match read {
        Err(error) if error.kind() == ErrorKind::InvalidData => Ok(None),
        read => read.map(Some),
    }
}

fn listing(dir: &Path) -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.path())).collect(),
    }
}
