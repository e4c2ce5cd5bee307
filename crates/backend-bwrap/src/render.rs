//! From a plan to bubblewrap's options, and the recipe for the init inside.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};

use provebox_core::text::word;
use provebox_core::{FileKind, Plan, SpawnError};
use provebox_linux::broker::{self, Support};
use provebox_linux::limits::TreeLimits;
use provebox_linux::network::{self, Proxy};
use provebox_linux::view::{Item, View};
use provebox_linux::{Arrange, Isolate, Mount, Piece, Recipe, Source};

/// bubblewrap's own limit, less a few for its command line.
const MAX_WORDS: usize = 8990;
/// More would risk the caller's limit on open files. The rest go by path, and are verified too.
const MAX_DESCRIPTORS: usize = 64;
const FIRST_DESCRIPTOR: usize = 10;
/// bubblewrap reads the whole table of mounts again after each one. So in a view with more items
/// than this, the init makes the mounts that it can.
const MANY_ITEMS: usize = 64;
/// What the init then puts over a hidden file, and over a hidden directory.
const STAND_INS: [&str; 2] = ["/dev/.empty", "/dev/.closed"];

/// What rendering needs to know of the host.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts<'a> {
    /// The kernel's Landlock ABI, or 0.
    pub(crate) landlock_abi: u32,
    /// How much of a broker the host allows.
    pub(crate) broker: Support,
    /// Whether the caller is root.
    pub(crate) is_root: bool,
    /// Whether the init may keep the capability to mount.
    pub(crate) can_mount: bool,
    /// Whether bubblewrap has `--perms` (0.5).
    pub(crate) has_perms: bool,
    /// Whether it takes `--size` (0.7, unless it is setuid).
    pub(crate) has_size: bool,
    /// Whether it has `--bind-fd` (0.10).
    pub(crate) has_bind_fd: bool,
    /// An empty file that no command can write.
    pub(crate) empty: Option<&'a Path>,
}

/// How one command is confined.
#[derive(Debug, Default)]
pub(crate) struct Rendering {
    /// bubblewrap's options, each with its values.
    pub(crate) options: Vec<Vec<OsString>>,
    /// The paths that it gets as descriptors, from 10 on.
    pub(crate) by_descriptor: BTreeSet<PathBuf>,
    /// What the init does. A `Verify` step's identity, if it has one, is yet to be filled in.
    pub(crate) recipe: Recipe,
}

/// The options and the recipe that enforce `plan`. `proxy` is the run's, if it is in the host's network.
pub(crate) fn render(
    plan: &Plan,
    facts: &Facts<'_>,
    tree: &TreeLimits,
    proxy: Option<&Proxy>,
) -> Result<Rendering, SpawnError> {
    network::check_sockets(plan, facts.landlock_abi, facts.broker)?;
    let view = View::folded(plan, facts.landlock_abi);
    let mut out = Rendering::default();
    for option in ["--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-uts"] {
        out.add(option, &[]);
    }
    if broker::has_own_network(plan) {
        out.add("--unshare-net", &[]);
    }
    out.add("--cap-drop", &[&"ALL"]);
    if !facts.is_root {
        // A setuid bubblewrap works without one.
        out.add("--unshare-user-try", &[]);
    }
    let own_mounts = out.add_view(&view, facts, plan.temp_size().filter(|_| facts.has_size))?;
    // bubblewrap cannot mount a device read-only either, and root owns the devices.
    if facts.is_root || !own_mounts.is_empty() {
        out.add("--cap-add", &[&"CAP_SYS_ADMIN"]);
    }
    if out.options.iter().map(Vec::len).sum::<usize>() > MAX_WORDS {
        return Err(unsupported("take so many rules; grant directories instead of their files"));
    }

    let mut arrange = std::mem::take(&mut out.recipe.arrange);
    arrange.extend((!own_mounts.is_empty()).then_some(Arrange::Amend(own_mounts)));
    arrange.push(Arrange::ReopenNull);
    let layers = view.layers(plan, facts.landlock_abi, facts.broker, proxy);
    out.recipe = layers.recipe(vec![Isolate::TakeOver, Isolate::CloseInherited], arrange, tree);
    Ok(out)
}

