//! A recorded tree, and how two differ.
//!
//! These types are the stored format, by the order of their fields and variants. A change to one needs
//! a new version of the store.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Metadata, MetadataExt};
use serde::{Deserialize, Serialize};

use crate::ChangeKind;

/// The keyed BLAKE3 hash of an object.
pub(crate) type Id = [u8; 32];
/// A directory's entries, sorted by name.
pub(crate) type Entries = Vec<(OsString, Node)>;

/// What is at one path. The top of a tree is a directory whose names are the covered ones' whole paths.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Node {
    pub(crate) mode: u32,
    pub(crate) owner: (u32, u32),
    pub(crate) stamp: Stamp,
    pub(crate) body: Body,
}

/// What shows that a file has not been written. A command can set its mtime, but not its ctime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(crate) struct Stamp {
    inode: u64,
    pub(crate) size: u64,
    pub(crate) changed: (i64, i64),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) enum Body {
    /// It is not settled if it was written so lately that another write could get the same stamp.
    File {
        id: Id,
        is_settled: bool,
    },
    Link(OsString),
    Dir(Listing),
    /// Its content was not recorded.
    Left(Reason),
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Listing {
    /// The objects that hold its entries, once it has been saved.
    pub(crate) parts: Vec<Id>,
    /// Whether it was a command that marked it as rebuildable, so that it stays covered.
    pub(crate) is_kept: bool,
    /// Whether it has new entries beyond the limit.
    pub(crate) is_partial: bool,
    #[serde(skip)]
    pub(crate) entries: Entries,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Reason {
    Rebuildable,
    Hidden,
    Unreadable,
    Special,
    TooLarge,
    TooDeep,
    TooMuch,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Reason::Rebuildable => "it can be rebuilt",
            Reason::Hidden => "it is hidden",
            Reason::Unreadable => "it cannot be read",
            Reason::Special => "it is a FIFO, a socket or a device",
            Reason::TooLarge => "it is too large",
            Reason::TooDeep => "it is nested too deeply",
            Reason::TooMuch => "a command has added more than a checkpoint holds",
        })
    }
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        Stamp { inode: metadata.ino(), size: metadata.len(), changed }
    }

    /// What a directory is known by wherever it is moved. An inode's number alone is soon used again.
    pub(crate) fn of_birth(metadata: &Metadata) -> Option<Self> {
        let born =
            metadata.created().ok()?.into_std().duration_since(std::time::UNIX_EPOCH).ok()?;
        let changed = (born.as_secs() as i64, born.subsec_nanos().into());
        Some(Stamp { inode: metadata.ino(), size: 0, changed })
    }
}

impl Node {
    pub(crate) fn new(metadata: &Metadata, body: Body) -> Self {
        let (mode, owner) = (metadata.mode() & 0o7777, (metadata.uid(), metadata.gid()));
        // Theirs changes with no change to what is recorded.
        let is_restless = matches!(body, Body::Dir(_) | Body::Left(Reason::Special));
        let stamp = if is_restless { Stamp::default() } else { Stamp::of(metadata) };
        Node { mode, owner, stamp, body }
    }

    /// One that says nothing of the file.
    pub(crate) fn bare(body: Body) -> Self {
        Node { mode: 0, owner: (0, 0), stamp: Stamp::default(), body }
    }
}

/// What may be at a path.
pub(crate) trait Slot<'a>: Copy {
    fn node(self) -> Option<&'a Node>;

    fn listing(self) -> Option<&'a Listing> {
        match &self.node()?.body {
            Body::Dir(listing) => Some(listing),
            _ => None,
        }
    }

    fn is_dir(self) -> bool {
        self.listing().is_some()
    }

    fn left(self) -> Option<Reason> {
        match self.node()?.body {
            Body::Left(reason) => Some(reason),
            _ => None,
        }
    }

    fn entries(self) -> &'a [(OsString, Node)] {
        self.listing().map_or(&[], |listing| &listing.entries)
    }

    fn child(self, name: &OsStr) -> Option<&'a Node> {
        let entries = self.entries();
        entries.binary_search_by(|(it, _)| it.as_os_str().cmp(name)).ok().map(|at| &entries[at].1)
    }

    /// Tells `visit` of it and of all beneath it.
    fn each(self, visit: &mut dyn FnMut(&Node)) {
        self.node().into_iter().for_each(&mut *visit);
        self.entries().iter().for_each(|(_, child)| Some(child).each(visit));
    }

    fn is_git_directory(self) -> bool {
        ["HEAD", "objects", "refs"].iter().all(|name| self.child(name.as_ref()).is_some())
    }
}

