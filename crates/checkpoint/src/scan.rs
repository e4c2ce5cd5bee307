//! From the files to a saved tree.
//!
//! A first pass only looks, so a tree that is too large is refused before anything is copied. A second
//! reads the files that are not known by their stamps.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Read};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata, MetadataExt};
use rustix::io::Errno;

use crate::objects::{SMALL, on_disk};
use crate::place::{self, Place};
use crate::record::now;
use crate::tree::{Body, Entries, Listing, Node, Reason, Slot, Stamp, names};
use crate::{Scope, Store, Zone};

const REBUILDABLE: [&str; 2] = ["node_modules", "__pycache__"];
/// What a virtual environment has at its top.
const ENVIRONMENTS: [&str; 2] = ["pyvenv.cfg", "conda-meta"];
const TAG: &str = "CACHEDIR.TAG";
const SIGNATURE: &str = "Signature: 8a477f597d28d172789f06886806bc55";
/// What stands for a file between the passes, and stays if there is no room for it.
const UNREAD: Reason = Reason::TooMuch;

/// Why a tree is scanned, which decides what counts as rebuildable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// Whatever looks so.
    Before,
    /// Only what was so before the command.
    After,
    /// Whatever looks so, and is covered in no guide.
    Undo,
}

/// Earlier trees, the latest first.
type Guides<'a> = [Option<&'a Node>; 2];
/// It is told how many bytes have been read, and of how many. It returns whether to go on.
pub(crate) type Watch<'a> = &'a mut dyn FnMut(u64, u64) -> bool;

struct Scan<'a> {
    store: &'a Store,
    scope: &'a Scope,
    zones: BTreeMap<&'a Path, Zone>,
    occasion: Occasion,
    is_trusted: bool,
    is_root: bool,
    watch: Watch<'a>,
    /// How many more entries may be met. Those of a guide count only before a command.
    room: u64,
    /// The rebuildable directories of the guides, which stay so if a command moves them.
    rebuildable: BTreeSet<Stamp>,
    is_crowded: bool,
    /// Whether something was met that the guide left out. It may be a command's, which must not be able
    /// to block the next, so what is past a limit is then only named.
    is_lenient: bool,
    size: u64,
    /// The part of `size` that need not be read.
    known: u64,
    unread: u64,
    read: u64,
}

/// Where the first pass is.
#[derive(Clone, Copy)]
struct Way<'a> {
    path: &'a Path,
    zone: Zone,
    depth: usize,
    guides: Guides<'a>,
}

impl Store {
    /// Records `scope` as it is now, with `guides` from the record `number`. The store must be held.
    pub(crate) fn scan(
        &self,
        scope: &Scope,
        occasion: Occasion,
        (number, guides): (u64, Guides<'_>),
        watch: Watch<'_>,
    ) -> io::Result<Node> {
        let mut scan = Scan {
            zones: scope.zones.iter().map(|(path, zone)| (path.as_ref(), *zone)).collect(),
            is_trusted: self.trusts(number),
            is_root: rustix::process::geteuid().is_root(),
            room: self.limits.entries,
            rebuildable: BTreeSet::new(),
            is_crowded: false,
            is_lenient: occasion != Occasion::Before,
            size: 0,
            known: 0,
            unread: 0,
            read: 0,
            store: self,
            scope,
            occasion,
            watch,
        };
        for guide in guides.into_iter().filter(|_| occasion != Occasion::Before) {
            guide.each(&mut |node| {
                scan.room = scan.room.saturating_sub((occasion == Occasion::After).into());
                scan.rebuildable
                    .extend((Some(node).left() == Some(Reason::Rebuildable)).then_some(node.stamp));
            });
        }
        let mut entries = Entries::new();
        for root in &scope.roots {
            let (path, guides) = (Path::new(root), guides.map(|top| top.child(root)));
            let zone = scan.zones.get(path).copied().unwrap_or(Zone::Covered);
            let mut node = place::at(path, |place| {
                let metadata = place.metadata()?.ok_or(ErrorKind::NotFound)?;
                if !metadata.is_dir() {
                    return Err(ErrorKind::NotADirectory.into());
                }
                scan.directory(place, &metadata, Way { path, zone, depth: 0, guides })
            });
            // A worktree's own files can be restored after its repository has moved. That may come
            // back, so it is not recorded as gone.
            if occasion == Occasion::Undo && path != scope.workspace() {
                let unseen = Some(Node::bare(Body::Left(Reason::Unreadable)));
                node = place::if_present(node).map(|found| found.unwrap_or(unseen));
            }
            let failed =
                |error: io::Error| io::Error::new(error.kind(), format!("{path:?}: {error}"));
            entries.extend(node.map_err(failed)?.map(|node| (root.clone(), node)));
        }
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        let limits = self.limits;
        if !scan.is_lenient && (scan.is_crowded || scan.size > limits.bytes) {
            let (bytes, count) = (mebibytes(limits.bytes), limits.entries);
            let problem = format!("it has more than {bytes} or {count} entries");
            return Err(io::Error::new(ErrorKind::FileTooLarge, scan.advise(problem, &entries)));
        }
        let saved = scan.read_all(&mut entries);
        let mut top = Node::bare(Body::Dir(Listing { entries, ..Listing::default() }));
        let saved = saved.and_then(|()| self.charge(self.save(&mut top)?));
        match saved {
            Err(error)
                if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) =>
            {
                let problem = format!("the disk of {:?} is full; free some space", self.dir);
                Err(io::Error::new(error.kind(), scan.advise(problem, Some(&top).entries())))
            }
            saved => saved.map(|()| top),
        }
    }
}

