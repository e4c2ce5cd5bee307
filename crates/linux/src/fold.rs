//! Showing very many read grants with a few mounts.
//!
//! A mount costs ten times what a Landlock rule does, and bubblewrap takes seconds over a thousand.
//! So a directory with many grants is mounted whole, read-only, and Landlock keeps the content of
//! the rest closed. The names of the rest then show.

use std::collections::BTreeMap;
use std::path::Path;

use provebox_core::{Access, FileKind, Origin, Plan};

use crate::landlock::ABI_REFER;
use crate::view::{Item, View};

/// Fewer grants than this keep a mount each.
const MANY: usize = 64;

impl<'a> View<'a> {
    /// Folds what it can, if Landlock ABI `abi` will lie beneath the view.
    pub fn folded(mut self, plan: &'a Plan, abi: u32) -> Self {
        if abi < ABI_REFER || self.items.len() < MANY {
            return self;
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
        let reads =
            plan.rules().iter().filter(|it| it.access == Access::Read && it.origin == Origin::User);
        let mut groups: BTreeMap<&Path, Vec<&Path>> = BTreeMap::new();
        let mut last: Option<(&Path, Option<&Path>)> = None;
        for path in reads.map(|rule| &*rule.path) {
            let Some(parent) = path.parent() else { continue };
            let known = last.filter(|(dir, _)| *dir == parent).map(|(_, top)| top);
            let top = known.unwrap_or_else(|| parent.ancestors().take_while(may_fold).last());
            last = Some((parent, top));
            top.into_iter().for_each(|top| groups.entry(top).or_default().push(path));
        }
        for grants in groups.values().filter(|grants| grants.len() >= MANY) {
            let (first, last) = (grants[0], grants[grants.len() - 1]);
            let Some(common) = first.ancestors().skip(1).find(|dir| last.starts_with(dir)) else {
                continue;
            };
            for path in grants {
                self.items.remove(path);
            }
            self.items.retain(|path, item| *item != Item::Frame || !path.starts_with(common));
            let whole = Item::Host { kind: FileKind::Directory, writable: false, optional: false };
            self.items.insert(common, whole);
        }
        self
    }
}
