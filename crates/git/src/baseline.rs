//! What was the user's own when a run began, and where its command can write.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use crate::scope::Scope;
use crate::sys::Stamp;
use crate::wire::{Reader, Writer};

/// Changes with the encoding, and with what a mark is made from.
const FORMAT: &[u8] = b"provebox git journal 1\n";

/// A digest of one armed thing: what it is, where, and its content.
pub(crate) type Mark = u128;

/// A journal holds marks and not settings, since other commands can read it. To pass off its own
/// text as the user's, a command would need a second input with the same 128 bits.
#[expect(deprecated, reason = "SipHash-2-4 is the one hash in std that stays the same")]
pub(crate) fn mark(parts: &[&[u8]]) -> Mark {
    let half = |key| {
        let mut hasher = std::hash::SipHasher::new_with_keys(key, !key);
        for part in parts {
            hasher.write_u64(part.len() as u64);
            hasher.write(part);
        }
        Mark::from(hasher.finish())
    };
    half(1) << 64 | half(2)
}

/// How the sandbox treats a path and what is beneath it, down to the next zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    /// The command can write there.
    Writable,
    /// It cannot, and nothing there is ours to change.
    Closed,
    /// It cannot write at this path, whatever comes to be there.
    HeldByName,
    /// It cannot write the file with this identity. A mount holds that, and falls off when the
    /// host replaces the file or a directory above it.
    HeldByMount(u64),
}

impl Zone {
    /// The zone of a mount on what is at `path` now.
    pub fn mounted_on(path: &Path) -> Self {
        identity(path).map_or(Zone::Writable, Zone::HeldByMount)
    }
}

/// It takes in the directories above, since a file that is moved to a new one leaves its mount behind.
pub(crate) fn identity(path: &Path) -> Option<u64> {
    let stamp = |path: &Path| path.symlink_metadata().ok().map(|metadata| Stamp::of(&metadata));
    let mut hasher = DefaultHasher::new();
    stamp(path)?.identity.hash(&mut hasher);
    for dir in path.ancestors().skip(1) {
        stamp(dir)?.inode.hash(&mut hasher);
    }
    Some(hasher.finish())
}

/// What a walk during or after one run is compared with.
#[derive(Clone, Debug, Default)]
pub struct Baseline {
    pub(crate) scope: Scope,
    /// When the first walk began.
    pub(crate) began: u64,
    pub(crate) marks: BTreeSet<Mark>,
    /// The directories where the first walk looked for a `.git`.
    pub(crate) roots: BTreeSet<PathBuf>,
    /// How much work the first walk had with what lies in the write grants.
    pub(crate) weight: u64,
    pub(crate) zones: BTreeMap<PathBuf, Zone>,
    /// The process that runs the command.
    pub(crate) caller: u32,
    /// For a run that was killed with its watcher: what changed after this time is not its work.
    pub(crate) ended: Option<u64>,
}

impl Baseline {
    /// Whether the command can have made or changed the real `path`, which `metadata` describes.
    pub(crate) fn can_have_changed(&self, path: &Path, metadata: Option<&Metadata>) -> bool {
        let stamp = metadata.map(Stamp::of);
        if stamp.zip(self.ended).is_some_and(|(stamp, ended)| stamp.changed > ended) {
            return false;
        }
        // A hard link leads around a guard.
        let has_other_names = stamp.is_some_and(|stamp| stamp.has_other_names);
        match path.ancestors().find_map(|dir| self.zones.get_key_value(dir)) {
            None | Some((_, Zone::Closed)) => false,
            Some((_, Zone::Writable)) => true,
            Some((_, Zone::HeldByName)) => has_other_names,
            Some((guard, Zone::HeldByMount(held))) => {
                has_other_names || identity(guard) != Some(*held)
            }
        }
    }

    /// The guards that mounts hold, each with the identity of the file that was there first.
    #[cfg(unix)]
    pub(crate) fn mounts(&self) -> impl Iterator<Item = (&Path, u64)> {
        self.zones.iter().filter_map(|(path, zone)| match zone {
            Zone::HeldByMount(identity) => Some((path.as_path(), *identity)),
            _ => None,
        })
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut writer = Writer(FORMAT.to_vec());
        self.scope.encode(&mut writer);
        writer
            .number(self.began)
            .bytes(&Vec::from_iter(self.marks.iter().flat_map(|it| it.to_le_bytes())));
        writer.paths(&Vec::from_iter(self.roots.iter().cloned())).number(self.weight);
        writer.number(self.zones.len() as u64);
        for (path, zone) in &self.zones {
            let (kind, identity) = match *zone {
                Zone::Writable => (0, 0),
                Zone::Closed => (1, 0),
                Zone::HeldByName => (2, 0),
                Zone::HeldByMount(identity) => (3, identity),
            };
            writer.path(path).number(kind).number(identity);
        }
        writer.number(self.caller.into());
        writer.0
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let reader = &mut Reader(bytes.strip_prefix(FORMAT)?);
        let zone = |reader: &mut Reader<'_>| {
            let (path, kind, identity) = (reader.path()?, reader.number()?, reader.number()?);
            let all = [Zone::Writable, Zone::Closed, Zone::HeldByName, Zone::HeldByMount(identity)];
            Some((path, *all.get(kind as usize)?))
        };
        Some(Baseline {
            scope: Scope::decode(reader)?,
            began: reader.number()?,
            marks: reader
                .bytes()?
                .as_chunks()
                .0
                .iter()
                .map(|&it| Mark::from_le_bytes(it))
                .collect(),
            roots: reader.paths()?.into_iter().collect(),
            weight: reader.number()?,
            zones: reader.list(zone)?.into_iter().collect(),
            caller: reader.number()?.try_into().ok()?,
            ended: None,
        })
    }
}