impl Rendering {
    fn add(&mut self, option: &str, values: &[&dyn AsRef<OsStr>]) {
        let values = values.iter().map(|value| value.as_ref().to_owned());
        self.options.push([option.into()].into_iter().chain(values).collect());
    }

    /// Returns the mounts that are left to the init.
    fn add_view(
        &mut self,
        view: &View<'_>,
        facts: &Facts<'_>,
        temp_size: Option<u64>,
    ) -> Result<Vec<Piece>, SpawnError> {
        let dev = Path::new("/dev");
        if view.items.get(dev) != Some(&Item::Frame) {
            return Err(unsupported("apply a rule to /dev itself; name single devices"));
        }
        // These stay writable until all that is inside them has been mounted.
        let mut seal_last = Vec::new();
        let mut above: Vec<(&Path, Item<'_>)> = Vec::new();
        let (mut own_mounts, is_large) = (Vec::new(), view.items.len() > MANY_ITEMS);
        let empty = facts.empty.unwrap_or("/dev/null".as_ref());
        let mut items = view.items.iter().peekable();
        while let Some((&path, &item)) = items.next() {
            while above.last().is_some_and(|(dir, _)| !path.starts_with(dir)) {
                above.pop();
            }
            let parent = above.last().map(|&(_, parent)| parent);
            let in_made_up = matches!(parent, Some(Item::Frame | Item::Temp | Item::Mask { .. }));
            let is_leaf = items.peek().is_none_or(|(next, _)| !next.starts_with(path));
            let is_link = matches!(item, Item::Host { kind: FileKind::Link, .. });
            if facts.can_mount
                && (is_link || is_large && !in_made_up && !path.starts_with(dev))
                && let Some(mount) = own_mount(path, item, parent, is_leaf)
            {
                own_mounts.push(Piece::Mount(mount));
                above.push((path, item));
                continue;
            }
            match item {
                // `--dev` makes these.
                Item::Terminals => {}
                Item::Link(_) if !in_made_up || path.parent() == Some(dev) => continue,
                Item::Host { optional: true, .. } => {
                    self.recipe.arrange.extend(facts.is_root.then(|| Arrange::Seal(path.into())));
                }
                Item::Alias(device) if path.starts_with(dev) => {
                    self.add("--dev-bind", &[&device, &path])
                }
                Item::Alias(source) => self.add("--ro-bind", &[&source, &path]),
                Item::Link(text) => self.add("--symlink", &[&text, &path]),
                Item::Host { kind, writable, .. } => self.bind(path, kind, writable, facts)?,
                Item::Mask { kind: FileKind::Directory, .. } => {
                    if facts.has_perms {
                        self.add("--perms", &[&if is_leaf { "0000" } else { "0111" }]);
                    }
                    self.add("--tmpfs", &[&path]);
                    seal_last.push(path);
                }
                // The bind forbids devices, so opening the null device there fails.
                Item::Mask { .. } => self.add("--ro-bind", &[&empty, &path]),
                Item::Frame | Item::Proc => {
                    match item {
                        Item::Proc => self.add("--proc", &[&path]),
                        _ if path == dev => self.add("--dev", &[&path]),
                        _ if path.parent().is_some() => self.add("--tmpfs", &[&path]),
                        _ => {}
                    }
                    seal_last.push(path);
                }
                Item::Temp => {
                    if facts.has_perms {
                        self.add("--perms", &[&"1777"]);
                    }
                    temp_size
                        .into_iter()
                        .for_each(|bytes| self.add("--size", &[&bytes.to_string()]));
                    self.add("--tmpfs", &[&path]);
                }
            }
            if let Item::Mask { .. } = item {
                self.recipe.arrange.push(Arrange::Verify { path: path.into(), identity: None });
            }
            above.push((path, item));
        }
        if is_large && facts.can_mount {
            let [file, directory] = STAND_INS;
            self.add("--ro-bind", &[&empty, &file]);
            if facts.has_perms {
                self.add("--perms", &[&"0000"]);
            }
            self.add("--dir", &[&directory]);
        }
        seal_last.into_iter().for_each(|path| self.add("--remount-ro", &[&path]));
        Ok(own_mounts)
    }

    fn bind(
        &mut self,
        path: &Path,
        kind: FileKind,
        writable: bool,
        facts: &Facts<'_>,
    ) -> Result<(), SpawnError> {
        let is_device = path.starts_with("/dev") && !path.starts_with("/dev/shm");
        let name = word(path);
        match (kind, writable) {
            (FileKind::Link, _) => return Ok(()),
            (_, false) if is_device => {
                return Err(unsupported(&format!("show a device read-only; use --write {name}")));
            }
            (_, false) => self.add("--ro-bind", &[&path, &path]),
            (_, true) if is_device => self.add("--dev-bind", &[&path, &path]),
            (_, true) if facts.has_bind_fd && self.by_descriptor.len() < MAX_DESCRIPTORS => {
                let number = FIRST_DESCRIPTOR + self.by_descriptor.len();
                self.add("--bind-fd", &[&number.to_string(), &path]);
                self.by_descriptor.insert(path.into());
            }
            (_, true) => self.add("--bind", &[&path, &path]),
        }
        self.recipe.arrange.push(Arrange::Verify { path: path.into(), identity: Some((0, 0)) });
        Ok(())
    }
}

/// How the init can show `item`, after bubblewrap has made all else. It can only copy what is in the
/// view already, with all that is mounted beneath it, and cannot make a copy writable.
fn own_mount(
    path: &Path,
    item: Item<'_>,
    parent: Option<Item<'_>>,
    is_leaf: bool,
) -> Option<Mount> {
    let in_writable = matches!(parent, Some(Item::Host { writable: true, .. }));
    let (source, writable, optional) = match item {
        Item::Host { kind: FileKind::Link, .. } => (Source::HostLink, false, false),
        Item::Host { writable: true, .. } if in_writable => (Source::Host, true, false),
        Item::Host { writable: false, .. } if is_leaf && in_writable => {
            (Source::Host, false, false)
        }
        Item::Mask { kind, optional } if is_leaf => {
            let stand_in = STAND_INS[usize::from(kind == FileKind::Directory)];
            (Source::Elsewhere(stand_in.into()), false, optional)
        }
        _ => return None,
    };
    Some(Mount { source, target: path.into(), writable, devices: false, optional })
}

fn unsupported(what: &str) -> SpawnError {
    SpawnError::Unsupported(format!("bubblewrap cannot {what}, or use the unshare backend"))
}

impl fmt::Display for Rendering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "bwrap")?;
        for option in &self.options {
            writeln!(f, "  {}", option.iter().map(word).collect::<Vec<_>>().join(" "))?;
        }
        write!(f, "{}", self.recipe)
    }
}

