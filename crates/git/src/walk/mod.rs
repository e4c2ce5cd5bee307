//! The walk through all that git would enter from the write grants.
//!
//! Each armed thing that it meets is judged. One that a command can have planted becomes a
//! [`Finding`], and is not followed. Any other is the user's: its mark is noted, and the walk goes
//! on to what it names.

mod hooks;
mod leads;
mod look;
mod repository;
mod settings;
mod state;
mod unfinished;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use self::settings::Settings;
use crate::baseline::{Baseline, Mark};
use crate::files::Real;
use crate::scope::Scope;
use crate::sys::Stamp;

/// In the name of all that has been set aside.
pub(crate) const ASIDE: &str = ".set-aside-";

/// Why a walk is made, which decides how far it goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// Before a run.
    Start,
    /// During a run, through the repositories at and above the write grants alone. No command can
    /// make that slow.
    Glance,
    /// During a run, through all repositories.
    Round,
    /// Once the command is gone. It takes in what git may be using while the command runs.
    End,
}

/// Something that must be set aside or mended.
#[derive(Debug)]
pub(crate) struct Finding {
    pub(crate) path: PathBuf,
    pub(crate) fault: Fault,
}

#[derive(Debug)]
pub(crate) enum Fault {
    /// All of it goes, for this reason.
    Planted(&'static str),
    /// The same, and it must leave this directory, where git would find it under any name.
    PlantedIn(PathBuf, &'static str),
    /// The file with this identity goes, and one with only the harmless `rest` takes its place.
    Armed { reason: String, identity: u64, rest: Vec<u8> },
    /// It is a directory with too many entries.
    Crowded,
    /// It cannot be read. If permissions are not the cause, `lead` goes, so that git stays out.
    Unreadable { error: std::io::Error, lead: Option<PathBuf> },
}

/// What names a program for git to run, or another place for it to look.
#[derive(Debug)]
pub struct Guard {
    /// Its real path.
    pub path: PathBuf,
    /// `None` if it does not exist.
    pub is_dir: Option<bool>,
    /// The links on the way there, each with its text.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Whether the sandbox should keep the command from changing it. The others are only watched,
    /// so that a command can remove the worktrees and clones that it made.
    pub is_held: bool,
}

/// What a walk saw.
#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) findings: Vec<Finding>,
    pub(crate) marks: BTreeSet<Mark>,
    /// Whether the user's things include any that a command could have written.
    pub(crate) relies_on_trust: bool,
    pub(crate) roots: BTreeSet<PathBuf>,
    pub(crate) weight: u64,
    pub(crate) guards: Vec<Guard>,
    /// The system's and the user's config files that exist.
    pub(crate) settings: Vec<PathBuf>,
}

/// How the walk came to where it is.
#[derive(Clone, Default)]
struct Way<'a> {
    /// The runs that were watching this place, and so can tell what is new here.
    judges: Vec<&'a Baseline>,
    is_held: bool,
    /// The links that were followed to the git directory.
    links: Vec<(PathBuf, PathBuf)>,
    /// The file that led here.
    lead: Option<PathBuf>,
    /// Whether a command can have written that lead. It then answers for all that is armed here
    /// and not ours to change.
    is_new: bool,
    /// Whether the host has named this place during the run, so that it is in no baseline.
    is_late: bool,
}

/// Somewhere to go.
enum Place {
    /// A directory that may have a `.git`.
    Checkout(PathBuf),
    /// A git directory, and the top of its checkout if that is known.
    Repository(PathBuf, Option<PathBuf>),
}

/// Whose an armed thing is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    User,
    /// The user's, and new since the run began.
    UserSince,
    Command,
}

