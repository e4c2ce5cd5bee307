//! Config files, and what they name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::repository::MAX_POINTER;
use super::{Fault, Owner, Walk, Way};
use crate::baseline::mark;
use crate::config::{self, Entry};
use crate::files::{self, Real, pointer};
use crate::keys::{Effect, local_path};
use crate::programs;
use crate::scope::Scope;
use crate::sys::{Stamp, bytes_of, path_of};

const MAX_BYTES: u64 = 4 << 20;
/// A message names at most this many keys.
const KEYS_SHOWN: usize = 5;

/// What a config file and those that it includes say. Every value counts, even one that a later
/// line overrides or a condition leaves out.
#[derive(Default)]
pub(super) struct Settings {
    /// Each file with the directory that it was reached in, from which its includes start.
    files: BTreeSet<(PathBuf, PathBuf)>,
    named: Vec<Named>,
    /// The addresses among those.
    addresses: BTreeSet<PathBuf>,
    pub(super) submodules: BTreeSet<PathBuf>,
    /// Where `core.worktree` leads.
    pub(super) worktree: Option<PathBuf>,
    pub(super) is_per_worktree: bool,
    has_extensions: bool,
    uses_sha256: bool,
}

/// A path in a setting. A relative one starts wherever git is working.
struct Named {
    effect: Effect,
    /// For an address, its whole text.
    path: PathBuf,
    file: PathBuf,
    is_late: bool,
}

impl Settings {
    pub(super) fn of_variables(scope: &Scope) -> Self {
        let hooks = scope.hooks.iter().map(|path| (Effect::Hooks, path.clone()));
        let all = hooks.chain(scope.programs.iter().map(|path| (Effect::Command, path.clone())));
        let named =
            all.map(|(effect, path)| Named { effect, path, file: PathBuf::new(), is_late: false });
        Settings { named: named.collect(), ..Settings::default() }
    }

    /// The bytes in an object's id.
    pub(super) fn id_length(&self) -> usize {
        if self.has_extensions && self.uses_sha256 { 32 } else { 20 }
    }

    /// Git takes a remote's name for its address whenever it finds no other, so both count as one.
    fn add_address(&mut self, address: &[u8], file: &Path, is_late: bool) {
        let (effect, path) = (Effect::Address, path_of(address));
        if !address.is_empty() && self.addresses.insert(path.clone()) {
            self.named.push(Named { effect, path, file: file.into(), is_late });
        }
    }

    /// Takes note of what the walk needs from a repository's own file.
    fn describe(&mut self, entry: &Entry) {
        let subsection = entry.subsection.as_deref().map(path_of);
        match (&*entry.section, &*entry.name, subsection) {
            ("core", "repositoryformatversion", None) => self.has_extensions = entry.text() == b"1",
            ("extensions", "objectformat", None) => self.uses_sha256 = entry.text() == b"sha256",
            ("extensions", "worktreeconfig", None) => self.is_per_worktree = true,
            ("submodule", "url", Some(name)) => self.submodules.extend([name]),
            _ => {}
        }
    }
}