impl Scan<'_> {
    fn look(&mut self, place: Place<'_>, parent: &Way<'_>, zone: Zone) -> io::Result<Option<Node>> {
        let guides = parent.guides.map(|guide| guide.child(place.name));
        let metadata = match place.metadata() {
            Ok(Some(metadata)) => metadata,
            Ok(None) => return Ok(None),
            Err(error) => return Ok(failure(error)?.map(Node::bare)),
        };
        let body = if metadata.is_symlink() {
            match place.dir.read_link_contents(place.name) {
                Ok(target) => Some(Body::Link(target.into())),
                Err(error) => failure(error)?,
            }
        } else if self.is_beyond_a_command(&metadata) {
            Some(Body::Left(Reason::Unreadable))
        } else if metadata.is_dir() {
            let path = &parent.path.join(place.name);
            // A worktree can lie in its repository's git directory.
            if self.scope.roots.iter().any(|root| root == path) {
                return Ok(None);
            }
            return self.directory(
                place,
                &metadata,
                Way { path, zone, depth: parent.depth + 1, guides },
            );
        } else if !metadata.is_file() {
            Some(Body::Left(Reason::Special))
        } else if metadata.len() > self.store.limits.file {
            Some(Body::Left(Reason::TooLarge))
        } else {
            self.size += metadata.len();
            self.is_lenient |= guides[0].left().is_some();
            let known = guides[0].filter(|it| self.is_trusted && it.stamp == Stamp::of(&metadata));
            Some(match known.map(|it| &it.body) {
                Some(body @ Body::File { is_settled: true, .. }) => {
                    self.known += metadata.len();
                    body.clone()
                }
                _ => {
                    self.unread += on_disk(metadata.len());
                    Body::Left(UNREAD)
                }
            })
        };
        Ok(body.map(|body| Node::new(&metadata, body)))
    }

    /// A command has none of root's capabilities. A patch must not show it what only those can read.
    fn is_beyond_a_command(&self, metadata: &Metadata) -> bool {
        let wanted =
            if metadata.is_dir() { 0o5 } else { 0o4 } << if metadata.gid() == 0 { 3 } else { 0 };
        self.is_root && metadata.uid() != 0 && metadata.mode() & wanted != wanted
    }

    fn directory(
        &mut self,
        place: Place<'_>,
        metadata: &Metadata,
        way: Way<'_>,
    ) -> io::Result<Option<Node>> {
        self.go_on()?;
        let leave = |reason| Ok(Some(Node::new(metadata, Body::Left(reason))));
        let birth = Stamp::of_birth(metadata);
        let stamp = birth.unwrap_or_default();
        let rebuildable = Ok(Some(Node { stamp, ..Node::bare(Body::Left(Reason::Rebuildable)) }));
        let is_kept = way.guides[0].listing().is_some_and(|listing| listing.is_kept);
        let was_left = way.guides.iter().any(|guide| guide.left() == Some(Reason::Rebuildable));
        let may_be_left = match self.occasion {
            _ if way.depth == 0 => false,
            Occasion::Before => !is_kept,
            _ if was_left || birth.is_some_and(|it| self.rebuildable.contains(&it)) => {
                return rebuildable;
            }
            Occasion::After => false,
            Occasion::Undo => !way.guides.iter().any(|guide| guide.is_dir()),
        };
        let may_be_left = may_be_left && self.scope.git_directory(way.path).is_none();
        if may_be_left && REBUILDABLE.iter().any(|name| place.name == *name) {
            return rebuildable;
        } else if way.depth > self.store.limits.depth {
            return leave(Reason::TooDeep);
        }
        let listed = place.open_dir().and_then(|dir| Ok((self.names(&dir, way.guides)?, dir)));
        let ((names, is_partial), dir) = match listed {
            Ok(listed) => listed,
            Err(error) => return Ok(failure(error)?.map(|body| Node::new(metadata, body))),
        };
        let has =
            |name: &str| names.binary_search_by(|it| it.as_os_str().cmp(name.as_ref())).is_ok();
        let is_marked =
            (ENVIRONMENTS.into_iter().any(has) || has(TAG) && is_tagged(&dir)) && !has(".git");
        if may_be_left && is_marked {
            return rebuildable;
        }
        self.is_crowded |= is_partial;
        self.is_lenient |= way.guides[0].left().is_some()
            || way.guides[0].listing().is_some_and(|it| it.is_partial);
        let held_work = self.occasion == Occasion::After && !way.guides[0].entries().is_empty();
        let is_kept = is_marked && (is_kept || held_work);

        let has_zones = self.zones_beneath(way.path).next().is_some() || way.zone != Zone::Covered;
        let mut entries = Entries::with_capacity(names.len());
        for name in names {
            let place = Place { dir: &dir, name: &name };
            let node = match has_zones {
                true => self.look_among_zones(place, &way)?,
                false => self.look(place, &way, Zone::Covered)?,
            };
            entries.extend(node.map(|node| (name, node)));
        }
        let listing = Listing { parts: Vec::new(), is_kept, is_partial, entries };
        Ok(Some(Node::new(metadata, Body::Dir(listing))))
    }

    fn look_among_zones(&mut self, place: Place<'_>, parent: &Way<'_>) -> io::Result<Option<Node>> {
        let path = parent.path.join(place.name);
        let own = self.zones.get(&*path).copied();
        let zone = own.unwrap_or(parent.zone);
        if zone == Zone::Covered || self.zones_beneath(&path).any(|it| it == Zone::Covered) {
            return self.look(place, parent, zone);
        }
        Ok((own == Some(Zone::Hidden)).then(|| Node::bare(Body::Left(Reason::Hidden))))
    }

    fn zones_beneath(&self, dir: &Path) -> impl Iterator<Item = Zone> {
        let later = self.zones.range::<Path, _>((Bound::Excluded(dir), Bound::Unbounded));
        later.take_while(move |(path, _)| path.starts_with(dir)).map(|(_, zone)| *zone)
    }

    /// The sorted names in `dir`, and whether some were left out. A flood of new ones never hides one
    /// that was covered.
    fn names(&mut self, dir: &Dir, guides: Guides<'_>) -> io::Result<(Vec<OsString>, bool)> {
        let (mut all, mut is_partial) = (Vec::new(), false);
        for entry in dir.entries()? {
            let name = entry?.file_name();
            if self.occasion == Occasion::Before
                || guides.iter().all(|it| it.child(&name).is_none())
            {
                is_partial = self.room == 0;
                if is_partial {
                    all.extend(names(&guides).into_iter().map(OsStr::to_owned));
                    break;
                }
                self.room -= 1;
            }
            all.push(name);
        }
        all.sort_unstable();
        all.dedup();
        Ok((all, is_partial))
    }

    fn read_all(&mut self, roots: &mut Entries) -> io::Result<()> {
        self.store.charge(self.unread.min(self.store.limits.bytes) + 4096)?;
        for (root, node) in roots.iter_mut().filter(|(_, node)| has_unread(node)) {
            place::at(root.as_ref(), |place| self.read(place, node))?;
        }
        Ok(())
    }

    /// Reads the unread files at or beneath `place`, and tells whether that is still there.
    fn read(&mut self, place: Place<'_>, node: &mut Node) -> io::Result<bool> {
        self.go_on()?;
        let error = match &mut node.body {
            Body::Dir(listing) => match place.open_dir() {
                Ok(dir) => {
                    let mut result = Ok(true);
                    listing.entries.retain_mut(|(name, child)| {
                        if result.is_err() || !has_unread(child) {
                            return true;
                        }
                        result = self.read(Place { dir: &dir, name }, child);
                        !matches!(result, Ok(false))
                    });
                    return result.map(|_| true);
                }
                Err(error) => error,
            },
            _ => match self.read_file(place)? {
                Ok(read) => {
                    *node = read;
                    return Ok(true);
                }
                Err(error) => error,
            },
        };
        Ok(failure(error)?.map(|body| node.body = body).is_some())
    }

    /// The inner error is the file's, and the outer the store's.
    fn read_file(&mut self, place: Place<'_>) -> io::Result<io::Result<Node>> {
        let began = now();
        let (file, metadata) = match place.open_file() {
            Ok(opened) => opened,
            Err(error) => return Ok(Err(error)),
        };
        let (size, limits) = (metadata.len(), &self.store.limits);
        // Large files get only the room that is left, and so never take that of small ones.
        let taken = if size > SMALL && self.occasion != Occasion::Undo { self.known } else { 0 };
        let most = if size > SMALL { limits.bytes } else { limits.bytes * 2 };
        let reason = match () {
            () if self.is_beyond_a_command(&metadata) => Reason::Unreadable,
            () if size > limits.file => Reason::TooLarge,
            () if self.is_lenient && taken + self.read + size > most => UNREAD,
            () => {
                self.read += on_disk(size);
                let is_settled = is_settled(Stamp::of(&metadata), began);
                let id = self.store.put_file(&file, size)?;
                return Ok(id.map(|id| Node::new(&metadata, Body::File { id, is_settled })));
            }
        };
        Ok(Ok(Node::new(&metadata, Body::Left(reason))))
    }

    fn go_on(&mut self) -> io::Result<()> {
        (self.watch)(self.read, self.unread).then_some(()).ok_or(ErrorKind::Interrupted.into())
    }

    /// `problem`, with the largest paths and how to leave them out.
    fn advise(&self, problem: String, roots: &[(OsString, Node)]) -> String {
        let mut all: Vec<(PathBuf, (u64, u64))> = Vec::new();
        for (root, node) in roots {
            let entries = Some(node).entries().iter();
            all.extend(
                entries.map(|(name, it)| {
                    (self.scope.relative(&Path::new(root).join(name)), weight(it))
                }),
            );
        }
        all.sort_by_key(|(_, (bytes, count))| std::cmp::Reverse(bytes + count * 4096));
        let largest = all.iter().take(5).map(|(path, (bytes, count))| {
            format!("{path:?} ({}, {count} entries)", mebibytes(*bytes))
        });
        format!(
            "{problem}. The largest paths are {}. To leave one out, name it with --protect or --hide, \
             or put a file {TAG} in it that has the line `{SIGNATURE}`",
            Vec::from_iter(largest).join(", ")
        )
    }
}