struct Walk<'a> {
    scope: &'a Scope,
    occasion: Occasion,
    /// A cached index is believed if it last changed before this time.
    trusted_until: u64,
    way: Way<'a>,
    queue: VecDeque<(Place, Way<'a>)>,
    /// What has been gone through, by a word for the step and its paths.
    visited: BTreeSet<(&'static str, PathBuf, Option<PathBuf>)>,
    shared: Rc<Settings>,
    /// The start of an address, and what `insteadOf` in any config so far puts in its place.
    rewrites: BTreeSet<(Vec<u8>, Vec<u8>)>,
    /// By common git directory.
    settings: BTreeMap<PathBuf, Rc<Settings>>,
    /// The git directories of the submodules and worktrees that are held.
    held: BTreeSet<PathBuf>,
    /// The part of `seen.weight` that new leads have added.
    added_weight: u64,
    /// The steps along paths that do not yet make up a unit of weight.
    steps: usize,
    /// The `modules` directories, and whether git would look for a submodule there by name.
    modules: Vec<(PathBuf, Way<'a>)>,
    has_empty_gitlink: bool,
    seen: Seen,
}

/// Walks `scope`, and judges what it meets by the baselines of `runs`.
pub(crate) fn walk(scope: &Scope, runs: &[&Baseline], occasion: Occasion, began: u64) -> Seen {
    let mut walk = Walk {
        scope,
        occasion,
        trusted_until: began,
        way: Way::default(),
        queue: VecDeque::new(),
        visited: BTreeSet::new(),
        shared: Rc::default(),
        rewrites: BTreeSet::new(),
        settings: BTreeMap::new(),
        held: BTreeSet::new(),
        added_weight: 0,
        steps: 0,
        modules: Vec::new(),
        has_empty_gitlink: false,
        seen: Seen::default(),
    };
    let from = |knows: &dyn Fn(&Baseline) -> bool| Way {
        judges: runs.iter().copied().filter(|run| knows(run)).collect(),
        is_held: true,
        ..Way::default()
    };

    let mut shared = Settings::of_variables(scope);
    for file in &scope.configs {
        walk.way = from(&|run| run.scope.configs.contains(file));
        walk.shared_config(file, &mut shared);
    }
    walk.shared = Rc::new(shared);

    let mut done = BTreeSet::new();
    for start in &scope.starts {
        for dir in start.ancestors().take_while(|&dir| done.insert(dir)) {
            walk.way = from(&|run| run.roots.contains(dir));
            walk.discover(dir, dir == start);
        }
    }
    for dir in &scope.git_dirs {
        walk.way = from(&|run| run.scope.git_dirs.contains(dir));
        if let Some(real) = walk.follow(Path::new(""), dir).filter(Real::is_dir) {
            walk.repository(&real.path, None);
        }
    }
    if occasion == Occasion::Glance {
        return walk.seen;
    }
    walk.drain();
    // A checkout stays in sight after a command has taken away what led to it.
    for root in runs.iter().filter(|_| occasion != Occasion::Start).flat_map(|run| &run.roots) {
        let way = Way { is_held: false, ..from(&|_| true) };
        walk.queue.push_back((Place::Checkout(root.clone()), way));
    }
    walk.drain();
    walk.nested_modules();
    walk.seen
}

impl<'a> Walk<'a> {
    fn drain(&mut self) {
        while let Some((place, way)) = self.queue.pop_front() {
            self.way = way;
            match place {
                Place::Checkout(root) => drop(self.checkout(&root)),
                Place::Repository(dir, root) => self.repository(&dir, root.as_deref()),
            }
        }
    }

    /// Does `step` on another way, and comes back.
    fn on<T>(&mut self, way: Way<'a>, step: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.way, way);
        let result = step(self);
        self.way = before;
        result
    }

    fn is_first(&mut self, step: &'static str, path: &Path, other: Option<&Path>) -> bool {
        self.visited.insert((step, path.into(), other.map(PathBuf::from)))
    }

    /// Whether a command can have made or changed `path`.
    fn is_exposed(&self, path: &Path, metadata: Option<&Metadata>) -> bool {
        self.way.judges.iter().any(|run| run.can_have_changed(path, metadata))
    }

    /// Whose the armed thing at `path` with this `mark` is. `guard` is the path that the user would
    /// name to open it.
    fn owner(
        &mut self,
        path: &Path,
        metadata: Option<&Metadata>,
        guard: &Path,
        mark: Mark,
    ) -> Owner {
        let (mut owner, stamp) = (Owner::User, metadata.map(Stamp::of));
        for run in self.way.judges.iter().filter(|run| !run.marks.contains(&mark)) {
            let is_old = self.way.is_late && stamp.is_some_and(|it| it.is_before(run.began));
            if run.can_have_changed(path, metadata) && !is_old && !run.scope.opens(path, guard) {
                return Owner::Command;
            }
            owner = Owner::UserSince;
        }
        if owner == Owner::UserSince
            && let Some(lead) = self.way.lead.clone().filter(|_| self.way.is_new)
            && !self.way.judges.iter().any(|run| run.scope.opens(path, guard))
        {
            self.find(&lead, Fault::Planted("it led git to hooks or settings elsewhere"));
        }
        self.seen.relies_on_trust |= self.scope.covers(path);
        self.seen.marks.insert(mark);
        owner
    }

    /// Reports `fault` if the thing at `path` with this `mark` is a command's, and says whether it is.
    fn is_planted(&mut self, path: &Path, mark: Mark, fault: Fault) -> bool {
        let metadata = path.symlink_metadata().ok();
        let is_planted = self.owner(path, metadata.as_ref(), path, mark) == Owner::Command;
        if is_planted {
            self.find(path, fault);
        }
        is_planted
    }

    fn find(&mut self, path: &Path, fault: Fault) {
        if !self.seen.findings.iter().rev().take(8).any(|finding| finding.path == path) {
            self.seen.findings.push(Finding { path: path.into(), fault });
        }
    }

    fn guard(&mut self, real: &Real, is_held: bool) {
        // `core.hooksPath` is often the null device.
        let is_device = real.path.starts_with("/dev") && !real.path.starts_with("/dev/shm");
        if self.occasion != Occasion::End && !is_device && !real.is_per_process() {
            self.seen.guards.push(Guard {
                path: real.path.clone(),
                is_dir: real.metadata.as_ref().map(Metadata::is_dir),
                links: [&self.way.links[..], &real.links].concat(),
                is_held: is_held && self.way.is_held,
            });
        }
    }

    /// Guards a path at which git looks, and where nothing should come to be.
    fn guard_absent(&mut self, path: PathBuf) {
        self.guard(&Real { path, metadata: None, links: Vec::new(), steps: 0 }, true);
    }
}
