//! A repository's layout, read from its files. Running git would obey the repository's own config.

mod config;

use std::fs;
use std::path::{Path, PathBuf};

use self::config::Config;
use super::FileKind;
use super::realpath::{Real, real_path, real_path_from};
use crate::host::{path_from_bytes, read_start};
use crate::text::{show, word};
use crate::{Error, Host};

/// A command can make directories among the submodules, and must not make the next start endless.
const MAX_DIRECTORIES: usize = 10_000;

/// What git needs of a workspace, and what must not change.
#[derive(Default)]
pub(super) struct Layout {
    /// Its git directories outside the workspace.
    pub(super) directories: Vec<Real>,
    /// The user's own configuration.
    pub(super) settings: Vec<Real>,
    /// What names a program for git to run, or another place for it to look.
    pub(super) guards: Vec<Real>,
    pub(super) note: Option<String>,
    /// The absent `HEAD` that would make the workspace itself a git directory. Git turns to that
    /// when `.git` is broken.
    pub(super) decoy: Option<PathBuf>,
    /// `core.hooksPath` of the user and the system.
    shared_hooks: Vec<PathBuf>,
    visited: usize,
}

/// The layout of the repository whose root is the real directory `workspace`, if it is one.
pub(super) fn layout(workspace: &Path, host: &Host) -> Result<Layout, Error> {
    let mut layout = Layout::default();
    let shared = Config::shared(host);
    let files: Vec<&PathBuf> = shared.files.iter().filter(|file| file.is_file()).collect();
    let settings = || files.iter().map(|file| real_path(file));
    layout.settings.extend(settings());
    let dot_git = real_path_from(workspace, Path::new(".git"));
    let own = match dot_git.kind {
        FileKind::Absent => return Ok(layout),
        FileKind::Directory => dot_git.path.clone(),
        _ => {
            let target = pointer(&dot_git.path, b"gitdir: ", workspace);
            let own = target.as_ref().map(|real| real.path.clone());
            // The links on the way are part of the pointer.
            layout.guards.extend(target.map(|real| Real {
                path: dot_git.path.clone(),
                kind: dot_git.kind,
                ..real
            }));
            own.unwrap_or_default()
        }
    };
    layout.guards.extend((dot_git.kind == FileKind::File).then_some(dot_git));
    if !own.is_absolute() || !own.join("HEAD").is_file() && !own.join("config").is_file() {
        return Ok(layout);
    }

    let linked = common_dir(&own);
    let common = linked.clone().unwrap_or(own.clone());
    let points_back = match linked {
        Some(_) => pointer(&own.join("gitdir"), b"", &own)
            .is_some_and(|real| real.path == workspace.join(".git")),
        None => {
            Config::read(&own.join("config"), host).worktree(&own).as_deref() == Some(workspace)
        }
    };
    if !common.starts_with(workspace) {
        // What lies in the workspace a command may have written, so it vouches for nothing.
        if points_back && !own.starts_with(workspace) && common.join("objects").is_dir() {
            layout.directories.push(real_path(&common));
        } else {
            layout.note = Some(format!(
                "the git directory {} does not point back to the workspace, so it is not granted; \
                 if it belongs to it, add --write {}",
                show(&own),
                word(&common)
            ));
        }
    }
    // Through `.git`, so that a link there is held too.
    let direct = real_path_from(workspace, Path::new(".git/config"));
    layout.guards.extend((direct.kind == FileKind::File).then_some(direct));
    layout.guards.extend(settings());
    layout.shared_hooks = shared.hooks;
    layout.decoy = Some(workspace.join("HEAD"))
        .filter(|head| own == workspace.join(".git") && head.symlink_metadata().is_err());
    layout.guard_repository(&common, Some(workspace), host)?;
    // `core.hooksPath` is often the null device.
    layout.guards.retain(|real| !real.path.starts_with("/dev"));
    Ok(layout)
}