/// What to record of an entry that gave `error`: nothing, if it has gone. A fault of our own is no
/// fact about it.
fn failure(error: io::Error) -> io::Result<Option<Body>> {
    match Errno::from_io_error(&error) {
        Some(Errno::NOENT) => Ok(None),
        Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM) => Err(error),
        _ => Ok(Some(Body::Left(Reason::Unreadable))),
    }
}

/// Whether a write after the microsecond `read` must give another stamp. The kernel's clock ticks at
/// least every 10 ms, and a file system that keeps no fraction may count in steps of two seconds.
fn is_settled(Stamp { changed: (seconds, nanoseconds), .. }: Stamp, read: u64) -> bool {
    let tick = if nanoseconds == 0 { 2_020_000 } else { 30_000 };
    i128::from(seconds) * 1_000_000 + i128::from(nanoseconds / 1000) + tick < read.into()
}

fn is_tagged(dir: &Dir) -> bool {
    let (mut start, tag) = ([0; SIGNATURE.len()], Place { dir, name: TAG.as_ref() });
    tag.open_file().and_then(|(mut file, _)| file.read_exact(&mut start)).is_ok()
        && start == SIGNATURE.as_bytes()
}

fn has_unread(node: &Node) -> bool {
    Some(node).left() == Some(UNREAD) || Some(node).entries().iter().any(|(_, it)| has_unread(it))
}

/// The bytes and the entries that would be recorded at and beneath `node`.
fn weight(node: &Node) -> (u64, u64) {
    let is_file = matches!(node.body, Body::File { .. } | Body::Left(UNREAD));
    let own = (if is_file { node.stamp.size } else { 0 }, 1);
    Some(node).entries().iter().map(|(_, it)| weight(it)).fold(own, |a, b| (a.0 + b.0, a.1 + b.1))
}

fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", bytes.div_ceil(1 << 20))
}
