//! Making a profile smaller: many read grants in one directory become a grant of the directory,
//! and a denial of each other entry.
//!
//! Write grants are never folded, since the command could then create names that nobody granted.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use provebox_core::{Access, Origin, Plan};

use super::Facts;
use super::files::{Layer, Layers};
use super::rule::size_of_path;

/// Folds directories, the fullest first, until about `excess` bytes are saved. Returns whether it
/// folded any.
pub(super) fn shrink(layers: &mut Layers, plan: &Plan, facts: &Facts<'_>, excess: usize) -> bool {
    let grants = layers.levels(Access::Read).into_iter().step_by(2).flatten();
    let candidates: Vec<(PathBuf, usize)> = by_directory(grants)
        .into_iter()
        .filter(|(dir, grants)| grants.len() > 1 && may_fold(plan, facts, dir))
        .map(|(dir, grants)| (dir.to_owned(), grants.into_iter().map(size_of_path).sum()))
        .collect();
    let mut saved = 0;
    for (dir, before) in candidates {
        let Some(names) = (facts.list)(&dir) else { continue };
        let entries = names.into_iter().map(|name| dir.join(name));
        let rest: Vec<_> = entries.filter(|path| layers.access(path) == Access::None).collect();
        // The directory gets a grant, and a denial of its own listing.
        let after: usize = rest.iter().chain([&dir, &dir]).map(|path| size_of_path(path)).sum();
        if after >= before {
            continue;
        }
        let layer = |access| Layer { access, is_tree: true };
        layers.paths.extend(rest.into_iter().map(|path| (path, layer(Access::None))));
        layers.paths.insert(dir.clone(), layer(Access::Read));
        layers.folded.insert(dir);
        saved += before - after;
        if saved >= excess {
            break;
        }
    }
    saved > 0
}

/// An entry that the host adds during the run is readable, so not where that could be a secret,
/// a device or another run's temp directory, nor where a guard promises otherwise.
fn may_fold(plan: &Plan, facts: &Facts<'_>, dir: &Path) -> bool {
    let rule = plan.rule_for(dir);
    let is_shared = dir.starts_with("/dev") || facts.scratch.starts_with(dir);
    !(rule.guard || rule.origin == Origin::Credential || is_shared)
}

/// `paths` by their directories, the fullest first.
pub(super) fn by_directory<'a>(
    paths: impl Iterator<Item = &'a Path>,
) -> Vec<(&'a Path, BTreeSet<&'a Path>)> {
    let mut dirs: BTreeMap<&Path, BTreeSet<&Path>> = BTreeMap::new();
    for (dir, path) in paths.filter_map(|path| Some((path.parent()?, path))) {
        dirs.entry(dir).or_default().insert(path);
    }
    let mut dirs: Vec<_> = dirs.into_iter().collect();
    dirs.sort_by_key(|(_, entries)| Reverse(entries.len()));
    dirs
}
