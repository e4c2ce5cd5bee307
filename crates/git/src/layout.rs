//! What a plan needs to know of git before a run.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::baseline::{Baseline, Zone};
use crate::config;
use crate::disarm::Report;
use crate::files::{self, Real, is_git_directory, pointer};
use crate::journal::Journals;
use crate::scope::Scope;
use crate::sys::{self, path_of};
use crate::walk::{Fault, Finding, Guard, Occasion, walk};

/// What git would enter from the write grants, as it is before a run.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    baseline: Baseline,
    /// The paths that are to be held.
    held: BTreeSet<PathBuf>,
    /// The journals of other runs.
    pub others: Journals,
    /// What was done in their place.
    pub mended: Vec<Report>,
}

/// A part of a repository that cannot be read, and so cannot be guarded.
#[derive(Debug)]
pub struct Unreadable {
    /// Its real path.
    pub path: PathBuf,
    /// Why not.
    pub error: io::Error,
}

impl Layout {
    /// Walks `scope`. It also gives what is to be guarded, and the system's and the user's config
    /// files.
    ///
    /// It changes nothing, unless another run's command has made a part unreadable. That would let
    /// one command block every other, so we do at once what that run's watcher is about to.
    pub fn of(scope: Scope) -> Result<(Self, Vec<Guard>, Vec<PathBuf>), Unreadable> {
        let mut mended = Vec::new();
        for _ in 0..4 {
            match Layout::read(scope.clone()) {
                Ok((layout, guards, settings)) => {
                    return Ok((Layout { mended, ..layout }, guards, settings));
                }
                Err(unreadable) => {
                    let others = Journals::of(&scope);
                    mended.extend(others.sweep());
                    let is_suspect = |run: &Baseline| run.can_have_changed(&unreadable.path, None);
                    for run in others.baselines().filter(is_suspect) {
                        std::thread::sleep(Duration::from_millis(40));
                        mended.extend(run.undo_meanwhile(run.findings(Occasion::Round)));
                    }
                }
            }
        }
        Layout::read(scope)
    }

    fn read(scope: Scope) -> Result<(Self, Vec<Guard>, Vec<PathBuf>), Unreadable> {
        let list = || if scope.is_empty() { Journals::default() } else { Journals::of(&scope) };
        let (began, mut runs) = (sys::now(), Vec::new());
        let mut others = list();
        let mut seen = walk(&scope, &[], Occasion::Start, began);
        // What we saw may be another command's. Its run was under way before our walk or after it,
        // unless it began and ended meanwhile. So we walk again until no journal is new to us.
        let mut read = Journals::default();
        for _ in 0..3 {
            if !seen.relies_on_trust {
                break;
            }
            let before = std::mem::replace(&mut others, list());
            let (missed, new) = (before.without(&read), others.without(&read));
            if missed.is_empty() && new.is_empty() {
                break;
            }
            runs.extend(new.baselines());
            read = others.clone();
            seen = walk(&scope, &Vec::from_iter(&runs), Occasion::Start, began);
        }
        for Finding { path, fault } in seen.findings {
            match fault {
                Fault::Unreadable { error, .. } => return Err(Unreadable { path, error }),
                // Another run planted it, and it will be gone before it could be mounted.
                Fault::Planted(_) | Fault::PlantedIn(..) => {
                    let doomed = seen.guards.iter_mut().filter(|it| it.path.starts_with(&path));
                    doomed.for_each(|guard| guard.is_dir = None);
                }
                Fault::Armed { .. } | Fault::Crowded => {}
            }
        }
        let (marks, roots, weight) = (seen.marks, seen.roots, seen.weight);
        let baseline = Baseline { scope, began, marks, roots, weight, ..Baseline::default() };
        let held = seen.guards.iter().filter(|it| it.is_held).map(|it| it.path.clone()).collect();
        Ok((Layout { baseline, held, others, mended: Vec::new() }, seen.guards, seen.settings))
    }

