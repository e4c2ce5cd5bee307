//! Showing very many read grants with a few mounts.
//!
//! A mount costs ten times what a Landlock rule does, and bubblewrap takes seconds over a thousand.
//! So a directory with many grants is mounted whole, read-only, and Landlock keeps the content of
//! the rest closed. The names of the rest then show.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;

use provebox_core::paths::is_within;
use provebox_core::{Access, Origin, Plan, Rule};

use crate::landlock::ABI_REFER;

/// Fewer grants than this keep a mount each.
const MANY: usize = provebox_core::Feature::MANY;

/// The grants that have no mount of their own, and the directories that show them.
#[derive(Default)]
pub(crate) struct Folds<'a> {
    /// Indices of the plan's rules, in order.
    grants: Vec<usize>,
    directories: Vec<&'a Path>,
}

impl<'a> Folds<'a> {
    /// What can be folded, if Landlock ABI `abi` will lie beneath the view.
    pub(crate) fn of(plan: &'a Plan, abi: u32) -> Self {
        let mut folds = Folds::default();
        if abi < ABI_REFER || plan.rules().len() < MANY {
            return folds;
        }
        // Beneath the private `/tmp`, Landlock's grant on that would cover the rest too.
        let may_fold = |dir: &Path| {
            let rule = plan.rule_for(dir);
            (rule.access, &rule.origin) == (Access::None, &Origin::Default)
                && dir.parent().is_some_and(|parent| {
                    parent.parent().is_some() || plan.workspace().starts_with(dir)
                })
                && !plan.is_near_a_secret(dir)
        };
        // Each grant, after the highest directory that could show it.
        let mut grants: Vec<(&Path, usize)> = Vec::new();
        let mut tops: HashMap<&OsStr, Option<&Path>> = HashMap::new();
        for (index, rule) in plan.rules().iter().enumerate().filter(|(_, rule)| is_read(rule)) {
            let top = rule.path.parent().and_then(|dir| highest(dir, &may_fold, &mut tops));
            grants.extend(top.map(|top| (top, index)));
        }
        let groups = grants.chunk_by(|a, b| a.0.as_os_str() == b.0);
        for group in groups.filter(|group| group.len() >= MANY) {
            let [first, last] = [0, group.len() - 1].map(|at| &*plan.rules()[group[at].1].path);
            if let Some(common) = first.ancestors().skip(1).find(|dir| is_within(last, dir)) {
                folds.grants.extend(group.iter().map(|(_, index)| index));
                folds.directories.push(common);
            }
        }
        folds
    }

    pub(crate) fn covers(&self, rule: usize) -> bool {
        self.grants.binary_search(&rule).is_ok()
    }

    pub(crate) fn directories(&self) -> impl Iterator<Item = &'a Path> {
        self.directories.iter().copied()
    }
}

/// The last of `dir` and its ancestors in an unbroken line that `may_fold`.
fn highest<'a>(
    dir: &'a Path,
    may_fold: &impl Fn(&Path) -> bool,
    known: &mut HashMap<&'a OsStr, Option<&'a Path>>,
) -> Option<&'a Path> {
    if let Some(&top) = known.get(dir.as_os_str()) {
        return top;
    }
    let top = may_fold(dir)
        .then(|| dir.parent().and_then(|above| highest(above, may_fold, known)).unwrap_or(dir));
    known.insert(dir.as_os_str(), top);
    top
}

fn is_read(rule: &Rule) -> bool {
    rule.access == Access::Read && rule.origin == Origin::User
}
