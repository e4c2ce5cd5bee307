//! Building the command's view of the file system.
//!
//! Two mounts are stacked on top of `/`: the stage, a tmpfs that holds everything made up (masks,
//! `/dev`, `/tmp`), and above it the new root. Our own root stays beneath both until the end, so
//! absolute paths keep naming the host's files while the view is put together.

use core::ffi::CStr;

use crate::control::{CONTROL, follow};
use crate::rt::Result;
use crate::sys::{
    self, CLONE_NEWNS, CLONE_NEWUSER, EACCES, EINVAL, ENOENT, Fd, MOUNT_ATTR_NODEV,
    MOUNT_ATTR_NOEXEC, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY, O_NOFOLLOW, O_PATH, O_RDWR, STDIN,
    STREAMS,
};
use crate::wire::{Piece, Source, Steps};

const S_IFREG: usize = 0o100_000;

pub struct View {
    stage: Fd,
    root: Option<Fd>,
}

impl View {
    /// Puts `pieces` together, and makes the result our root.
    pub fn build(pieces: Steps<'static, Piece<'static>>) -> Result<()> {
        // Otherwise a mount that the host makes later would appear here, and writable.
        sys::make_mounts_private()?;
        let mut view = View { stage: sys::new_file_system(c"tmpfs", &[], 0)?, root: None };
        let umask = sys::umask(0);
        follow(pieces, |_, piece| view.add(piece));
        sys::umask(umask);
        sys::change_root(&view.root.ok_or(EINVAL)?)
    }

    /// Adds `pieces` to the view that another program has built. They cannot use the stage.
    pub fn amend(pieces: Steps<'static, Piece<'static>>) -> Result<()> {
        // The mounts that we were given may belong to a user namespace above ours.
        sys::copy_mount_namespace()?;
        let root = || sys::open(c"/", O_PATH);
        let mut view = View { stage: root()?, root: Some(root()?) };
        follow(pieces, |_, piece| view.add(piece));
        Ok(())
    }

    fn add(&mut self, piece: Piece<'_>) -> Result<()> {
        match piece {
            // An empty file takes memory too.
            Piece::BoundStage { size } => {
                let options = [(c"size", size), (c"nr_inodes", c"262144")];
                sys::new_file_system(c"tmpfs", &options, 0).map(|stage| self.stage = stage)
            }
            Piece::StageDirectory { path, mode } => {
                sys::make_directory(&self.stage, path, mode as usize)
            }
            Piece::StageFile { path } => sys::make_file(&self.stage, path, S_IFREG | 0o444),
            Piece::StageLink { path, text } => sys::make_link(&self.stage, path, text),
            Piece::Mount { source, target, writable, devices, optional } => {
                let attributes = MOUNT_ATTR_NOSUID
                    | if writable { 0 } else { MOUNT_ATTR_RDONLY }
                    | if devices { 0 } else { MOUNT_ATTR_NODEV };
                let Some(root) = &self.root else { return self.mount_root(source, attributes) };
                let flags = if let Source::HostLink { .. } = source { O_NOFOLLOW } else { 0 };
                let attach =
                    |tree| sys::attach(&tree, &sys::open_beneath(root, target, O_PATH | flags)?);
                match self.tree(source, attributes).and_then(attach) {
                    Err(ENOENT | EACCES) if optional => Ok(()),
                    result => result,
                }
            }
        }
    }

    fn mount_root(&mut self, source: Source<'_>, attributes: u64) -> Result<()> {
        let top = sys::open(c"/", O_PATH)?;
        // A copy of the host's root must not include the stage, so it is made first. A part of the
        // stage can be copied only once the stage is attached.
        let is_staged = matches!(source, Source::Staged { .. });
        let copy = (!is_staged).then(|| self.tree(source, attributes));
        sys::attach(&self.stage, &top)?;
        let root = copy.unwrap_or_else(|| self.tree(source, attributes))?;
        sys::attach(&root, &top)?;
        self.root = Some(root);
        Ok(())
    }

