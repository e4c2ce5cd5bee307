//! The mounts that show a plan's file rules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use provebox_core::{Access, FileKind, Origin, Plan, Rule};
use provebox_linux::landlock::Rights;
use provebox_linux::{Mount, Node, Source, Step};

const DEVICE_LINKS: &[(&str, &str)] = &[
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
];
/// Where temp files go when the user has made a rule of their own for `/tmp`.
const SPARE_TEMP: &str = "/dev/.tmp";

/// A command's view of the file system.
pub(crate) struct View {
    /// What to stage and mount, parents first.
    pub(crate) steps: Vec<Step>,
    /// The directories that exist only in this view, and what the command may do there.
    pub(crate) private: Vec<(&'static Path, Rights)>,
    /// The one for temp files.
    pub(crate) temp: &'static Path,
}

/// What is at one path of the view.
#[derive(Clone, Copy)]
enum Item<'a> {
    /// The host's own file or tree.
    Host {
        kind: FileKind,
        writable: bool,
        optional: bool,
    },
    /// An empty stand-in that cannot be opened.
    Mask {
        kind: FileKind,
        optional: bool,
    },
    /// A read-only directory that holds only what is mounted inside it.
    Frame,
    /// An empty, writable directory.
    Temp,
    Proc,
    Terminals,
    /// A link, which is needed only where the host's own is not shown.
    Link(&'a Path),
}

impl View {
    pub(crate) fn of(plan: &Plan) -> Self {
        let is_private = |dir: &str| {
            let rule = plan.rule_for(dir);
            rule.origin == Origin::System && rule.access == Access::None
        };
        let mut items: BTreeMap<&Path, Item<'_>> = BTreeMap::new();
        items.extend(plan.links().iter().map(|link| (&*link.path, Item::Link(&link.target))));
        let mut private = Vec::new();
        if is_private("/dev") {
            items.extend(
                DEVICE_LINKS
                    .iter()
                    .map(|(path, text)| (Path::new(path), Item::Link(Path::new(text)))),
            );
            private.push((Path::new("/dev"), Rights::List));
        }
        let temp = ["/tmp", SPARE_TEMP].into_iter().find(|dir| is_private(dir));
        let own = [
            ("/dev/shm", Item::Temp, Rights::Write),
            ("/dev/pts", Item::Terminals, Rights::Device),
        ];
        let own = own.into_iter().chain(temp.map(|dir| (dir, Item::Temp, Rights::Write)));
        items.extend(plan.rules().iter().filter_map(|rule| Some((&*rule.path, item(plan, rule)?))));
        for (dir, item, rights) in own.filter(|(dir, ..)| is_private(dir)) {
            items.insert(Path::new(dir), item);
            private.push((Path::new(dir), rights));
        }
        // A mount point cannot be moved or removed.
        let pin = Item::Host { kind: FileKind::Directory, writable: true, optional: false };
        items.extend(plan.pinned().into_iter().map(|dir| (dir, pin)));
        View { steps: lay_out(&items), private, temp: Path::new(temp.unwrap_or("/tmp")) }
    }
}

/// What shows `rule`, unless the mount above it does already.
fn item(plan: &Plan, rule: &Rule) -> Option<Item<'static>> {
    let Rule { kind, access, guard, .. } = *rule;
    let above = rule.path.parent().map(|dir| plan.rule_for(dir).access);
    Some(match (&rule.origin, access) {
        _ if kind == FileKind::Absent => return None,
        (Origin::System, Access::Read) => Item::Proc,
        // A device works on a read-only mount, where its mode cannot be changed.
        (Origin::System, Access::Write) => Item::Host { kind, writable: false, optional: true },
        (Origin::System, Access::None) => Item::Frame,
        (_, Access::None) if above.is_none() => Item::Frame,
        // What the init cannot reach the command cannot either, unless it can change the way there.
        (_, Access::None) => Item::Mask { kind, optional: !guard },
        (_, Access::Read) if above == Some(Access::Read) => return None,
        _ => Item::Host { kind, writable: access == Access::Write, optional: false },
    })
}

/// Turns `items` into steps. What lies in a made-up directory needs a place made for it there.
fn lay_out(items: &BTreeMap<&Path, Item<'_>>) -> Vec<Step> {
    let mut steps = Vec::new();
    // The mounts above the current path; for a made-up one, where it is on the stage.
    let mut above: Vec<(&Path, Option<(PathBuf, u32)>)> = Vec::new();
    let mut made = BTreeSet::new();
    let mut items = items.iter().enumerate().peekable();
    while let Some((index, (&path, &item))) = items.next() {
        while above.last().is_some_and(|(dir, _)| !path.starts_with(dir)) {
            above.pop();
        }
        if let Some((dir, Some((staged, mode)))) = above.last() {
            let place = staged.join(path.strip_prefix(dir).unwrap_or(path));
            let mut parents: Vec<&Path> =
                place.ancestors().skip(1).take_while(|dir| dir != staged).collect();
            parents.reverse();
            for parent in parents.into_iter().filter(|parent| made.insert(parent.to_path_buf())) {
                steps.push(Step::Stage(parent.into(), Node::Directory(mode & 0o755)));
            }
            steps.push(Step::Stage(place, placeholder(item)));
        }

        let is_leaf = items.peek().is_none_or(|(_, (next, _))| !next.starts_with(path));
        let mut mount = Mount {
            source: Source::Host,
            target: path.into(),
            writable: false,
            devices: false,
            optional: false,
        };
        let mut stand_in = None;
        match item {
            Item::Link(_) => continue,
            Item::Host { kind, writable, optional } => {
                mount.source = if kind == FileKind::Link { Source::HostLink } else { Source::Host };
                (mount.writable, mount.optional, mount.devices) =
                    (writable, optional, path.starts_with("/dev"));
            }
            Item::Mask { kind, optional } => {
                mount.optional = optional;
                stand_in = Some(match kind {
                    FileKind::Directory => Node::Directory(if is_leaf { 0 } else { 0o111 }),
                    _ => Node::File,
                });
            }
            Item::Frame => stand_in = Some(Node::Directory(0o755)),
            Item::Temp => (stand_in, mount.writable) = (Some(Node::Directory(0o1777)), true),
            // Read-only, because root can write /proc/sys with no capability.
            Item::Proc => mount.source = Source::Proc,
            Item::Terminals => {
                (mount.source, mount.writable, mount.devices) = (Source::Terminals, true, true)
            }
        }
        let staged = PathBuf::from(index.to_string());
        let directory = match stand_in {
            Some(Node::Directory(mode)) => Some((staged.clone(), mode)),
            _ => None,
        };
        if let Some(node) = stand_in {
            steps.push(Step::Stage(staged.clone(), node));
            mount.source = Source::Staged(staged);
        }
        steps.push(Step::Mount(mount));
        above.push((path, directory));
    }
    steps
}

fn placeholder(item: Item<'_>) -> Node {
    match item {
        Item::Link(text) => Node::Link(text.into()),
        Item::Host { kind: FileKind::File, .. } | Item::Mask { kind: FileKind::File, .. } => {
            Node::File
        }
        _ => Node::Directory(0o755),
    }
}