impl Walk<'_> {
    /// Reads one of the system's or the user's files.
    pub(super) fn shared_config(&mut self, file: &Path, settings: &mut Settings) {
        self.config(Path::new(""), Path::new(""), file, settings);
    }

    /// Reads the file that `path` leads to from `base`. It belongs to the git directory `git_dir`,
    /// or to every repository if that is empty.
    pub(super) fn config(
        &mut self,
        git_dir: &Path,
        base: &Path,
        path: &Path,
        settings: &mut Settings,
    ) {
        let Some(file) = self.follow(base, path).filter(|file| !file.is_dir()) else { return };
        let (is_shared, is_top) = (git_dir.as_os_str().is_empty(), settings.files.is_empty());
        let written = base.join(path);
        let dir = match file.links.is_empty() {
            true => file.path.parent().map(PathBuf::from),
            false => {
                self.resolve(Path::new(""), written.parent().unwrap_or(base)).map(|dir| dir.path)
            }
        };
        let dir = dir.unwrap_or_default();
        if !settings.files.insert((file.path.clone(), dir.clone())) {
            return;
        }
        self.guard(&file, true);
        let is_opened = self.scope.opens(&file.path, &file.path);
        // The host's git writes the next version there, and a command must not get in between.
        if file.is_file() && !is_opened {
            self.guard_absent(path_of(&[bytes_of(&file.path), b".lock"].concat()));
        }
        let Some((text, metadata)) = self.read(&file, MAX_BYTES) else { return };
        self.seen.settings.extend(is_shared.then_some(written));

        let (mut kept, mut dropped, path) = (Vec::new(), BTreeSet::new(), &file.path);
        let owner_of = |walk: &mut Self, parts: &[&[u8]]| {
            let mark = mark(&[&[b"setting", bytes_of(path)], parts].concat());
            walk.owner(path, Some(&metadata), path, mark)
        };
        for entry in config::parse(&text) {
            let effect = Effect::of(&entry);
            let worktree = Some(&entry).filter(|_| effect == Effect::Worktree && !is_shared);
            let worktree = worktree.and_then(|entry| self.resolve(git_dir, path_of(entry.text())));
            let is_harmless = match effect {
                Effect::Harmless => true,
                Effect::Address => !is_shared,
                _ => worktree.as_ref().is_some_and(|root| belongs_to(root, git_dir)),
            };
            let subsection = entry.subsection.as_deref().unwrap_or_default();
            let parts = [entry.section.as_bytes(), subsection, entry.name.as_bytes(), entry.text()];
            let owner = if is_harmless { Owner::User } else { owner_of(self, &parts) };
            if owner == Owner::Command {
                dropped.insert(entry.key());
                continue;
            }
            if is_top && !is_shared {
                settings.describe(&entry);
            }
            settings.worktree = worktree.map(|root| root.path).or(settings.worktree.take());
            // Whoever may write the file may also have it name what they like.
            let is_late = owner == Owner::UserSince || self.way.is_late;
            if !(is_opened && owner == Owner::UserSince) {
                self.setting(&entry, effect, [git_dir, &dir, path], is_late, settings);
            }
            kept.push(entry);
        }
        // People push to this name even where nothing defines it.
        if is_top && !is_shared {
            settings.add_address(b"origin", path, self.way.is_late);
        }
        // The host's git writes such files as COMMIT_EDITMSG in place, with text that a command chose.
        let stamp = Stamp::of(&metadata);
        if stamp.has_other_names && owner_of(self, &[b"hard link"]) == Owner::Command {
            dropped.insert("a hard link".to_owned());
        }
        if !dropped.is_empty() {
            let more = if dropped.len() > KEYS_SHOWN { " and more" } else { "" };
            let keys = Vec::from_iter(dropped.into_iter().take(KEYS_SHOWN)).join(", ");
            let reason = format!("it gained what can make git run a program ({keys}{more})");
            let rest = config::write(kept.iter());
            self.find(path, Fault::Armed { reason, identity: stamp.identity, rest });
        }
    }

    /// Notes what `entry` names. It is in `file`, which git reached in the directory `dir`.
    fn setting(
        &mut self,
        entry: &Entry,
        effect: Effect,
        [git_dir, dir, file]: [&Path; 3],
        is_late: bool,
        settings: &mut Settings,
    ) {
        let value = entry.text();
        if let Some(name) = entry.subsection.as_ref().filter(|_| entry.section == "remote") {
            settings.add_address(name, file, is_late);
        }
        let paths = match effect {
            _ if entry.section == "url" && entry.name.ends_with("insteadof") => {
                let base = entry.subsection.clone();
                return self.rewrites.extend(base.map(|base| (value.to_vec(), base)));
            }
            _ if value.is_empty() => return,
            Effect::Harmless | Effect::Worktree | Effect::Unknown => return,
            Effect::Include => {
                let (way, path) =
                    (Way { is_late, ..self.way.clone() }, self.scope.expand(path_of(value)));
                return self.on(way, |walk| walk.config(git_dir, dir, &path, settings));
            }
            Effect::Address => return settings.add_address(value, file, is_late),
            Effect::Hooks | Effect::Template => vec![path_of(value)],
            Effect::Command => {
                for inner in programs::settings(value) {
                    let places = [git_dir, dir, file];
                    self.setting(&inner, Effect::of(&inner), places, is_late, settings);
                }
                programs::named(value, &self.scope.path)
            }
        };
        let named =
            paths.into_iter().map(|path| Named { effect, path, file: file.into(), is_late });
        settings.named.extend(named);
    }

    /// Goes through what `settings` name for a git that works in the real directory `base`.
    pub(super) fn named_by(&mut self, settings: &Settings, base: &Path) {
        for Named { effect, path: written, file, is_late } in &settings.named {
            let path = &self.scope.expand(written.clone());
            self.on(Way { is_late: *is_late, ..self.way.clone() }, |walk| match effect {
                Effect::Address => {
                    for path in walk.local_paths(bytes_of(written)) {
                        walk.remote(base, &path, file);
                    }
                }
                Effect::Hooks => walk.hooks(base, path),
                Effect::Template => {
                    walk.hooks(base, &path.join("hooks"));
                    walk.shared_config(&base.join(path).join("config"), &mut Settings::default());
                }
                _ => walk.program(base, path),
            });
        }
    }

    /// The paths on this host that `address` can stand for.
    fn local_paths(&self, address: &[u8]) -> Vec<PathBuf> {
        let rewritten = self
            .rewrites
            .iter()
            .filter_map(|(start, base)| Some([base, address.strip_prefix(&start[..])?].concat()));
        let paths =
            rewritten.chain([address.to_vec()]).filter_map(|it| local_path(&it).map(path_of));
        paths.map(|path| self.scope.expand(path)).collect()
    }
}

/// Whether a checkout at `root` is no way to have the host's git write where a command cannot.
fn belongs_to(root: &Real, git_dir: &Path) -> bool {
    let leads_back = || {
        let dot_git = Real::of(&root.path, ".git").ok()?;
        let text = || files::read(&dot_git.path, MAX_POINTER).ok();
        let dir = match dot_git.is_dir() {
            true => dot_git.path.clone(),
            false => Real::of(&root.path, pointer(&text()?.0, b"gitdir: ")?).ok()?.path,
        };
        Some(dir == git_dir)
    };
    let is_in_git = root.path.iter().any(|name| name.eq_ignore_ascii_case(".git"));
    !is_in_git && !root.is_per_process() && (root.metadata.is_none() || leads_back() == Some(true))
}
