//! Where a walk begins, and what a command can write.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::config::Entry;
use crate::keys::Effect;
use crate::programs;
use crate::sys::path_of;
use crate::wire::{Reader, Writer};

/// Where the usual builds of git keep the system's config.
const SYSTEM_CONFIGS: &[&str] = &[
    "/etc/gitconfig",
    #[cfg(target_os = "macos")]
    "/opt/homebrew/etc/gitconfig",
    "/usr/local/etc/gitconfig",
];
/// Variables whose value git runs.
const COMMAND_VARIABLES: &str = "EDITOR GIT_ASKPASS GIT_EDITOR GIT_EXTERNAL_DIFF GIT_PAGER \
                                 GIT_PROXY_COMMAND GIT_SEQUENCE_EDITOR GIT_SSH GIT_SSH_COMMAND \
                                 PAGER SSH_ASKPASS VISUAL";
const MAX_VARIABLE_ENTRIES: usize = 1024;

/// The write grants of one run, and what the caller's environment tells git.
///
/// It is written to a journal, which other commands can read, so it holds only paths.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Real paths.
    pub(crate) grants: BTreeSet<PathBuf>,
    /// The one that the user did not name as a path to write.
    pub(crate) workspace: PathBuf,
    /// Real directories from which git looks upwards for a repository.
    pub(crate) starts: Vec<PathBuf>,
    pub(crate) home: PathBuf,
    /// The system's and the user's config files, whether or not they exist.
    pub(crate) configs: Vec<PathBuf>,
    /// Hooks directories and programs that variables name.
    pub(crate) hooks: Vec<PathBuf>,
    pub(crate) programs: Vec<PathBuf>,
    /// What `GIT_DIR` names, if anything.
    pub(crate) git_dirs: Vec<PathBuf>,
    /// The directories on `PATH` that a command may be able to write.
    pub(crate) path: Vec<PathBuf>,
    /// provebox's state directory, or nothing.
    pub(crate) state: PathBuf,
}

