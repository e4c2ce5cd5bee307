//! Hooks, and the other programs that git runs.

use std::ffi::OsStr;
use std::path::Path;

use super::{ASIDE, Fault, Owner, Walk, Way};
use crate::baseline::mark;
use crate::files::Real;
use crate::sys::{Stamp, bytes_of};

const NAMES: &str = "applypatch-msg commit-msg fsmonitor-watchman p4-changelist p4-post-changelist \
    p4-pre-submit p4-prepare-changelist post-applypatch post-checkout post-commit \
    post-index-change post-merge post-receive post-rewrite post-update pre-applypatch pre-auto-gc \
    pre-commit pre-merge-commit pre-push pre-rebase pre-receive prepare-commit-msg proc-receive \
    push-to-checkout reference-transaction sendemail-validate update";

/// A larger program is known by its stamp, and not by its content.
const MAX_READ: u64 = 256 << 10;
const RUN_BY_GIT: &str = "git would have run it outside the sandbox";

impl Walk<'_> {
    /// Goes through the hooks directory that `path` leads to from `base`.
    pub(super) fn hooks(&mut self, base: &Path, path: &Path) {
        // husky's hooks only call the scripts in the directory above, whose guard covers both.
        let scripts = path.parent().filter(|_| path.ends_with(".husky/_"));
        scripts.into_iter().for_each(|scripts| self.hooks(base, scripts));
        let Some(dir) = self.follow(base, path) else { return };
        if !self.is_first(if self.way.is_held { "held hooks" } else { "hooks" }, &dir.path, None) {
            return;
        }
        // Where work goes on, only what is named like a hook is one.
        if base.starts_with(&dir.path) {
            return NAMES
                .split_whitespace()
                .for_each(|name| self.hook(&dir.path, name.as_ref(), None));
        }
        let guard = dir.path.parent().filter(|_| scripts.is_some() && dir.links.is_empty());
        self.guard(&dir, guard.is_none());
        let guard = Some(guard.unwrap_or(&dir.path));
        if !dir.is_dir() {
            return;
        }
        let Some(entries) = self.list(&dir.path) else { return };
        let is_inert = |name: &OsStr| {
            let name = name.to_string_lossy();
            name.ends_with(".sample") || name.contains(ASIDE)
        };
        let entries = entries.0.iter().filter(|(name, _)| !is_inert(name));
        let is_hook = |name: &OsStr| {
            !name.is_ascii() || NAMES.split(' ').any(|it| name.eq_ignore_ascii_case(it))
        };
        let (hooks, others): (Vec<_>, Vec<_>) = entries.partition(|(name, _)| is_hook(name));
        let found_before = self.seen.findings.len();
        hooks.iter().for_each(|(name, _)| self.hook(&dir.path, name, guard));
        // The user's hooks often call what lies beside them, or all that is in `NAME.d`.
        if self.seen.findings.len() - found_before < hooks.len() {
            for (name, kind) in others {
                let inner = dir.path.join(name);
                if !kind.is_dir() {
                    self.hook(&dir.path, name, guard);
                } else if inner.extension() == Some("d".as_ref())
                    && let Some(scripts) = self.list(&inner)
                {
                    scripts.0.iter().for_each(|(name, _)| self.hook(&inner, name, guard));
                }
            }
        }
    }

    /// Judges the entry `name` of `dir`. Unless it lies in a `guarded` directory, it gets a guard of
    /// its own. So does what it leads to, if it is a link.
    fn hook(&mut self, dir: &Path, name: &OsStr, guarded: Option<&Path>) {
        let entry = dir.join(name);
        let hooks = guarded.unwrap_or(&entry);
        let fault = || match dir.extension() == Some("d".as_ref()) {
            true => Fault::PlantedIn(dir.into(), RUN_BY_GIT),
            false => Fault::Planted(RUN_BY_GIT),
        };
        let Some(real) = self.resolve(dir, name) else { return };
        let Some((_, text)) = real.links.first() else {
            if guarded.is_none() && !real.is_dir() {
                self.guard(&real, real.is_file());
            }
            return self.judge_program(&real, hooks, fault());
        };
        let mark = mark(&[b"link", name.as_encoded_bytes(), bytes_of(text)]);
        match self.owner(&entry, entry.symlink_metadata().ok().as_ref(), hooks, mark) {
            Owner::Command => self.find(&entry, fault()),
            Owner::UserSince if self.scope.opens(&entry, hooks) => {}
            owner => {
                let is_late = self.way.is_late || owner == Owner::UserSince;
                let links = [&self.way.links[..], &real.links[..1]].concat();
                self.on(Way { is_late, links, ..self.way.clone() }, |walk| walk.program(dir, text));
            }
        }
    }

    /// Guards and judges the program that `path` leads to from `base`.
    pub(super) fn program(&mut self, base: &Path, path: &Path) {
        if let Some(real) = self.follow(base, path).filter(|real| !real.is_dir()) {
            self.guard(&real, true);
            self.judge_program(&real, &real.path, Fault::Planted(RUN_BY_GIT));
        }
    }

    /// A program is known by its name and content, so that a new worktree can have a copy.
    fn judge_program(&mut self, real: &Real, guard: &Path, fault: Fault) {
        let Some(metadata) = real.metadata.as_ref().filter(|it| !it.is_dir()) else { return };
        let stamp = Stamp::of(metadata);
        let content = if !self.scope.covers(&real.path) {
            bytes_of(&real.path).to_vec()
        } else if metadata.len() > MAX_READ {
            [stamp.identity, stamp.changed].map(u64::to_le_bytes).concat()
        } else {
            match self.read(real, MAX_READ) {
                // Git may be checking it out at this moment.
                Some((content, _)) if !content.is_empty() || stamp.has_other_names => content,
                _ => return,
            }
        };
        let name = real.path.file_name().unwrap_or_default().as_encoded_bytes();
        let traits = [stamp.is_executable.into(), stamp.has_other_names.into()];
        let mark = mark(&[b"program", name, &traits, &content]);
        if self.owner(&real.path, Some(metadata), guard, mark) == Owner::Command {
            self.find(&real.path, fault);
        }
    }
}