#[cfg(test)]
mod tests {
    use provebox_core::{Network, Sample};

    use super::*;

    const NEW: Facts<'_> = Facts {
        landlock_abi: 9,
        broker: Support::Full,
        is_root: false,
        can_mount: true,
        has_perms: true,
        has_size: true,
        has_bind_fd: true,
        empty: None,
    };
    const OLD: Facts<'_> = Facts {
        landlock_abi: 1,
        broker: Support::WithoutSockets,
        is_root: true,
        can_mount: true,
        has_perms: false,
        has_size: false,
        has_bind_fd: false,
        empty: None,
    };

    #[test]
    fn nested_rules_on_a_new_version() {
        let sample = Sample::linux()
            .intricate()
            .hide("/home/u/token")
            .protect("/home/u/ws/hooks@")
            .link("/tmp/alias", "in");
        insta::assert_snapshot!(
            render(&sample.plan(), &NEW, &TreeLimits::default(), None).unwrap()
        );
    }

    #[test]
    fn root_on_an_old_version() {
        insta::assert_snapshot!(
            render(
                &Sample::linux().network(Network::Open).plan(),
                &OLD,
                &TreeLimits::default(),
                None
            )
            .unwrap()
        );
    }

    #[test]
    fn what_it_cannot_carry_is_refused_by_name() {
        let many = (0..3000).fold(Sample::linux(), |sample, n| sample.write(&format!("/srv/{n}")));
        let cases = [
            (Sample::linux().read("/dev/kvm"), "--write /dev/kvm"),
            (Sample::linux().write("/dev/"), "/dev itself"),
            (many, "so many rules"),
        ];
        for (sample, words) in cases {
            let error = render(&sample.plan(), &NEW, &TreeLimits::default(), None).unwrap_err();
            assert!(
                matches!(&error, SpawnError::Unsupported(why) if why.contains(words)),
                "{error}"
            );
        }
    }
}