    /// A detached mount of `source`. No link is followed, so none that was swapped in since the
    /// plan was made can move it.
    fn tree(&self, source: Source<'_>, attributes: u64) -> Result<Fd> {
        let fresh =
            |kind, options| sys::new_file_system(kind, options, attributes | MOUNT_ATTR_NOEXEC);
        let original = match source {
            Source::Proc => return fresh(c"proc", &[]),
            Source::Terminals => {
                return fresh(c"devpts", &[(c"mode", c"620"), (c"ptmxmode", c"666")]);
            }
            Source::Host { path } => sys::open_exactly(path, O_PATH)?,
            Source::HostLink { path } => sys::open_exactly(path, O_PATH | O_NOFOLLOW)?,
            Source::Staged { path } => sys::open_beneath(&self.stage, path, O_PATH)?,
        };
        let tree = sys::copy_tree(&original)?;
        sys::restrict_tree(&tree, attributes)?;
        Ok(tree)
    }
}

/// Another program mounts by path and follows links, so a link swapped in at the wrong moment
/// could have put this mount elsewhere, or something else here.
pub fn verify(path: &CStr, device: u64, inode: u64) -> Result<()> {
    let mounted = sys::mounted_at(&sys::open_exactly(path, O_PATH)?)?;
    match mounted {
        Some(identity) if inode == 0 || identity == (device, inode) => Ok(()),
        _ => Err(sys::ESTALE),
    }
}

/// Hands our mount namespace to another init, which still has the capabilities that we gave up. If
/// that fails, the other sees its socket end.
pub fn lend() -> Result<()> {
    let socket = sys::receive_descriptor(CONTROL)?;
    let namespace = sys::open(c"/proc/self/ns/mnt", 0);
    let _ = namespace.and_then(|namespace| sys::send_descriptor(socket.raw(), &[0], &namespace));
    Ok(())
}

/// In that other init: mounts `path` on itself in the view, or with `hides` covers it, unless it is
/// still held. Joining the namespace puts us at its topmost root, which is the view's.
pub fn guard_again(path: &CStr, writable: bool, hides: bool) -> Result<()> {
    let namespace = sys::receive_descriptor(STDIN)?;
    // It fails if we are in that user namespace already, and then the next step decides.
    let _ = sys::owner_of(&namespace).and_then(|owner| sys::join_namespace(&owner, CLONE_NEWUSER));
    sys::join_namespace(&namespace, CLONE_NEWNS)?;
    let file = match sys::open_exactly(path, O_PATH | O_NOFOLLOW) {
        // It has been replaced once more, and we will be asked again.
        Err(ENOENT) => return Ok(()),
        file => file?,
    };
    // A protected file that is renamed brings its own mount along, which hides nothing.
    let is_shown = hides && !sys::is_null_device(file.raw()) && !sys::is_directory(&file);
    let is_held = sys::mounted_at(&file)?.is_some() && !is_shown;
    if is_held && (writable || sys::is_on_read_only_mount(&file)?) {
        return Ok(());
    }
    // The stage is out of reach by now. A device cannot be opened on a mount that forbids devices.
    let (tree, attributes) = match hides {
        true => (sys::copy_tree(&sys::open_exactly(c"/dev/null", O_PATH)?), MOUNT_ATTR_NODEV),
        false => (sys::copy_tree(&file), MOUNT_ATTR_NOSUID),
    };
    match tree.and_then(|tree| {
        sys::restrict_tree(&tree, attributes | if writable { 0 } else { MOUNT_ATTR_RDONLY })?;
        sys::attach(&tree, &file)
    }) {
        Err(ENOENT) => Ok(()),
        result => result,
    }
}

pub fn seal(path: &CStr) -> Result<()> {
    match sys::open_exactly(path, O_PATH) {
        Err(ENOENT) => Ok(()),
        mount => sys::restrict_tree(&mount?, MOUNT_ATTR_RDONLY),
    }
}

/// Swaps the host's null device on a standard stream for the view's, whose mount is read-only.
/// Root owns that device, and could otherwise change its mode for the whole machine.
pub fn reopen_null() -> Result<()> {
    for stream in STREAMS {
        if sys::is_null_device(stream) {
            sys::replace(stream, sys::open(c"/dev/null", O_RDWR)?.raw())?;
        }
    }
    Ok(())
}
