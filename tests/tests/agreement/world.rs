//! Random trees and rules.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use provebox::Policy;
use provebox_tests::Lab;

/// The first line of every file.
const CANARY: &str = "canary\n";
/// A file in every directory, for the command to remove.
pub(crate) const VICTIM: &str = "victim";

/// Names that are prefixes of each other, or mean something to a shell, a mount table or a pattern.
const NAMES: &[&[u8]] = &[
    b"a",
    b"ab",
    b"a b",
    b"a.b",
    b"-rf",
    b".x",
    b"*",
    b"a,b:c=d",
    b"line\nbreak",
    b"\\040",
    b"'\"$(x)",
    "é".as_bytes(),
    #[cfg(target_os = "linux")]
    b"\xff\xfe",
];

#[derive(Clone, Debug)]
pub(crate) struct Case {
    pub(crate) under_tmp: bool,
    /// Without this, much of the tree is only under the default rule, which proves less.
    read_root: bool,
    /// Each with its directory and name.
    nodes: Vec<(Index, &'static [u8], Shape)>,
    rules: Vec<(Verb, Index)>,
}

#[derive(Clone, Debug)]
enum Shape {
    File,
    Directory,
    Link { to: Index, relative: bool },
    DanglingLink { into: Index },
}

#[derive(Clone, Copy, Debug)]
enum Verb {
    Read,
    Write,
    Protect,
    Hide,
}

pub(crate) fn cases() -> impl Strategy<Value = Case> {
    let shape = prop_oneof![
        6 => Just(Shape::File),
        8 => Just(Shape::Directory),
        4 => any::<(Index, bool)>().prop_map(|(to, relative)| Shape::Link { to, relative }),
        1 => any::<Index>().prop_map(|into| Shape::DanglingLink { into }),
    ];
    let nodes = vec((any::<Index>(), select(NAMES), shape), 0..20);
    let rules = vec(
        (select(&[Verb::Read, Verb::Write, Verb::Protect, Verb::Hide][..]), any::<Index>()),
        0..10,
    );
    (prop::bool::weighted(0.2), prop::bool::weighted(0.6), nodes, rules).prop_map(
        |(under_tmp, read_root, nodes, rules)| Case { under_tmp, read_root, nodes, rules },
    )
}

/// A case's tree, on disk.
pub(crate) struct World {
    pub(crate) lab: Lab,
    pub(crate) nodes: Vec<Node>,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) path: PathBuf,
    /// Where it leads, and through which links.
    pub(crate) real: PathBuf,
    pub(crate) links: Vec<PathBuf>,
}

impl Node {
    fn plain(path: PathBuf) -> Self {
        Node { real: path.clone(), path, links: Vec::new() }
    }
}

impl World {
    pub(crate) fn new(case: &Case) -> Self {
        let lab = if case.under_tmp { Lab::under("/tmp") } else { Lab::default() };
        let mut dirs = vec![lab.ws.clone(), lab.out.clone(), lab.root.clone()];
        let mut nodes: Vec<Node> = dirs.iter().cloned().map(Node::plain).collect();
        for (number, (dir, name, shape)) in case.nodes.iter().enumerate() {
            let path = dir.get(&dirs).join(OsStr::from_bytes(name));
            if path.symlink_metadata().is_ok() {
                continue;
            }
            nodes.push(match shape {
                Shape::File => Node::plain(lab.file(path, CANARY)),
                Shape::Directory => {
                    fs::create_dir(&path).unwrap();
                    dirs.push(path.clone());
                    Node::plain(path)
                }
                Shape::Link { to, relative } => link(path, to.get(&nodes), *relative),
                Shape::DanglingLink { into } => link(
                    path,
                    &Node::plain(into.get(&dirs).join(format!("absent-{number}"))),
                    false,
                ),
            });
        }
        for dir in dirs {
            lab.file(dir.join(VICTIM), CANARY);
        }
        World { lab, nodes }
    }

    /// The case's policy, less each rule after which it would not be usable.
    pub(crate) fn policy(&self, case: &Case, is_usable: impl Fn(&Policy) -> bool) -> Policy {
        let base = self.lab.policy();
        let base = if case.read_root { base.read(&self.lab.root) } else { base };
        case.rules.iter().fold(base, |policy, (verb, node)| {
            let (next, path) = (policy.clone(), &node.get(&self.nodes).path);
            let next = match verb {
                Verb::Read => next.read(path),
                Verb::Write => next.write(path),
                Verb::Protect => next.protect(path),
                Verb::Hide => next.hide(path),
            };
            if is_usable(&next) { next } else { policy }
        })
    }
}

fn link(path: PathBuf, to: &Node, relative: bool) -> Node {
    let target = if relative { way(path.parent().unwrap(), &to.path) } else { to.path.clone() };
    symlink(target, &path).unwrap();
    Node {
        links: [&to.links[..], std::slice::from_ref(&path)].concat(),
        real: to.real.clone(),
        path,
    }
}

/// The relative path from the directory `from` to `to`.
fn way(from: &Path, to: &Path) -> PathBuf {
    match to.strip_prefix(from) {
        Ok(rest) => Path::new(".").join(rest),
        Err(_) => Path::new("..").join(way(from.parent().unwrap(), to)),
    }
}