    /// What it was made for.
    pub fn scope(&self) -> &Scope {
        &self.baseline.scope
    }

    /// Whether a guard that is to be held lies at or beneath `path`.
    pub fn guards(&self, path: &Path) -> bool {
        self.held.range(path.to_owned()..).next().is_some_and(|guard| guard.starts_with(path))
    }

    /// The baseline for a run of this process, in a sandbox with these zones.
    pub fn baseline(&self, zones: BTreeMap<PathBuf, Zone>) -> Baseline {
        Baseline { zones, caller: std::process::id(), ..self.baseline.clone() }
    }
}

/// Whether a command that could write the real `path` could have the host's git run its code. If
/// so, no hint may offer that. `scope` gives the caller's environment.
pub fn is_guarded(scope: &Scope, path: &Path) -> bool {
    let nearest = path.ancestors().skip(1).find(|dir| dir.is_dir()).unwrap_or(path);
    let mut scope = Scope { grants: Default::default(), ..scope.clone() };
    scope.starts = vec![nearest.into()];
    let guards = walk(&scope, &[], Occasion::Glance, 0).guards;
    guards.iter().any(|guard| path.starts_with(&guard.path))
}

/// The git directory that git needs to write, if the real `path` lies in one.
pub fn git_directory_around(path: &Path) -> Option<PathBuf> {
    let dir = path.ancestors().find(|dir| is_git_directory(dir))?;
    Some(main_directory(dir).unwrap_or_else(|| dir.into()))
}

/// A workspace whose `.git` leads out of it: a linked worktree, or a submodule.
#[derive(Debug)]
pub struct Checkout {
    /// The real path of its own git directory.
    pub own: PathBuf,
    /// The real path of the one that it shares with the other worktrees.
    pub common: PathBuf,
    /// Whether those say that they belong to it. A command can write `.git`, but not them.
    pub points_back: bool,
}

impl Checkout {
    /// `None` unless the real directory `workspace` is such a checkout.
    pub fn at(workspace: &Path) -> Option<Self> {
        let dot_git = Real::of(workspace, ".git").ok()?;
        let own = if dot_git.is_dir() {
            dot_git.path
        } else {
            named_in(&dot_git.path, b"gitdir: ", workspace)?
        };
        if own.starts_with(workspace)
            || !own.join("HEAD").is_file() && !own.join("config").is_file()
        {
            return None;
        }
        let (common, back) = match main_directory(&own) {
            Some(common) => {
                (common, named_in(&own.join("gitdir"), b"", &own)?.parent().map(PathBuf::from))
            }
            None => (own.clone(), worktree_of(&own)),
        };
        let points_back = back.as_deref() == Some(workspace) && common.join("objects").is_dir();
        Some(Checkout { own, common, points_back })
    }
}

/// The repository's own git directory, if `dir` is that of a linked worktree.
fn main_directory(dir: &Path) -> Option<PathBuf> {
    named_in(&dir.join("commondir"), b"", dir)
        .filter(|main| dir.parent() == Some(&main.join("worktrees")))
}

/// Where `core.worktree` leads from the git directory `dir`.
fn worktree_of(dir: &Path) -> Option<PathBuf> {
    let entries = ["config", "config.worktree"]
        .into_iter()
        .filter_map(|name| files::read(&dir.join(name), 4 << 20).ok());
    let entry =
        entries.flat_map(|(text, _)| config::parse(&text)).rfind(|it| it.is("core", "worktree"))?;
    Some(Real::of(dir, path_of(entry.text())).ok()?.path)
}

/// Where the path in the one-line `file` leads from `base`.
fn named_in(file: &Path, prefix: &[u8], base: &Path) -> Option<PathBuf> {
    Some(Real::of(base, pointer(&files::read(file, 8192).ok()?.0, prefix)?).ok()?.path)
}
