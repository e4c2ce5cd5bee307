//! The pieces that build a view.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use provebox_core::FileKind;
use provebox_linux::view::Item;
use provebox_linux::{Mount, Node, Piece, Source};

/// Turns `items` into pieces. What lies in a made-up directory needs a place made for it there.
pub(crate) fn lay_out(items: &BTreeMap<&Path, Item<'_>>) -> Vec<Piece> {
    let mut pieces = Vec::new();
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
                pieces.push(Piece::Stage(parent.into(), Node::Directory(mode & 0o755)));
            }
            pieces.push(Piece::Stage(place, placeholder(item)));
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
            Item::Alias(source) => {
                (mount.source, mount.devices) =
                    (Source::Elsewhere(source.into()), path.starts_with("/dev"))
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
            pieces.push(Piece::Stage(staged.clone(), node));
            mount.source = Source::Staged(staged);
        }
        pieces.push(Piece::Mount(mount));
        above.push((path, directory));
    }
    pieces
}

fn placeholder(item: Item<'_>) -> Node {
    match item {
        Item::Link(text) => Node::Link(text.into()),
        Item::Alias(_) => Node::File,
        Item::Host { kind: FileKind::File, .. } | Item::Mask { kind: FileKind::File, .. } => {
            Node::File
        }
        _ => Node::Directory(0o755),
    }
}
