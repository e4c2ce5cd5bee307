//! What the `agent` profile adds to `workspace`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::realpath::{Real, real_path, real_path_from};
use super::resolve::Draft;
use super::stores::{STORES, Store};
use super::{Access, FileKind, Origin, Plan, crippling, rule_for};
use crate::policy::{Profile, Variable, Verb};
use crate::text::show;
use crate::{Error, Host, paths};

/// What an editor, a shell or an agent finds at the top of a project, and runs code from.
const SETTINGS: &[&str] = &[
    ".claude",
    ".codex",
    ".cursor",
    ".devcontainer",
    ".dir-locals.el",
    ".envrc",
    ".exrc",
    ".gemini",
    ".idea",
    ".mcp.json",
    ".mise.toml",
    ".nvim.lua",
    ".opencode",
    ".vscode",
    ".zed",
    "opencode.json",
];

/// The directory of all workspaces' caches.
pub(super) const CACHES: &str = "provebox-agent";

/// The caches of one workspace.
#[derive(Clone, Debug)]
pub(crate) struct Caches {
    /// What the command may write. Its parent holds our own notes.
    pub(crate) dir: PathBuf,
    /// The stores that are moved there, each with the real path of the host's own.
    pub(crate) stores: Vec<(&'static Store, PathBuf)>,
}

impl Draft {
    pub(super) fn add_editor_guards(&mut self, workspace: &Path) {
        for name in SETTINGS {
            let mut real = real_path_from(workspace, Path::new(name));
            // An earlier run may have left a link that would guard everything, or leads nowhere.
            if crippling::link(&real, workspace).is_some()
                || !real.links.is_empty() && real.obstacle.is_some()
            {
                let (path, kind) = (workspace.join(name), FileKind::Link);
                real = Real { path, kind, links: Vec::new(), obstacle: None };
            }
            self.add(Verb::Protect, Origin::Editor, real);
        }
    }

    /// Call it once the user's rules are in. A store stays where it is if those let the command write
    /// it, or `variables` name it.
    pub(super) fn add_caches(
        &mut self,
        host: &Host,
        workspace: &Path,
        variables: &BTreeMap<OsString, Variable>,
        has_image: bool,
    ) -> Result<Option<Caches>, Error> {
        let has_home = host.home.as_ref().is_some_and(|home| home.is_dir());
        let base = host.base_dir("XDG_CACHE_HOME", ".cache");
        let base = base.filter(|_| has_home || host.var("XDG_CACHE_HOME").is_some());
        let real = base.map(|dir| place_of_caches(&dir, workspace)).transpose()?;
        let Some(real) = real.filter(|it| it.obstacle.is_none() && can_be_made(&it.path)) else {
            self.notes.push(
                "caches do not last; set XDG_CACHE_HOME to a directory that you can write".into(),
            );
            return Ok(None);
        };
        let dir = real.path.clone();
        self.missing.extend((real.kind == FileKind::Absent).then(|| dir.clone()));
        self.add(Verb::Write, Origin::Cache, Real { kind: FileKind::Directory, ..real });

        let (rules, mut stores) = (self.rules(|_| true), Vec::new());
        // An image has stores of its own.
        for store in STORES.iter().filter(|_| !has_image) {
            let Some(own) = (store.of_host)(host).map(|dir| real_path(&dir)) else { continue };
            let inside = paths::beneath(&rules, |rule| &rule.path, &own.path);
            let mut ruling = inside.iter().chain([rule_for(&rules, &own.path)]);
            if !ruling.any(|rule| rule.access == Access::Write)
                && !variables.keys().any(|name| name.eq_ignore_ascii_case(store.variable))
            {
                stores.push((store, own.path.clone()));
                if own.kind == FileKind::Directory {
                    self.add(Verb::Show, Origin::Cache, own);
                }
            }
        }
        Ok(Some(Caches { dir, stores }))
    }
}

/// We make no link beneath `base`, and any run that was granted `base` could have.
fn place_of_caches(base: &Path, workspace: &Path) -> Result<Real, Error> {
    let base = real_path(base);
    let given = base.links.len();
    let real = base.join(CACHES).join(name_for(workspace)).join("cache");
    match real.links.get(given) {
        None => Ok(real),
        Some(link) => Err(Error::refused(format!(
            "{} is a link that a sandboxed command could have made; remove it, and set \
             XDG_CACHE_HOME if you want the caches elsewhere",
            show(&link.path)
        ))),
    }
}

/// A name that says which workspace it is for, and is that one's alone.
fn name_for(workspace: &Path) -> String {
    let digest = blake3::hash(workspace.as_os_str().as_encoded_bytes()).to_hex();
    let name = show(workspace.file_name().unwrap_or_default());
    let name = name.chars().filter(|it| it.is_ascii_alphanumeric() || "-_".contains(*it));
    format!("{}-{}", String::from_iter(name.take(40)), &digest[..32])
}

#[cfg(unix)]
fn can_be_made(dir: &Path) -> bool {
    let nearest = dir.ancestors().find(|it| it.exists()).filter(|it| it.is_dir());
    nearest
        .is_some_and(|it| it == dir || rustix::fs::access(it, rustix::fs::Access::WRITE_OK).is_ok())
}

#[cfg(not(unix))]
fn can_be_made(_: &Path) -> bool {
    false
}

impl Plan {
    /// Whether the real `path` is in a store that the `agent` profile would move.
    pub(crate) fn agent_would_move(&self, path: &Path) -> bool {
        let (home, env) = (self.sandbox.home.clone(), self.command.env.clone());
        let host = Host { home, env, ..Host::default() };
        let mut stores = STORES.iter().filter_map(|store| (store.of_host)(&host));
        self.sandbox.profile == Profile::Workspace
            && self.image().is_none()
            && stores.any(|dir| path.starts_with(real_path(&dir).path))
    }

    /// The held configs of repositories, in which the command may still change harmless settings.
    #[doc(hidden)]
    pub fn git_settings(&self) -> impl Iterator<Item = &Path> {
        let rules = if self.sandbox.profile == Profile::Agent { self.rules() } else { &[] };
        let held = rules.iter().filter(|rule| {
            (&rule.origin, rule.kind, rule.access) == (&Origin::Git, FileKind::File, Access::Read)
                && rule.guard
                && rule.path.ends_with("config")
                && rule.path.parent().is_some_and(|dir| self.rule_for(dir).access == Access::Write)
        });
        held.map(|rule| rule.path.as_path())
    }
}
