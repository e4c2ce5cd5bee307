//! The rest of a git directory: old-style remotes, and links that the host's git would write through.

use std::fs::{self, FileType};
use std::path::{Path, PathBuf};

use super::look::{Listing, MAX_ENTRIES};
use super::{ASIDE, Fault, Occasion, Walk};
use crate::baseline::mark;
use crate::files::{Real, is_git_directory};
use crate::sys::{Stamp, bytes_of};

/// The directories in which git writes files in place, with text that a command can choose.
const WRITTEN_IN_PLACE: [&str; 6] =
    ["info", "logs", "rebase-apply", "rebase-merge", "rr-cache", "sequencer"];
pub(super) const MAX_BYTES: u64 = 16 << 20;
/// The most entries in a tree that is searched whole. A directory counts as 16.
const MAX_TREE: usize = 65_536;
const LINK: &str = "it is a link that git would have followed";

impl Walk<'_> {
    pub(super) fn state(&mut self, dir: &Path, entries: &Listing) {
        if !self.scope.touches(dir) {
            return;
        }
        for (name, _) in entries.0.iter().filter(|(_, kind)| kind.is_symlink()) {
            let path = dir.join(name);
            let is_old_head = name == "HEAD" && path.read_link().is_ok_and(|text| is_branch(&text));
            if !is_old_head && !name.to_string_lossy().contains(ASIDE) {
                self.is_planted_link(&path, &path);
            }
        }
        // A symbolic ref can have git write an object's id to `commondir`, as if that were a ref.
        for (name, _) in entries.0.iter().filter(|(name, _)| is_an_id(name.as_encoded_bytes())) {
            let (path, reason) = (dir.join(name), "git could be led to take its config from there");
            self.is_planted(&path, mark(&[b"id", bytes_of(&path)]), Fault::Planted(reason));
        }
        // A rebase that is under way inside reads its list again after each step.
        if matches!(self.occasion, Occasion::Glance | Occasion::Round) {
            return;
        }
        self.unfinished(dir, entries);
        for name in ["branches", "remotes"].into_iter().filter(|name| entries.has(name)) {
            self.old_remotes(dir, name);
        }
        // Users link `info/exclude`, so that is looked at first too. The others can be large.
        let names = &WRITTEN_IN_PLACE[..if self.occasion == Occasion::End { 6 } else { 1 }];
        for name in names.iter().filter(|name| entries.has(name)) {
            self.links_in(dir, name);
        }
    }

    /// Judges the link `path`, which is `top` or must leave it.
    pub(super) fn is_planted_link(&mut self, path: &Path, top: &Path) -> bool {
        let text = path.read_link().unwrap_or_default();
        let fault =
            if path == top { Fault::Planted(LINK) } else { Fault::PlantedIn(top.into(), LINK) };
        self.is_planted(path, mark(&[b"stray link", bytes_of(path), bytes_of(&text)]), fault)
    }

    /// Git still reads remotes from files in these directories, and never writes one.
    fn old_remotes(&mut self, dir: &Path, name: &str) {
        let Some(top) = self.follow(dir, name).filter(Real::is_dir) else { return };
        for (name, _) in self.list(&top.path).map(|entries| entries.0).unwrap_or_default() {
            let file = self.resolve(&top.path, &name);
            let text = file.and_then(|file| self.read(&file, MAX_BYTES)).map(|(text, _)| text);
            let (path, reason) = (top.path.join(name), "it names a remote");
            let mark = mark(&[b"remote", bytes_of(&path), &text.unwrap_or_default()]);
            self.is_planted(&path, mark, Fault::PlantedIn(top.path.clone(), reason));
        }
    }

    fn links_in(&mut self, git_dir: &Path, name: &str) {
        let top = git_dir.join(name);
        let judge = |walk: &mut Self, path: &Path, kind: FileType| {
            // `git-new-workdir` links parts of one git directory to the same parts of another.
            let is_shared = || {
                let (part, target) = (path.strip_prefix(git_dir).ok()?, path.canonicalize().ok()?);
                let other = target.ancestors().nth(part.iter().count())?;
                Some(target.ends_with(part) && is_git_directory(other))
            };
            if kind.is_symlink() && is_shared() != Some(true) {
                walk.is_planted_link(path, &top);
            }
            true
        };
        if self.search(&top, MAX_TREE, judge) {
            return;
        }
        // So large a tree is the user's, unless this run has added much of it.
        let (began, mut added) = (self.way.judges.iter().map(|run| run.began).min(), 0);
        self.search(&top, usize::MAX, |walk, path, kind| {
            let stamp = path.symlink_metadata().ok().map(|metadata| Stamp::of(&metadata));
            added += usize::from(stamp.zip(began).is_some_and(|(it, began)| !it.is_before(began)));
            judge(walk, path, kind) && added <= MAX_ENTRIES
        });
        if added > MAX_ENTRIES {
            let fault = Fault::Planted("it has too many entries to be checked after every run");
            self.is_planted(&top, mark(&[b"crowded", bytes_of(&top)]), fault);
        }
    }

    /// A fetch enters `modules/NAME` for a gitlink with no checkout, and takes NAME from a
    /// `.gitmodules` that may be only in a commit. So it finds one hidden inside another.
    pub(super) fn nested_modules(&mut self) {
        let is_needed = self.has_empty_gitlink && self.occasion == Occasion::End;
        for (top, way) in std::mem::take(&mut self.modules).into_iter().filter(|_| is_needed) {
            self.way = way;
            self.search(&top, usize::MAX, |walk, path, kind| {
                let dir = path.parent().unwrap_or(path);
                let is_head =
                    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("HEAD"));
                let is_known = || walk.visited.contains(&("state", dir.into(), None));
                if is_head && !is_known() && is_git_directory(dir) && walk.is_exposed(path, None) {
                    walk.find(path, Fault::Planted("it made a git directory inside another"));
                }
                if kind.is_symlink() && path.is_dir() && walk.is_exposed(path, None) {
                    walk.is_planted_link(path, &top);
                }
                true
            });
        }
    }

    /// The directories with a `.git` beneath those `trees` of the sparse index `index` that are on
    /// disk. Git looks into those, and any may be a gitlink.
    pub(super) fn checkouts_in(
        &mut self,
        root: &Path,
        trees: &[PathBuf],
        index: &Path,
    ) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for tree in trees
            .iter()
            .map(|tree| root.join(tree))
            .filter(|tree| self.scope.covers(tree))
            .collect::<Vec<_>>()
        {
            let is_whole = self.search(&tree, MAX_TREE, |_, path, _| {
                let is_dot_git =
                    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"));
                let checkout = path.parent().and_then(|dir| dir.strip_prefix(root).ok());
                found.extend(checkout.filter(|_| is_dot_git).map(PathBuf::from));
                !is_dot_git
            });
            if !is_whole {
                let error = std::io::Error::other(
                    "it is sparse, and a directory that it leaves out is large",
                );
                self.checked::<()>(index, Err(error));
            }
        }
        found
    }

    /// Shows `visit` all that is beneath the directory `top`, and enters each directory for which it
    /// returns true. It enters no link, and says whether it got through within `budget`.
    fn search(
        &mut self,
        top: &Path,
        mut budget: usize,
        mut visit: impl FnMut(&mut Self, &Path, FileType) -> bool,
    ) -> bool {
        let is_dir = top.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
        let mut pending = Vec::from_iter(is_dir.then(|| top.to_owned()));
        while let Some(dir) = pending.pop() {
            for entry in self.checked(&dir, fs::read_dir(&dir)).into_iter().flatten() {
                let entry = entry.and_then(|entry| Ok((entry.path(), entry.file_type()?)));
                let Some((path, kind)) = self.checked(&dir, entry) else { continue };
                let Some(left) = budget.checked_sub(if kind.is_dir() { 16 } else { 1 }) else {
                    return false;
                };
                budget = left;
                if visit(self, &path, kind) && kind.is_dir() {
                    pending.push(path);
                }
            }
        }
        true
    }
}

fn is_an_id(name: &[u8]) -> bool {
    matches!(name.len(), 40 | 64) && name.iter().all(u8::is_ascii_hexdigit)
}

/// Whether `text` is what a `HEAD` that is a link should say.
fn is_branch(text: &Path) -> bool {
    text.starts_with("refs/heads") && text.iter().all(|name| name != "..")
}