impl<'a> Slot<'a> for Option<&'a Node> {
    fn node(self) -> Option<&'a Node> {
        self
    }
}

/// The names in any of `dirs`.
pub(crate) fn names<'a>(dirs: &[Option<&'a Node>]) -> BTreeSet<&'a OsStr> {
    dirs.iter().flat_map(|dir| dir.entries()).map(|(name, _)| name.as_os_str()).collect()
}

/// Whether the two are the same, apart from what is beneath them.
pub(crate) fn is_same(one: Option<&Node>, other: Option<&Node>) -> bool {
    let (Some(one), Some(other)) = (one, other) else { return one.is_none() && other.is_none() };
    let has_same_mode = one.mode == other.mode;
    match (&one.body, &other.body) {
        (Body::Link(one), Body::Link(other)) => one == other,
        (Body::File { id, .. }, Body::File { id: other, .. }) => has_same_mode && id == other,
        (Body::Dir(_), Body::Dir(_)) => has_same_mode,
        (Body::Dir(_), _) | (_, Body::Dir(_)) => false,
        (Body::Left(_), _) | (_, Body::Left(_)) => has_same_mode && one.stamp == other.stamp,
        _ => false,
    }
}

/// Whether two saved nodes are the same, with all beneath them.
pub(crate) fn is_alike(one: Option<&Node>, other: Option<&Node>) -> bool {
    let has_same_entries = |(one, other): (&Listing, &Listing)| {
        let mut pairs = one.entries.iter().zip(&other.entries);
        one.parts == other.parts
            || one.entries.len() == other.entries.len()
                && pairs.all(|(a, b)| a.0 == b.0 && is_alike(Some(&a.1), Some(&b.1)))
    };
    is_same(one, other) && one.listing().zip(other.listing()).is_none_or(has_same_entries)
}

/// The absolute paths that a user has asked about. With none, all count.
#[derive(Default)]
pub(crate) struct Wanted(pub(crate) Vec<PathBuf>);

impl Wanted {
    pub(crate) fn covers(&self, path: &Path) -> bool {
        self.0.is_empty() || self.0.iter().any(|wanted| path.starts_with(wanted))
    }

    /// Whether it covers `path`, or something beneath.
    pub(crate) fn touches(&self, path: &Path) -> bool {
        self.covers(path) || self.0.iter().any(|wanted| wanted.starts_with(path))
    }
}

/// One changed path.
pub(crate) struct Difference<'a> {
    pub(crate) path: &'a Path,
    pub(crate) before: Option<&'a Node>,
    pub(crate) after: Option<&'a Node>,
}

impl Difference<'_> {
    pub(crate) fn kind(&self) -> ChangeKind {
        match (self.before, self.after) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Removed,
            _ => ChangeKind::Modified,
        }
    }

    /// Tells `visit` of each wanted change at or beneath this path.
    pub(crate) fn each(&self, wanted: &Wanted, visit: &mut dyn FnMut(&Difference<'_>)) {
        let Difference { path, before, after } = *self;
        let parts = [before, after].map(|it| it.listing().map(|listing| &listing.parts));
        let is_same = is_same(before, after);
        if is_same && parts[0] == parts[1] || !wanted.touches(path) {
            return;
        }
        let is_unknown = before.left().or(after.left()).is_some();
        let names = if is_unknown { BTreeSet::new() } else { names(&[before, after]) };
        let is_implied = !names.is_empty() && self.kind() != ChangeKind::Modified;
        if !is_same && !is_implied && wanted.covers(path) {
            visit(self);
        }
        for name in names {
            let (before, after) = (before.child(name), after.child(name));
            if !is_alike(before, after) {
                Difference { path: &path.join(name), before, after }.each(wanted, visit);
            }
        }
    }
}