impl Scope {
    /// One with no grants yet, for a caller whose variables `var` gives.
    pub fn new<'a>(
        var: impl Fn(&str) -> Option<&'a OsStr>,
        home: Option<&Path>,
        state_dir: Option<&Path>,
    ) -> Self {
        let absolute = |name| var(name).and_then(|path| std::path::absolute(path).ok());
        let xdg = absolute("XDG_CONFIG_HOME").or_else(|| Some(home?.join(".config")));
        // The usual files count even when they are moved: the user's editor may lack the variable.
        let configs = [
            absolute("GIT_CONFIG_SYSTEM"),
            absolute("GIT_CONFIG_GLOBAL"),
            xdg.map(|dir| dir.join("git/config")),
            home.map(|home| home.join(".gitconfig")),
        ];
        let system = SYSTEM_CONFIGS.iter().map(PathBuf::from);
        let mut scope = Scope {
            home: home.unwrap_or(Path::new("")).into(),
            configs: system.chain(configs.into_iter().flatten()).collect(),
            hooks: Vec::from_iter(absolute("GIT_TEMPLATE_DIR").map(|dir| dir.join("hooks"))),
            git_dirs: Vec::from_iter(absolute("GIT_DIR")),
            path: var("PATH").iter().flat_map(std::env::split_paths).collect(),
            state: state_dir.unwrap_or(Path::new("")).into(),
            ..Scope::default()
        };
        let bytes = |name: &str| var(name).map(OsStr::as_encoded_bytes);
        let mut commands: Vec<&[u8]> = COMMAND_VARIABLES.split(' ').filter_map(bytes).collect();
        let count = var("GIT_CONFIG_COUNT").and_then(|count| count.to_str()?.parse().ok());
        for index in (0..count.unwrap_or(0usize)).take(MAX_VARIABLE_ENTRIES) {
            let part = |part| bytes(&format!("GIT_CONFIG_{part}_{index}")).unwrap_or_default();
            match Effect::of(&Entry::of(part("KEY"), part("VALUE"))) {
                Effect::Include => scope.configs.push(scope.expand(path_of(part("VALUE")))),
                Effect::Hooks => scope.hooks.push(path_of(part("VALUE"))),
                Effect::Command => commands.push(part("VALUE")),
                _ => {}
            }
        }
        // A whole command line that is no file's name may hold a secret.
        let is_a_name = |path: &PathBuf| !path.to_string_lossy().contains(' ') || path.exists();
        let named = commands.iter().flat_map(|command| programs::named(command, &[]));
        scope.programs = named.filter(is_a_name).collect();
        scope
    }

    /// This scope for a command that can write `grants`, each a real path with whether it is a
    /// directory. `workspace` is the one that the user did not name, and the command starts in `cwd`.
    pub fn granting<'a>(
        &self,
        grants: impl Iterator<Item = (&'a Path, bool)>,
        workspace: Option<&Path>,
        cwd: &Path,
    ) -> Self {
        let mut scope =
            Scope { workspace: workspace.unwrap_or(Path::new("")).into(), ..self.clone() };
        let mut starts = BTreeSet::new();
        for (grant, is_dir) in grants {
            starts.extend(if is_dir { Some(grant) } else { grant.parent() });
            scope.grants.insert(grant.into());
        }
        starts.extend(scope.covers(cwd).then_some(cwd));
        scope.starts = starts.into_iter().map(PathBuf::from).collect();
        let may_be_written = |dir: &&PathBuf| dir.is_relative() || scope.covers(dir);
        scope.path = self.path.iter().filter(may_be_written).cloned().collect();
        scope
    }

    /// Whether a command can write anything.
    pub fn is_empty(&self) -> bool {
        self.grants.is_empty()
    }

    /// Whether the real `path` is in a write grant.
    pub fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|dir| self.grants.contains(dir))
    }

    /// Whether it is in one, or above one.
    pub(crate) fn touches(&self, path: &Path) -> bool {
        let next = self.grants.range(path.to_owned()..).next();
        self.covers(path) || next.is_some_and(|grant| grant.starts_with(path))
    }

    /// Whether the user has opened `path`, by naming it or a directory on the way from `guard`.
    pub(crate) fn opens(&self, path: &Path, guard: &Path) -> bool {
        let is_named =
            |dir: &Path| self.grants.contains(dir) && (dir != guard || dir != self.workspace);
        path.ancestors().take_while(|dir| dir.starts_with(guard)).any(is_named)
    }

    /// `path`, with the home directory in the place of `~`.
    pub(crate) fn expand(&self, path: PathBuf) -> PathBuf {
        match path.strip_prefix("~") {
            Ok(rest) if self.home.is_absolute() => self.home.join(rest),
            _ => path,
        }
    }

    /// The directory `name` in the state directory, if there is one.
    pub(crate) fn in_state(&self, name: &str) -> Option<PathBuf> {
        self.state.is_absolute().then(|| self.state.join(name))
    }

    pub(crate) fn encode(&self, writer: &mut Writer) {
        writer.paths(&Vec::from_iter(self.grants.iter().cloned())).path(&self.workspace);
        writer.paths(&self.starts).path(&self.home).paths(&self.configs).paths(&self.hooks);
        writer.paths(&self.programs).paths(&self.git_dirs).paths(&self.path).path(&self.state);
    }

    pub(crate) fn decode(reader: &mut Reader<'_>) -> Option<Self> {
        Some(Scope {
            grants: reader.paths()?.into_iter().collect(),
            workspace: reader.path()?,
            starts: reader.paths()?,
            home: reader.path()?,
            configs: reader.paths()?,
            hooks: reader.paths()?,
            programs: reader.paths()?,
            git_dirs: reader.paths()?,
            path: reader.paths()?,
            state: reader.path()?,
        })
    }
}
