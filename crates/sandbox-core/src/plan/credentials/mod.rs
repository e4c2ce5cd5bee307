//! Hiding credentials.

mod places;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use self::places::{BASES, Base, CREDENTIALS, MOVED_CREDENTIALS, MOVED_TOOLS};
use super::realpath::{Real, real_path, real_path_from};
use super::resolve::Draft;
use super::{FileKind, Origin};
use crate::policy::Verb;
use crate::{Host, checkpoint};

/// The places that are always hidden, given the real path of the home directory.
pub(super) fn usual(host: &Host, home: Option<&Path>) -> Vec<Real> {
    let usual = home
        .into_iter()
        .flat_map(|home| CREDENTIALS.iter().map(move |name| real_path_from(home, Path::new(name))));
    let moved = MOVED_CREDENTIALS.iter().flat_map(|(variable, names)| {
        let base = host.var(variable).map(PathBuf::from).filter(|base| base.is_absolute());
        base.into_iter().flat_map(|base| names.iter().map(move |name| real_path(&base.join(name))))
    });
    // A credential file is often disabled by linking it to /dev/null, which must stay usable.
    usual.chain(moved).filter(|real| !real.path.starts_with("/dev")).collect()
}

impl Draft {
    /// Hides the secrets of [`BASES`] and [`MOVED_TOOLS`], and the checkpoints, and returns their real paths. The
    /// command starts in `cwd`.
    pub(super) fn add_more_credentials(
        &mut self,
        host: &Host,
        home: Option<&Path>,
        cwd: &Path,
    ) -> BTreeSet<PathBuf> {
        let with =
            |verb| self.wishes.iter().filter(move |it| it.verb == verb).map(|it| &it.real.path);
        let is_granted = |dir: &Path| {
            dir == cwd || with(Verb::Read).chain(with(Verb::Write)).any(|it| it == dir)
        };
        let is_writable = |path: &Path| with(Verb::Write).any(|grant| path.starts_with(grant));
        let is_private = |path: &Path| {
            home.is_some_and(|home| path != home && path.starts_with(home)) && !is_writable(path)
        };
        let is_wanted = |Secret { real, is_renamed }: &Secret| match &*real.path {
            path if cwd.starts_with(path) || path.starts_with("/dev") => false,
            path if with(Verb::Hide).any(|hidden| hidden == path) => false,
            // A command may have made the link, so that later runs lose what it leads to.
            path if *is_renamed => is_private(path),
            // Guarding what is absent would slow all writing beside it on `landlock`.
            path => real.kind != FileKind::Absent || !is_writable(path),
        };
        let tools = tools(host, home).into_iter().filter(|tool| !is_granted(&tool.real.path));
        // Checkpoints hold the files of every workspace.
        let store = host.state_dir.as_ref().map(|dir| real_path(&dir.join(checkpoint::STORE)));
        let store = store.map(|real| Secret { real, is_renamed: false });
        let secrets = Vec::from_iter(tools.flat_map(Tool::secrets).chain(store).filter(is_wanted));
        let paths = secrets.iter().map(|secret| secret.real.path.clone()).collect();
        for secret in secrets {
            self.add(Verb::Hide, Origin::Credential, secret.real);
        }
        paths
    }
}

/// A tool's directory or file.
struct Tool {
    name: OsString,
    real: Real,
    /// The secrets in it. With none, all of it is one.
    files: &'static [&'static str],
}

struct Secret {
    real: Real,
    /// Whether a link leads to it under another name.
    is_renamed: bool,
}

impl Tool {
    fn secrets(self) -> Vec<Secret> {
        let secret = |name: Option<&OsStr>, real: Real| {
            let is_renamed = real.path.file_name() != name;
            // A command could unlock a directory on the way, so that is hidden in its place.
            let locked = real.path.ancestors().find(|dir| real.obstacle.is_some() && dir.exists());
            Secret { real: locked.map(real_path).unwrap_or(real), is_renamed }
        };
        match self.real.kind {
            FileKind::Absent if self.real.obstacle.is_none() => Vec::new(),
            _ if self.files.is_empty() => vec![secret(Some(&self.name), self.real)],
            _ => {
                let files = self.files.iter().map(Path::new);
                files
                    .map(|it| secret(it.file_name(), real_path_from(&self.real.path, it)))
                    .collect()
            }
        }
    }
}

/// The tools that may be in use. One listing of each base costs less than looking for every name.
fn tools(host: &Host, home: Option<&Path>) -> Vec<Tool> {
    let named = |variable| host.var(variable).map(Path::new).filter(|path| path.is_absolute());
    let moved = MOVED_TOOLS.iter().filter_map(|&(variable, files)| {
        let path = named(variable)?;
        Some(Tool { name: path.file_name()?.into(), real: real_path(path), files })
    });
    let mut found = Vec::from_iter(moved);
    for base in BASES {
        let usual = home.map(|home| real_path_from(home, base.path.as_ref()));
        for dir in usual.into_iter().chain(named(base.variable).map(real_path)) {
            if dir.kind == FileKind::Directory || dir.obstacle.is_some() {
                found.extend(base.tools_in(&dir.path));
            }
        }
    }
    found
}

impl Base {
    fn tools_in(&self, dir: &Path) -> Vec<Tool> {
        let tool = |name: &OsStr, files| Tool {
            name: name.into(),
            real: real_path_from(dir, name.as_ref()),
            files,
        };
        // Where one name is all there is to find, a listing would cost more.
        let names = (self.tools.len() > 1).then(|| listing(dir)).flatten();
        let may_exist = |tool: &str| {
            names.as_ref().is_none_or(|all| all.iter().any(|name| name.eq_ignore_ascii_case(tool)))
        };
        let listed = self.tools.iter().filter(|(name, _)| may_exist(name));
        let listed = listed.map(|&(name, files)| tool(name.as_ref(), files));
        // Shells and interpreters all name theirs alike, such as `.psql_history`.
        let is_history = |name: &[u8]| name.starts_with(b".") && name.ends_with(b"history");
        let in_home = names.iter().flatten().filter(|_| self.path.is_empty());
        let histories = in_home.filter(|name| is_history(name.as_encoded_bytes()));
        let histories = histories.map(|name| tool(name, &[]));
        listed.chain(histories.filter(|it| it.real.kind == FileKind::File)).collect()
    }
}

/// `None` if the directory cannot be listed, and so may hold anything.
fn listing(dir: &Path) -> Option<Vec<OsString>> {
    match std::fs::read_dir(dir) {
        Ok(entries) => entries.map(|entry| Some(entry.ok()?.file_name())).collect(),
        Err(error) => (error.kind() == ErrorKind::NotFound).then(Vec::new),
    }
}
