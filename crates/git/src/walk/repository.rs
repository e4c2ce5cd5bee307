//! From a directory to its repository, and through one git directory.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::look::Listing;
use super::settings::Settings;
use super::{Fault, Owner, Place, Walk, Way};
use crate::baseline::mark;
use crate::files::{Real, is_git_directory, pointer};
use crate::sys::bytes_of;

/// Git's own limit for a `.git` file.
pub(super) const MAX_POINTER: u64 = 1 << 20;

impl Walk<'_> {
    /// Looks for a repository at the real directory `dir`, as git does on its way up. Git stops at
    /// the first sound one. We do not, since a command can break one to send git further.
    pub(super) fn discover(&mut self, dir: &Path, is_start: bool) {
        let has_dot_git = self.checkout(dir);
        if is_git_directory(dir) {
            // Git turns to this when `.git` is broken.
            let (head, fault) =
                (dir.join("HEAD"), Fault::Planted("it made a git directory of the checkout"));
            if has_dot_git && self.is_planted(&head, mark(&[b"head", bytes_of(dir)]), fault) {
                return;
            }
            // Otherwise a command could make a project's own `config` or `hooks` read-only.
            let way = Way { is_held: dir != self.scope.workspace, ..self.way.clone() };
            self.on(way, |walk| walk.repository(dir, None));
        } else if is_start && !has_dot_git {
            // What the user's settings name here would be run as soon as there is a repository.
            let (way, shared) = (Way { is_held: false, ..self.way.clone() }, self.shared.clone());
            self.on(way, |walk| walk.named_by(&shared, dir));
        }
    }

    /// Follows the `.git` in the directory `root`, and says whether there is one.
    pub(super) fn checkout(&mut self, root: &Path) -> bool {
        if !self.seen.roots.insert(root.into()) {
            return true;
        }
        let Some(dot_git) = self.follow(root, ".git") else { return false };
        let mut way = Way { links: dot_git.links.clone(), ..self.way.clone() };
        let dir = match dot_git.is_dir() {
            true => Some(dot_git.path.clone()),
            false => self.git_file(root, &dot_git, &mut way),
        };
        if let Some(dir) = dir {
            self.on(way, |walk| walk.repository(&dir, Some(root)));
        }
        dot_git.metadata.is_some()
    }

    /// The git directory that the `.git` file in `root` names, and the `way` to it.
    fn git_file<'a>(&mut self, root: &Path, file: &Real, way: &mut Way<'a>) -> Option<PathBuf> {
        let (text, metadata) = self.read(file, MAX_POINTER)?;
        let target = self.follow(root, pointer(&text, b"gitdir: ")?)?;
        let mark = mark(&[b"git file", bytes_of(&file.path), bytes_of(&target.path)]);
        if self.owner(&file.path, Some(&metadata), &file.path, mark) == Owner::Command {
            // Another run may write there, or git may read another place than we do.
            if !self.scope.covers(&target.path) || target.is_per_process() {
                self.find(&file.path, Fault::Planted("it led git out of the write grants"));
                return None;
            }
            (way.lead, way.is_new) = (Some(file.path.clone()), true);
        }
        way.is_held |= self.held.contains(&target.path);
        self.on(Way { is_held: way.is_held, ..Way::default() }, |walk| walk.guard(file, true));
        // `gitdir: src` must not make `src/hooks` read-only.
        let inside = target.path.strip_prefix(root).map(bytes_of);
        way.is_held &= inside.map_or(true, |path| path.starts_with(b"."));
        way.links.extend(target.links.iter().cloned());
        target.is_dir().then_some(target.path)
    }

    /// Goes through the real git directory `dir`, as used from the checkout at `root`.
    pub(super) fn repository(&mut self, dir: &Path, root: Option<&Path>) {
        if !self.is_first("repository", dir, root) {
            return;
        }
        let Some(entries) = self.list(dir) else { return };
        let common = self.common_directory(dir, &entries);
        if common != dir {
            // The main checkout's index and state are in there too.
            let way = Way { is_held: false, ..self.way.clone() };
            self.queue.push_back((Place::Repository(common.clone(), None), way));
        }
        let Some(settings) = self.settings_of(&common, (common == dir).then_some(&entries)) else {
            return;
        };
        let mut own = Settings::default();
        if entries.has("config.worktree") || settings.is_per_worktree {
            self.config(dir, dir, Path::new("config.worktree"), &mut own);
        }
        if self.is_first("state", dir, None) {
            self.state(dir, &entries);
            self.submodules(dir, &entries, &settings);
        }

        let named =
            own.worktree.as_deref().or(settings.worktree.as_deref().filter(|_| common == dir));
        // A submodule's checkout stays in sight after a command has taken it out of the index.
        if let Some(named) = named.filter(|named| self.scope.covers(named)) {
            self.queue.push_back((Place::Checkout(named.into()), self.way.clone()));
        }
        let usual = dir.parent().filter(|_| dir.ends_with(".git"));
        let roots = [named, root.or(usual)];
        let shared = self.shared.clone();
        for root in roots.into_iter().flatten() {
            if self.is_first("checkout", dir, Some(root)) {
                [&*shared, &*settings, &own].into_iter().for_each(|it| self.named_by(it, root));
                self.gitlinks(dir, &entries, root, settings.id_length());
                self.conflicts(dir, &entries, root);
            }
        }
        // A push runs its hooks in the git directory, and so does all in a bare repository.
        let way = Way { is_held: self.way.is_held && roots == [None; 2], ..self.way.clone() };
        self.on(way, |walk| {
            [&*shared, &*settings, &own].into_iter().for_each(|it| walk.named_by(it, dir));
        });
    }

    /// Where the git directory `dir` has its config and hooks.
    fn common_directory(&mut self, dir: &Path, entries: &Listing) -> PathBuf {
        let redirect = entries.has("commondir").then(|| self.redirect(dir, entries)).flatten();
        if redirect.is_none() {
            self.guard_absent(dir.join("commondir"));
        }
        redirect.unwrap_or_else(|| dir.to_owned())
    }

    fn redirect(&mut self, dir: &Path, entries: &Listing) -> Option<PathBuf> {
        let file = self.follow(dir, "commondir")?;
        let (text, metadata) = self.read(&file, MAX_POINTER)?;
        let common = self.follow(dir, pointer(&text, b"")?)?.path;
        if dir.parent() != Some(&common.join("worktrees")) {
            let fault = Fault::Planted("it led git to another config");
            // Beside a config of its own it is never the user's, even if it was there at the start.
            if entries.has("config") {
                if self.is_exposed(&file.path, Some(&metadata))
                    && !self.scope.opens(&file.path, &file.path)
                {
                    self.find(&file.path, fault);
                }
                return None;
            }
            if self.is_planted(&file.path, mark(&[b"commondir", bytes_of(dir), &text]), fault) {
                return None;
            }
        }
        self.guard(&file, true);
        if let Some(back) = self.resolve(dir, "gitdir").filter(Real::is_file) {
            self.guard(&back, true);
        }
        Some(common)
    }

    /// The settings of the common git directory `dir`. The first time, its hooks and all that its
    /// worktrees share are gone through too.
    fn settings_of(&mut self, dir: &Path, entries: Option<&Listing>) -> Option<Rc<Settings>> {
        if let Some(settings) = self.settings.get(dir) {
            return Some(settings.clone());
        }
        let listed = entries.is_none().then(|| self.list(dir)).flatten();
        let entries = entries.or(listed.as_ref())?;
        if listed.is_some() {
            // A linked worktree holds what it shares with the main checkout.
            self.common_directory(dir, entries);
        }
        let mut settings = Settings::default();
        self.config(dir, dir, Path::new("config"), &mut settings);
        let settings = Rc::new(settings);
        self.settings.insert(dir.into(), settings.clone());
        self.hooks(dir, Path::new("hooks"));
        self.submodules(dir, entries, &settings);
        self.worktrees(dir, entries);
        self.alternates(dir);
        Some(settings)
    }
}
