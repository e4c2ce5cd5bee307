//! What an undo is to do, given the trees before and after the command, and the present one.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::restore::DRAFT;
use crate::tree::{Body, Node, Reason, Slot, Wanted, is_alike, is_same, names};

/// What is to be done at one name, and beneath it.
pub(crate) struct Step<'a> {
    pub(crate) name: &'a OsStr,
    pub(crate) present: Option<&'a Node>,
    /// Its entries do not count: those are for `inner`.
    pub(crate) goal: Option<&'a Node>,
    pub(crate) inner: Vec<Step<'a>>,
}

/// One path before the command, after it, and now.
#[derive(Clone, Copy)]
pub(crate) struct States<'a>(pub(crate) [Option<&'a Node>; 3]);

pub(crate) struct Merge<'a> {
    wanted: &'a Wanted,
    /// Whether an undo of the same command was cut short, and has left some paths half done.
    is_resumed: bool,
    /// The paths that this undo has made readable.
    unlocked: &'a [PathBuf],
    /// The paths that have changed again, and would be overwritten.
    pub(crate) conflicts: Vec<PathBuf>,
    /// Those that must be made readable before they can be recorded.
    pub(crate) locked: Vec<PathBuf>,
    pub(crate) remarks: Vec<(PathBuf, String)>,
}

impl<'a> States<'a> {
    fn child(self, name: &OsStr) -> Self {
        States(self.0.map(|node| node.child(name)))
    }

    /// Whether something at or beneath it is neither as the command found it nor as it left it.
    fn has_later_edits(self) -> bool {
        let [before, after, present] = self.0;
        let is_later = !is_same(present, after) && !is_same(present, before);
        !is_alike(present, after)
            && (is_later
                || names(&self.0)
                    .into_iter()
                    .any(|name| !is_draft(name) && self.child(name).has_later_edits()))
    }
}

impl<'a> Merge<'a> {
    pub(crate) fn new(wanted: &'a Wanted, is_resumed: bool, unlocked: &'a [PathBuf]) -> Self {
        Merge { wanted, is_resumed, unlocked, conflicts: vec![], locked: vec![], remarks: vec![] }
    }

    /// The steps for the entries of the directory at `path`.
    pub(crate) fn inside(&mut self, path: &Path, dir: States<'a>) -> Vec<Step<'a>> {
        let mut steps = Vec::new();
        let has_later_work = dir.0[1].is_git_directory() && dir.has_later_edits();
        if has_later_work && !dir.0[0].is_git_directory() && self.wanted.covers(path) {
            self.conflicts.push(path.into());
        }
        for name in names(&dir.0) {
            let States([before, after, present]) = dir.child(name);
            if self.is_resumed && is_draft(name) && before.is_none() && !present.is_dir() {
                steps.push(Step { name, present, goal: None, inner: Vec::new() });
                continue;
            }
            // Later commits may need the objects that the command added, and restored refs those that
            // a later `gc` removed. More objects do no harm.
            let only_adds = has_later_work && name == "objects" && before.is_dir();
            // What was locked is known only now.
            let is_unlocked = after.left().is_some() && self.unlocked.contains(&path.join(name));
            let after = if only_adds || is_unlocked { present } else { after };
            if !is_alike(before, after) && !is_alike(before, present) {
                let step = self.step(&path.join(name), name, States([before, after, present]));
                steps.extend(if only_adds { step.and_then(only_adding) } else { step });
            }
        }
        steps
    }

    fn step(&mut self, path: &Path, name: &'a OsStr, states: States<'a>) -> Option<Step<'a>> {
        let States([before, after, present]) = states;
        if !self.wanted.touches(path) {
            return None;
        } else if let Some(reason) = before.left() {
            self.remark(
                path,
                format!("it cannot be brought back, since it was not covered ({reason})"),
            );
            return None;
        }
        let inner = self.inside(path, states);
        // An undo makes a directory writable while it works there.
        let working = after.filter(|_| after.is_dir()).map_or(0, |it| it.mode & 0o777) | 0o700;
        let may_be_ours = self.is_resumed
            && present.is_dir()
            && present.is_some_and(|it| it.mode & 0o777 == working);
        let is_asked =
            self.wanted.covers(path) && !is_same(before, after) || may_be_ours && before.is_dir();
        let is_needed = !present.is_dir() && inner.iter().any(|step| step.goal.is_some());
        let mut goal =
            if (is_asked || is_needed) && !is_restored(before, present) { before } else { present };

        let removed =
            inner.iter().filter(|step| step.goal.is_none() && step.present.is_some()).count();
        let has_strays = !goal.is_dir() && removed < present.entries().len();
        if goal.is_none() && has_strays {
            goal = present;
            self.remark(path, "it stays, for what is left in it".to_owned());
        }
        if !is_same(goal, present) {
            // Only to change its type does an undo free a name before it fills that again.
            let frees_name = before.is_dir() != after.is_dir() || after.left().is_some();
            let is_half_done = may_be_ours || self.is_resumed && present.is_none() && frees_name;
            let is_in_the_way =
                has_strays && present.entries().iter().any(|(name, _)| after.child(name).is_none());
            if !is_same(present, after) && !is_half_done || is_in_the_way {
                self.conflicts.push(path.into());
            }
            if present.left() == Some(Reason::Unreadable) {
                self.locked.push(path.into());
            }
            if let Some(reason) =
                present.left().filter(|&it| goal.is_none() && it != Reason::Special)
            {
                self.remark(path, format!("it stays, since it is not covered ({reason})"));
                return None;
            }
        }
        (!inner.is_empty() || !is_same(goal, present)).then_some(Step {
            name,
            present,
            goal,
            inner,
        })
    }

    fn remark(&mut self, path: &Path, text: String) {
        self.remarks.push((path.into(), text));
    }
}

/// Whether `present` is the file `before`, but for the bits that are never restored.
fn is_restored(before: Option<&Node>, present: Option<&Node>) -> bool {
    let plain = before.filter(|it| matches!(it.body, Body::File { .. }));
    plain.is_some_and(|it| is_same(Some(&Node { mode: it.mode & !0o6000, ..it.clone() }), present))
}

/// `step`, without what it would remove or replace.
fn only_adding(mut step: Step<'_>) -> Option<Step<'_>> {
    step.inner = step.inner.into_iter().filter_map(only_adding).collect();
    (step.goal.is_some() && (step.present.is_none() || !step.inner.is_empty())).then_some(step)
}

fn is_draft(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(DRAFT.as_bytes())
}
