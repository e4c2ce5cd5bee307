//! From a plan to the mounts of a container.
//!
//! An engine can mount only what the host has, so masks and links are made in a directory on the
//! host, the stage, and mounted from there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use provebox_core::text::word;
use provebox_core::{Access, FileKind, Origin, Plan, SpawnError};
use provebox_linux::Node;
use provebox_linux::view::Item;

use super::{Facts, podman, unsupported};

/// What the engine mounts at one path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Mount {
    /// What the host has at the same path.
    Host { writable: bool },
    /// This part of the stage.
    Staged { name: PathBuf, writable: bool },
    /// An empty file system in memory.
    Temp,
    /// The host's device.
    Device,
    /// The file or terminal that the host has at this other path.
    Alias(PathBuf),
}

/// A container's view of the file system, on top of its image.
#[derive(Debug, Default)]
pub(crate) struct Layout {
    /// By path in the container.
    pub(crate) mounts: BTreeMap<PathBuf, Mount>,
    /// What to make on the stage, parents first.
    pub(crate) stage: BTreeMap<PathBuf, Node>,
}

type Items<'a> = BTreeMap<&'a Path, Item<'a>>;

impl Layout {
    /// `view` is what a backend that shows the whole host would mount.
    pub(super) fn of<'a>(
        plan: &'a Plan,
        view: Items<'a>,
        facts: &'a Facts,
    ) -> Result<Self, SpawnError> {
        let (items, with_links) = narrow(plan, view, facts)?;
        let mut layout = Layout::default();
        for (&path, &item) in &items {
            let is_device = path.starts_with("/dev") && !path.starts_with("/dev/shm");
            let mount = match item {
                Item::Link(text) => {
                    layout.prepare(path, Node::Link(text.into()));
                    continue;
                }
                Item::Host { kind: FileKind::File, writable: true, .. } if is_device => {
                    Mount::Device
                }
                Item::Host { .. } if is_device => {
                    let name = word(path);
                    return Err(unsupported(&format!(
                        "show {name}; name single devices with --write"
                    )));
                }
                Item::Host { writable, .. } => Mount::Host { writable },
                Item::Alias(source) => Mount::Alias(source.into()),
                Item::Temp if !with_links.contains(path) => Mount::Temp,
                Item::Temp => layout.staged(Node::Directory(0o700), true),
                Item::Mask { kind: FileKind::Directory, .. } => {
                    let leads_on =
                        items.range(path..).nth(1).is_some_and(|(next, _)| next.starts_with(path));
                    layout.staged(Node::Directory(if leads_on { 0o111 } else { 0 }), false)
                }
                Item::Mask { .. } => layout.staged(Node::File, false),
                Item::Frame => layout.staged(Node::Directory(0o555), false),
                Item::Proc | Item::Terminals => continue,
            };
            let is_file = matches!(
                item,
                Item::Host { kind: FileKind::File, .. }
                    | Item::Mask { kind: FileKind::File, .. }
                    | Item::Alias(_)
            );
            layout.prepare(path, if is_file { Node::File } else { Node::Directory(0o755) });
            layout.mounts.insert(path.into(), mount);
        }
        // The engine mounts its own on these, and cannot make them in a read-only `/etc`.
        for path in ["/etc/hostname", "/etc/hosts", "/etc/resolv.conf"].map(Path::new) {
            if !items.contains_key(path) {
                layout.prepare(path, Node::File);
            }
        }
        if facts.is_podman {
            podman::TEMP_DIRECTORIES.map(Path::new).into_iter().for_each(|dir| layout.keep(dir));
        }
        Ok(layout)
    }

    /// Readies `dir` for an engine that mounts something there unless we do. Inside a grant we mount
    /// the host's again, and on the stage the engine needs a directory to mount on.
    fn keep(&mut self, dir: &Path) {
        match self.above(dir).map(|(_, mount)| mount.clone()) {
            _ if self.mounts.contains_key(dir) => {}
            Some(grant @ Mount::Host { .. }) => _ = self.mounts.insert(dir.into(), grant),
            _ => self.prepare(dir, Node::Directory(0o755)),
        }
    }

    /// The mount that `path` is beneath, and where that is.
    pub(super) fn above<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Mount)> {
        path.ancestors().skip(1).find_map(|dir| Some((dir, self.mounts.get(dir)?)))
    }

    fn staged(&mut self, node: Node, writable: bool) -> Mount {
        let name = PathBuf::from(self.mounts.len().to_string());
        self.stage.insert(name.clone(), node);
        Mount::Staged { name, writable }
    }

    /// Makes `node` appear at `path`, if that is on the stage. Elsewhere the host has it, or the
    /// engine makes it.
    fn prepare(&mut self, path: &Path, node: Node) {
        let Some((dir, Mount::Staged { name, .. })) = self.above(path) else { return };
        let (name, rest) = (name.clone(), path.strip_prefix(dir).unwrap_or(path));
        for between in rest.ancestors().skip(1).filter(|dir| dir.parent().is_some()) {
            self.stage.entry(name.join(between)).or_insert(Node::Directory(0o755));
        }
        self.stage.insert(name.join(rest), node);
    }
}

