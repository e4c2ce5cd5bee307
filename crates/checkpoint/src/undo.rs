//! Taking a checkpoint's changes back.
//!
//! An undo is itself a checkpoint. It records the present before it changes anything, and its end only
//! if all went well. So one that was cut short has lost nothing, and the next takes up its work.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use crate::merge::{Merge, States};
use crate::objects::PATIENCE;
use crate::record::invalid;
use crate::recording::each_change;
use crate::restore::Restore;
use crate::scan::Occasion;
use crate::tree::{Node, Slot, Wanted};
use crate::{Record, Recording, Remark, Store, Undo, place};

/// The most paths in one list of the report.
const LISTED: usize = 1000;

impl Store {
    /// What an undo of `paths` takes back if it is given no id. That is the latest checkpoint, unless
    /// that is an undo which was cut short, or which has left some of those paths as they were.
    pub fn to_undo(&self, workspace: &Path, paths: &[PathBuf]) -> io::Result<Record> {
        let mut record = self.find(workspace, None)?;
        while let Some(earlier) = record.undoes {
            let earlier = self.find(workspace, Some(&format!("{earlier:x}")));
            if record.after.is_some()
                && (paths.is_empty() || self.has_undone(&record, earlier.as_ref().ok(), paths)?)
            {
                break;
            }
            record = earlier?;
        }
        Ok(record)
    }

    /// Whether `undo` took back something at `paths`, and left none of what `earlier` changed there.
    fn has_undone(
        &self,
        undo: &Record,
        earlier: Option<&Record>,
        paths: &[PathBuf],
    ) -> io::Result<bool> {
        let (wanted, _held) = (undo.scope.wanted(paths)?, self.hold()?);
        let changed = |trees: [&Node; 2]| {
            let mut paths = BTreeSet::new();
            each_change(trees, &wanted, &mut |it| paths.extend([it.path.to_owned()]));
            paths
        };
        let [found, left] = self.trees(undo)?;
        let is_finished = |[before, after]: [Node; 2]| {
            changed([&before, &after]).is_disjoint(&changed([&before, &left]))
        };
        let earlier = earlier.map(|it| self.trees(it)).transpose()?;
        Ok(!changed([&found, &left]).is_empty() && earlier.is_none_or(is_finished))
    }

    /// Takes back what changed during `record`, at or beneath `paths` if there are any. With `force`,
    /// later edits to those are taken back too.
    pub fn undo(&self, record: &Record, paths: &[PathBuf], force: bool) -> io::Result<Undo> {
        let (scope, wanted) = (&record.scope, record.scope.wanted(paths)?);
        let locks = (self.lock("undo.lock", true, PATIENCE)?, self.hold()?);
        let [before, after] = self.trees(record)?;
        check_paths(record, [&before, &after], &wanted)?;
        let remarks = |all: Vec<(PathBuf, String)>| {
            Vec::from_iter(
                all.into_iter()
                    .take(LISTED)
                    .map(|(path, why)| Remark::new(scope.relative(&path), why)),
            )
        };
        let (is_resumed, mut unlocked) = (self.was_cut_short(record)?, Vec::new());
        let mut own: Option<Recording> = None;
        loop {
            let guides = (record.number, [Some(&after), Some(&before)]);
            let present = self.scan(scope, Occasion::Undo, guides, &mut |_, _| true)?;
            let mut merge = Merge::new(&wanted, is_resumed, &unlocked);
            let steps =
                merge.inside(Path::new(""), States([Some(&before), Some(&after), Some(&present)]));
            let mut undo = Undo { remarks: remarks(merge.remarks), ..Undo::default() };
            let why = if record.after.is_some() {
                "it has changed again since the command"
            } else {
                if merge.conflicts.is_empty() {
                    each_change([&before, &after], &wanted, &mut |it| {
                        merge.conflicts.push(it.path.into())
                    });
                }
                "the command's end was never recorded, so this change may be a later one"
            };
            if !force && !merge.conflicts.is_empty() {
                let conflicts =
                    remarks(merge.conflicts.into_iter().map(|it| (it, why.into())).collect());
                return Ok(Undo { conflicts, ..Undo::default() });
            }
            merge.locked.retain(|path| !unlocked.contains(path));
            if steps.is_empty() && merge.locked.is_empty() && !is_resumed && own.is_none() {
                return Ok(undo);
            }

            let command = format!("undo {}", record.id());
            let recording =
                self.file_anew(scope.clone(), command, Some(record.number), present.clone())?;
            own.take().into_iter().for_each(Recording::abandon);
            if !merge.locked.is_empty() {
                merge.locked.iter().for_each(|path| unlock(path));
                (unlocked, own) = ([&unlocked[..], &merge.locked].concat(), Some(recording));
                continue;
            }
            let mut restore =
                Restore { store: self, restored: 0, failures: vec![], remarks: vec![] };
            for step in &steps {
                let path = Path::new(step.name);
                if !step.present.is_dir() {
                    let why = "it is gone, or cannot be read; put it back, or name other paths";
                    restore.failures.push((path.into(), why.into()));
                    continue;
                }
                place::at(path, |place| {
                    restore.take(place, path, step);
                    Ok(())
                })?;
            }
            undo.remarks.extend(remarks(restore.remarks));
            (undo.checkpoint, undo.restored) = (Some(recording.id()), restore.restored);
            undo.failures = remarks(restore.failures);
            if undo.failures.is_empty()
                && let Err(error) = recording.finish(Occasion::Undo, Some(&before))
            {
                undo.remarks.push(Remark::new(
                    ".",
                    format!("the undo's own end was not recorded: {error}"),
                ));
            }
            drop(locks);
            let _ = self.prune_if_due();
            return Ok(undo);
        }
    }

    /// Whether the last undo of `record` has no end.
    fn was_cut_short(&self, record: &Record) -> io::Result<bool> {
        let all = self.filed_for(record.scope.workspace())?;
        let mut later = all
            .iter()
            .take_while(|it| it.number > record.number)
            .filter_map(|it| self.read(it).ok());
        Ok(later.find(|it| it.undoes == Some(record.number)).is_some_and(|it| it.after.is_none()))
    }
}

/// Refuses a path at which the command changed nothing, since that is probably misspelt.
fn check_paths(record: &Record, trees: [&Node; 2], wanted: &Wanted) -> io::Result<()> {
    for path in wanted.0.iter().filter(|_| record.after.is_some()) {
        let mut is_changed = false;
        each_change(trees, &Wanted(vec![path.clone()]), &mut |_| is_changed = true);
        if !is_changed {
            let (id, path) = (record.id(), record.scope.relative(path));
            return Err(invalid(format!(
                "checkpoint {id} has no change at {path:?}; `provebox diff` shows what it has"
            )));
        }
    }
    Ok(())
}

/// Lets the owner read what a command has locked. If that fails, it stays not covered.
fn unlock(path: &Path) {
    let _ = place::at(path, |place| {
        let metadata = place.metadata()?.ok_or(io::ErrorKind::NotFound)?;
        let needed = if metadata.is_dir() { 0o700 } else { 0o400 };
        place.set_mode(cap_std::fs::MetadataExt::mode(&metadata) & 0o7777 | needed)
    });
}
