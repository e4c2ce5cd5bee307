//! The rules for files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use provebox_core::{Access, FileKind, Plan};

use super::rule::Action::{Allow, Deny};
use super::rule::{Filter, Rule};
use super::{Facts, system};

/// Allows and denies use the same lists, or the more exact name would win whatever the order.
const READ: &[&str] = &["file-read*", "file-clone", "file-map-executable", "process-exec"];
const WRITE: &[&str] = &["file-write*", "file-link"];
/// Taking a name away, and putting something under it.
const REPLACE: &[&str] = &["file-write-unlink", "file-write-create"];

#[derive(Clone, Copy, Debug)]
pub(super) struct Layer {
    pub(super) access: Access,
    /// Whether a grant goes on beneath its path. A denial always does.
    pub(super) is_tree: bool,
}

/// The plan's paths and the backend's own. The deepest decides.
pub(super) struct Layers {
    pub(super) paths: BTreeMap<PathBuf, Layer>,
    /// Directories that are readable only for the sake of what they hold.
    pub(super) folded: BTreeSet<PathBuf>,
}

impl Layers {
    pub(super) fn new(plan: &Plan, facts: &Facts<'_>) -> Self {
        let mut paths = BTreeMap::new();
        for rule in plan.rules().iter().filter(|rule| !system::is_device(rule)) {
            let is_tree = matches!(rule.kind, FileKind::Directory | FileKind::Absent);
            paths.insert(rule.path.clone(), Layer { access: rule.access, is_tree });
        }
        for dir in system::RUNTIME {
            let rule = plan.rule_for(dir);
            if rule.access == Access::None && rule.path.parent().is_none() {
                paths.insert(dir.into(), Layer { access: Access::Read, is_tree: true });
            }
        }
        paths.insert(facts.scratch.into(), Layer { access: Access::Write, is_tree: true });
        paths.insert(facts.supervisor.into(), Layer { access: Access::Read, is_tree: false });
        Layers { paths, folded: BTreeSet::new() }
    }

    pub(super) fn access(&self, path: &Path) -> Access {
        let layer = path.ancestors().find_map(|place| self.paths.get(place));
        layer.map_or(Access::None, |layer| layer.access)
    }

    pub(super) fn folded(&self) -> Vec<PathBuf> {
        self.folded.iter().cloned().collect()
    }

    /// The paths where `needed` is gained or lost, by how many such paths lie above them. So it is
    /// gained at the even levels and lost at the odd ones, and no two paths of a level overlap.
    pub(super) fn levels(&self, needed: Access) -> Vec<Vec<&Path>> {
        let (mut levels, mut above) = (Vec::<Vec<&Path>>::new(), Vec::<&Path>::new());
        for (path, layer) in &self.paths {
            while above.last().is_some_and(|dir| !path.starts_with(dir)) {
                above.pop();
            }
            if (layer.access >= needed) != (above.len() % 2 == 1) {
                levels.resize_with(levels.len().max(above.len() + 1), Vec::new);
                levels[above.len()].push(path);
                above.push(path);
            }
        }
        levels
    }

    pub(super) fn rules(&self, plan: &Plan, sockets: &BTreeSet<PathBuf>) -> Vec<Rule> {
        let (reads, writes) = (self.levels(Access::Read), self.levels(Access::Write));
        let mut rules = self.alternate(READ, &reads);
        rules.push(Rule::when(Deny, READ, literals(self.folded.iter().map(PathBuf::as_path))));
        // No program starts unless the loader can open the root, and `ttyname` finds a terminal's
        // name by listing the devices.
        let listed = ["/", "/dev"].map(Path::new).into_iter();
        let listed = listed.filter(|dir| self.access(dir) == Access::None);
        rules.push(Rule::when(Allow, &["file-read-data"], literals(listed)));
        rules.push(Rule::when(Allow, &["file-read-metadata"], self.ways(plan, &reads, sockets)));
        rules.extend(self.alternate(WRITE, &writes));
        rules.push(Rule::when(Deny, REPLACE, self.pins(plan, &writes)));
        rules.into_iter().flatten().collect()
    }

    /// Broad rules first, since the last match wins however shallow it is.
    fn alternate(&self, operations: &'static [&str], levels: &[Vec<&Path>]) -> Vec<Option<Rule>> {
        let rule = |(paths, action): (&Vec<&Path>, _)| {
            let filter = |&path: &&Path| match action == Deny || self.paths[path].is_tree {
                true => Filter::Subpath(path.to_owned()),
                false => Filter::Literal(path.to_owned()),
            };
            Rule::when(action, operations, paths.iter().map(filter))
        };
        levels.iter().zip([Allow, Deny].into_iter().cycle()).map(rule).collect()
    }

    /// The unreadable directories and links that a program must look at on its way to a grant.
    fn ways(&self, plan: &Plan, reads: &[Vec<&Path>], sockets: &BTreeSet<PathBuf>) -> Vec<Filter> {
        let links = plan.links().iter().map(|link| link.path.as_path());
        let ends = (reads.iter().step_by(2).flatten().copied())
            .chain(links.chain(system::LINKS.iter().map(Path::new)))
            .chain(sockets.iter().chain(&self.folded).map(PathBuf::as_path))
            .chain([plan.cwd(), Path::new("/dev")]);
        let is_shut =
            |path: &&Path| self.access(path) == Access::None || self.folded.contains(*path);
        literals(ends.flat_map(Path::ancestors).filter(is_shut))
    }

    /// The names that must keep what they name. Rules match the text of a path, so moving a
    /// directory would take a guard's file out from under it, or bring one in. A write grant's own
    /// name belongs to the directory above it.
    fn pins(&self, plan: &Plan, writes: &[Vec<&Path>]) -> Vec<Filter> {
        let guards = plan.rules().iter().filter(|rule| rule.guard).map(|rule| rule.path.as_path());
        let above = writes.iter().flatten().flat_map(|path| path.ancestors());
        literals(above.filter(|path| self.access(path) == Access::Write).chain(guards))
    }
}

fn literals<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Vec<Filter> {
    let paths: BTreeSet<_> = paths.into_iter().collect();
    paths.into_iter().map(|path| Filter::Literal(path.to_owned())).collect()
}