/// What to mount when the default read of `/` shows only the system, and the directories that
/// must be staged because they hold a link.
fn narrow<'a>(
    plan: &'a Plan,
    mut view: Items<'a>,
    facts: &'a Facts,
) -> Result<(Items<'a>, BTreeSet<&'a Path>), SpawnError> {
    if let Some(Item::Host { writable: true, .. }) = view.remove(Path::new("/")) {
        return Err(unsupported("make / writable; grant the directories that you need"));
    }
    if view.remove(Path::new("/dev")) != Some(Item::Frame) {
        return Err(unsupported("apply a rule to /dev itself; name single devices"));
    }
    let read_only = |kind| Item::Host { kind, writable: false, optional: false };
    let is_default = |path: &&Path| {
        let rule = plan.rule_for(path);
        rule.origin == Origin::Default && rule.access == Access::Read && path.parent().is_some()
    };
    let cwd = facts.image.is_empty.then_some(plan.cwd());
    for dir in facts.system.iter().map(PathBuf::as_path).chain(cwd).filter(is_default) {
        view.insert(dir, read_only(FileKind::Directory));
    }
    for rule in plan.rules().iter().skip(1).filter(|rule| rule.access == Access::Read) {
        if rule.origin != Origin::System && rule.kind != FileKind::Absent {
            view.entry(&rule.path).or_insert(read_only(rule.kind));
        }
    }
    // Programs expect it to exist, even if it shows nothing.
    let home = facts.home.as_deref().filter(is_default);
    let home = home.filter(|home| !view.contains_key(home) && cover(&view, home).is_none());
    view.extend(home.map(|home| (home, Item::Frame)));
    // Older engines leave the mounts beneath a read-only one writable.
    for (path, kind) in &facts.mounts {
        if let Some(Item::Host { writable: false, .. }) = cover(&view, path) {
            view.entry(path).or_insert(read_only(*kind));
        }
    }

    let (mut items, mut with_links) = (Items::new(), BTreeSet::new());
    for (path, item) in view {
        let cover = cover(&items, path);
        let is_shown = matches!(cover, Some(Item::Host { .. }));
        match item {
            // The engine makes these.
            Item::Proc | Item::Terminals | Item::Host { optional: true, .. } => continue,
            // It would mount the link's target. That is why `protect-link` is not claimed.
            Item::Host { kind: FileKind::Link, .. } => continue,
            Item::Alias(_) if !facts.shares_terminals => continue,
            Item::Link(_) if is_shown => continue,
            Item::Link(_) if matches!(cover, Some(Item::Mask { .. })) => {}
            Item::Link(_) => {
                let is_kernels = ["/dev", "/proc", "/sys"].iter().any(|dir| path.starts_with(dir));
                let in_image = cover.is_none() && (is_kernels || !facts.image.is_empty);
                // The empty image has the links in `/`, and a frame would cover another's files.
                let dir = path.parent().filter(|dir| dir.parent().is_some() && !in_image);
                let Some(dir) = dir else { continue };
                if cover != Some(Item::Frame) {
                    items.entry(dir).or_insert(Item::Frame);
                    with_links.insert(dir);
                }
            }
            _ if path.starts_with("/proc") => {
                return Err(unsupported(&format!("apply a rule to {}; remove it", word(path))));
            }
            Item::Frame if [plan.workspace(), plan.cwd()].contains(&path) || home == Some(path) => {
            }
            Item::Mask { .. } | Item::Frame if !is_shown && !path.starts_with("/sys") => continue,
            _ => {}
        }
        items.insert(path, item);
    }
    Ok((items, with_links))
}

/// The nearest item above `path`.
fn cover<'a>(items: &Items<'a>, path: &Path) -> Option<Item<'a>> {
    path.ancestors().skip(1).find_map(|dir| items.get(dir).copied())
}
