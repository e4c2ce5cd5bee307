//! A checkpoint from its beginning to its end, and the list of what changed.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::record::top_of;
use crate::scan::{Occasion, Watch};
use crate::tree::{Difference, Node, Reason, Slot, Wanted};
use crate::{Change, Changes, Record, Remark, Scope, Store};

/// The most changes in an outcome.
const LISTED: usize = 1000;
const NOT_COVERED: usize = 100;

/// A checkpoint whose end is still to be recorded.
#[derive(Debug)]
pub struct Recording {
    store: Store,
    pub(crate) record: Record,
    pub(crate) before: Node,
    _running: File,
}

impl Store {
    /// Records `scope`, before `command`. `watch` is told how many bytes have been read and of how many,
    /// and returns whether to go on.
    pub fn begin(&self, scope: Scope, command: String, watch: Watch<'_>) -> io::Result<Recording> {
        let begun = self.hold().and_then(|_held| {
            let (number, latest) = self.latest_tree(scope.workspace())?.unzip();
            let guides = (number.unwrap_or(0), [latest.as_ref(), None]);
            let before = self.scan(&scope, Occasion::Before, guides, watch)?;
            self.file_anew(scope, command, None, before)
        });
        if begun
            .as_ref()
            .is_err_and(|it| matches!(it.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
        {
            // What was copied would keep the disk full.
            let _ = self.prune_soon();
        }
        begun
    }

    /// The last that was recorded of `workspace`, with its number, if that can be read.
    fn latest_tree(&self, workspace: &Path) -> io::Result<Option<(u64, Node)>> {
        let record = self.filed_for(workspace)?.first().and_then(|filed| self.read(filed).ok());
        Ok(record.and_then(|it| Some((it.number, self.load(it.tops().next_back()?).ok()?))))
    }

    /// Makes a new record that begins with the saved tree `before`.
    pub(crate) fn file_anew(
        &self,
        scope: Scope,
        command: String,
        undoes: Option<u64>,
        before: Node,
    ) -> io::Result<Recording> {
        let (number, _turn) = self.next_number()?;
        let record =
            Record { number, scope, command, undoes, before: top_of(&before), after: None };
        Ok(Recording { _running: self.write(&record)?, store: self.clone(), record, before })
    }

    /// The trees before and after `record`. If its end was never recorded, the present stands for that.
    pub(crate) fn trees(&self, record: &Record) -> io::Result<[Node; 2]> {
        let before = self.load(&record.before)?;
        let after = match &record.after {
            Some((top, _)) => self.load(top)?,
            None => self.scan(
                &record.scope,
                Occasion::Undo,
                (record.number, [Some(&before), None]),
                &mut |_, _| true,
            )?,
        };
        Ok([before, after])
    }

    /// All that changed during `record`, at or beneath `paths` if there are any.
    pub fn changes(&self, record: &Record, paths: &[PathBuf]) -> io::Result<Changes> {
        let (wanted, _held) = (record.scope.wanted(paths)?, self.hold()?);
        let [before, after] = self.trees(record)?;
        Ok(compare(record, [&before, &after], &wanted, usize::MAX))
    }
}

impl Recording {
    /// The checkpoint's id.
    pub fn id(&self) -> String {
        self.record.id()
    }

    /// Records the end, once the command is gone.
    pub fn end(self) -> io::Result<Changes> {
        let store = self.store.clone();
        let changes = store.hold().and_then(|_held| self.finish(Occasion::After, None));
        // The next run tries again.
        let _ = store.prune_if_due();
        changes
    }

    pub(crate) fn finish(
        mut self,
        occasion: Occasion,
        guide: Option<&Node>,
    ) -> io::Result<Changes> {
        let guides = (self.record.number, [Some(&self.before), guide]);
        let after = self.store.scan(&self.record.scope, occasion, guides, &mut |_, _| true)?;
        let changes = compare(&self.record, [&self.before, &after], &Wanted::default(), LISTED);
        self.record.after = Some((top_of(&after), changes.counts.iter().sum()));
        self.store.write(&self.record).map(|_| changes)
    }

    /// Forgets it, since its command did not start.
    pub fn abandon(self) {
        let _ =
            self.store.hold().and_then(|_held| fs::remove_file(self.store.path_for(&self.record)));
    }
}

pub(crate) fn each_change(
    [before, after]: [&Node; 2],
    wanted: &Wanted,
    visit: &mut dyn FnMut(&Difference<'_>),
) {
    Difference { path: Path::new(""), before: Some(before), after: Some(after) }
        .each(wanted, visit);
}

fn compare(record: &Record, trees: [&Node; 2], wanted: &Wanted, most: usize) -> Changes {
    let (scope, mut lists, mut counts) = (&record.scope, [Vec::new(), Vec::new()], [0; 3]);
    each_change(trees, wanted, &mut |it| {
        counts[it.kind() as usize] += 1;
        let list = &mut lists[usize::from(scope.git_directory(it.path).is_some())];
        if list.len() < most {
            list.push(Change { path: scope.relative(it.path), change: it.kind() });
        }
    });
    let changes = Vec::from_iter(lists.into_iter().flatten().take(most));
    let (mut not_covered, mut more) = (Vec::<Remark>::new(), 0);
    each_gap(Path::new(""), trees.map(Some), wanted, &mut |path, reason| match not_covered.len() {
        ..NOT_COVERED => not_covered.push(Remark::new(scope.relative(path), reason)),
        _ => more += 1,
    });
    not_covered.extend((more > 0).then(|| Remark::new(".", format!("{more} more are not listed"))));
    let changes_omitted = counts.iter().sum::<u64>() - changes.len() as u64;
    Changes { checkpoint: record.id(), changes, changes_omitted, not_covered, counts }
}

/// Tells `visit` of each path that one of the `trees` does not cover.
fn each_gap(
    path: &Path,
    trees: [Option<&Node>; 2],
    wanted: &Wanted,
    visit: &mut dyn FnMut(&Path, Reason),
) {
    let [before, after] = trees;
    if let Some(reason) = before.left().or(after.left()) {
        return visit(path, reason);
    } else if after.listing().is_some_and(|listing| listing.is_partial) {
        visit(path, Reason::TooMuch);
    }
    let matters = |it: &&(_, Node)| Some(&it.1).is_dir() || Some(&it.1).left().is_some();
    let entries = trees.iter().flat_map(|tree| tree.entries()).filter(matters);
    for name in std::collections::BTreeSet::from_iter(entries.map(|(name, _)| name)) {
        let path = path.join(name);
        if wanted.touches(&path) {
            each_gap(&path, trees.map(|tree| tree.child(name)), wanted, visit);
        }
    }
}
