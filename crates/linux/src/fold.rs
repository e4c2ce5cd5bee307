//! Showing very many read grants with a few mounts.
//!
//! A mount costs ten times what a Landlock rule does, and bubblewrap takes seconds over a thousand.
//! So a directory with many grants is mounted whole, read-only, and Landlock keeps the content of
//! the rest closed. The names of the rest then show.

use std::path::Path;

use provebox_core::paths::{is_within, order};
use provebox_core::{Access, Origin, Plan, Rule};

use crate::landlock::ABI_REFER;

/// Fewer grants than this keep a mount each.
const MANY: usize = 64;

/// The grants that have no mount of their own, and the directories that show them.
#[derive(Default)]
pub(crate) struct Folds<'a> {
    grants: Vec<&'a Path>,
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
        let may_fold = |dir: &&Path| {
            let rule = plan.rule_for(dir);
            (rule.access, &rule.origin) == (Access::None, &Origin::Default)
                && dir.parent().is_some_and(|parent| {
                    parent.parent().is_some() || plan.workspace().starts_with(dir)
                })
                && !plan.is_near_a_secret(dir)
        };
        // Each grant, after the highest directory that could show it.
        let mut grants: Vec<(&Path, &Path)> = Vec::new();
        let mut last: Option<(&Path, Option<&Path>)> = None;
        for path in plan.rules().iter().filter(|rule| is_read(rule)).map(|rule| &*rule.path) {
            let Some(parent) = path.parent() else { continue };
            let known = last.filter(|(dir, _)| dir.as_os_str() == parent).map(|(_, top)| top);
            let top = known.unwrap_or_else(|| parent.ancestors().take_while(may_fold).last());
            last = Some((parent, top));
            grants.extend(top.map(|top| (top, path)));
        }
        let groups = grants.chunk_by(|a, b| a.0.as_os_str() == b.0);
        for group in groups.filter(|group| group.len() >= MANY) {
            let (first, last) = (group[0].1, group[group.len() - 1].1);
            if let Some(common) = first.ancestors().skip(1).find(|dir| is_within(last, dir)) {
                folds.grants.extend(group.iter().map(|(_, path)| path));
                folds.directories.push(common);
            }
        }
        folds
    }

    pub(crate) fn covers(&self, rule: &Rule) -> bool {
        self.grants.binary_search_by(|grant| order(grant, &rule.path)).is_ok()
    }

    pub(crate) fn directories(&self) -> impl Iterator<Item = &'a Path> {
        self.directories.iter().copied()
    }
}

fn is_read(rule: &Rule) -> bool {
    rule.access == Access::Read && rule.origin == Origin::User
}