impl Layout {
    /// Guards the real git directory `dir`, with its linked worktrees and submodules.
    fn guard_repository(
        &mut self,
        dir: &Path,
        root: Option<&Path>,
        host: &Host,
    ) -> Result<(), Error> {
        let redirect = real_path_from(dir, Path::new("commondir"));
        if redirect.kind != FileKind::Absent || !redirect.links.is_empty() {
            return Err(Error::refused(format!(
                "{} makes git use another config, and git never puts it there; a command may have \
                 planted it, so remove it before you run git",
                show(dir.join("commondir"))
            )));
        }
        self.guards.push(redirect);
        let alternates = real_path_from(dir, Path::new("objects/info/alternates"));
        self.guards.extend((alternates.kind == FileKind::File).then_some(alternates));

        let mut config = Config::read(&dir.join("config"), host);
        let mut roots: Vec<PathBuf> =
            root.map(Path::to_owned).or(config.worktree(dir)).into_iter().collect();
        let worktrees = self.subdirectories(&dir.join("worktrees"))?;
        for worktree in &worktrees {
            let pointers =
                ["commondir", "gitdir"].map(|name| real_path_from(worktree, Path::new(name)));
            self.guards.extend(pointers.into_iter().filter(|real| real.kind == FileKind::File));
            let dot_git = pointer(&worktree.join("gitdir"), b"", worktree);
            roots.extend(dot_git.and_then(|real| Some(real.path.parent()?.to_owned())));
        }
        for owner in [dir].into_iter().chain(worktrees.iter().map(PathBuf::as_path)) {
            if config.is_per_worktree {
                config.include(&owner.join("config.worktree"), host);
            }
            self.guard_submodules(&owner.join("modules"), host)?;
        }
        self.guards.extend(config.files.iter().map(|file| real_path(file)));
        self.guard_hooks(real_path_from(dir, Path::new("hooks")), dir);
        config.hooks.extend(self.shared_hooks.iter().cloned());
        for root in &roots {
            let dot_git = real_path_from(root, Path::new(".git"));
            self.guards.extend((dot_git.kind == FileKind::File).then_some(dot_git));
            for hooks in &config.hooks {
                // husky's hooks only call the scripts in the directory above.
                let hooks = hooks.parent().filter(|_| hooks.ends_with(".husky/_")).unwrap_or(hooks);
                self.guard_hooks(real_path_from(root, hooks), root);
            }
        }
        Ok(())
    }

    /// A submodule's name can hold slashes, so its git directory lies at any depth.
    fn guard_submodules(&mut self, dir: &Path, host: &Host) -> Result<(), Error> {
        for inner in self.subdirectories(dir)? {
            match inner.join("config").is_file() {
                true => self.guard_repository(&inner, None, host)?,
                false => self.guard_submodules(&inner, host)?,
            }
        }
        Ok(())
    }

    /// Guards the directory `hooks` and where its links lead. If it holds `root`, where work goes
    /// on, then only what is named like a hook.
    fn guard_hooks(&mut self, hooks: Real, root: &Path) {
        const STARTS: &[&str] =
            &["applypatch-", "commit-msg", "post-", "pre-", "prepare-", "reference-"];
        let is_shared = root.starts_with(&hooks.path);
        for entry in fs::read_dir(&hooks.path).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let needs_guard = match is_shared {
                true => {
                    STARTS.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
                }
                false => entry.file_type().is_ok_and(|kind| kind.is_symlink()),
            };
            self.guards.extend(needs_guard.then(|| real_path_from(&hooks.path, name.as_ref())));
        }
        self.guards.extend((!is_shared).then_some(hooks));
    }

    fn subdirectories(&mut self, dir: &Path) -> Result<Vec<PathBuf>, Error> {
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        let dirs = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let dirs: Vec<PathBuf> =
            dirs.take(MAX_DIRECTORIES + 1).map(|entry| real_path(&entry.path()).path).collect();
        self.visited += dirs.len();
        if self.visited > MAX_DIRECTORIES || dir.components().count() > 200 {
            return Err(Error::refused(format!(
                "{} holds more directories than any worktrees or submodules explain; remove those \
                 that git did not make",
                show(dir)
            )));
        }
        Ok(dirs)
    }
}

/// The repository's own git directory, if `dir` is that of a linked worktree.
fn common_dir(dir: &Path) -> Option<PathBuf> {
    let common = pointer(&dir.join("commondir"), b"", dir)?.path;
    (dir.parent() == Some(&common.join("worktrees"))).then_some(common)
}

/// Where the path in the one-line `file` leads from `base`.
fn pointer(file: &Path, prefix: &[u8], base: &Path) -> Option<Real> {
    let text = read_start(file, 8192)?;
    let path = text.strip_prefix(prefix)?.trim_ascii_end();
    Some(real_path_from(base, &path_from_bytes(path))).filter(|real| real.kind != FileKind::Absent)
}
