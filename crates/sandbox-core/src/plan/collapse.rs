//! From rules as they were written to the fewest that mean the same.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Access, FileKind, Origin, Rule};
use crate::paths::{is_within, order, plain};
use crate::policy::Verb;

/// One written rule, at its real path.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) path: PathBuf,
    pub(super) kind: FileKind,
    pub(super) verb: Verb,
    pub(super) origin: Origin,
    pub(super) file: Option<Arc<Path>>,
    /// See [`PathRule::distance`](crate::policy::PathRule::distance).
    pub(super) distance: u8,
}

impl Entry {
    pub(super) fn new(verb: Verb, origin: Origin, path: impl AsRef<Path>, kind: FileKind) -> Self {
        let path = plain(path.as_ref()).into_owned();
        Entry { path, kind, verb, origin, file: None, distance: 0 }
    }

    /// Entries of a later layer replace those of an earlier one at the same path.
    fn layer(&self) -> u8 {
        match self.origin {
            Origin::Default | Origin::System => 0,
            Origin::User | Origin::Scratch => (u8::MAX - 1).saturating_sub(self.distance).max(2),
            Origin::State => u8::MAX,
            _ => 1,
        }
    }
}

/// Sorts `entries`, which include one for `/`, and keeps the paths where access changes.
pub(super) fn collapse(mut entries: Vec<Entry>) -> Vec<Rule> {
    // Within a layer the stricter verb comes later, and so has the last word.
    entries.sort_by(|a, b| {
        let rank = |entry: &Entry| (entry.layer(), entry.verb as u8);
        order(&a.path, &b.path).then_with(|| rank(a).cmp(&rank(b)))
    });
    let mut rules: Vec<Rule> = Vec::new();
    let mut above: Vec<usize> = Vec::new();
    for group in entries.chunk_by(|a, b| order(&a.path, &b.path).is_eq()) {
        while above.last().is_some_and(|&index| !is_within(&group[0].path, &rules[index].path)) {
            above.pop();
        }
        let parent = above.last().map(|&index| &rules[index]);
        let mut rule = decide(group, parent.map_or(Access::None, |parent| parent.access));
        if let Some(parent) = parent {
            let in_write = parent.access == Access::Write || parent.guard;
            rule.guard = in_write && rule.access != Access::Write && rule.origin != Origin::System;
            // A link is kept only to hold it in place, which a read-only parent does already.
            let idle_link = rule.kind == FileKind::Link && parent.access != Access::Write;
            if idle_link || rule.access == parent.access && !stands_out(&rule, group, parent) {
                continue;
            }
        }
        above.push(rules.len());
        rules.push(rule);
    }
    rules
}

/// Applies the entries for one path, in order, to the access that it inherits.
fn decide(group: &[Entry], inherited: Access) -> Rule {
    let mut access = inherited;
    let mut decider = &group[0];
    for entry in group {
        let next = match entry.verb {
            Verb::Show => access,
            Verb::Read if entry.origin == Origin::System => Access::Read,
            Verb::Read => access.max(Access::Read),
            Verb::Write => Access::Write,
            Verb::Protect => access.min(Access::Read),
            Verb::Hide => Access::None,
        };
        let restates =
            !matches!(entry.verb, Verb::Show | Verb::Read) && decider.origin != Origin::System;
        if next != access || restates {
            decider = entry;
        }
        access = next;
    }
    let Entry { path, kind, origin, file, .. } = decider.clone();
    Rule { path, access, kind, origin, guard: false, file }
}

/// Whether a rule with its parent's access still tells a backend something.
fn stands_out(rule: &Rule, group: &[Entry], parent: &Rule) -> bool {
    // A backend may show less than the default, but not less than what was asked for by name.
    let named_read = rule.access == Access::Read && group.iter().any(|entry| entry.verb.is_grant());
    rule.origin == Origin::System || named_read && parent.origin == Origin::Default
}
