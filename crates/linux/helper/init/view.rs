//! Building the command's view of the file system.
//!
//! Two mounts are stacked on top of `/`: the stage, a tmpfs that holds everything made up (masks,
//! `/dev`, `/tmp`), and above it the new root. Our own root stays beneath both until `enter`, so
//! absolute paths keep naming the host's files while the view is put together.

use core::ffi::CStr;

use crate::rt::Result;
use crate::sys::{self, EACCES, EINVAL, ENOENT, Fd, O_NOFOLLOW, O_PATH, O_RDWR};
use crate::wire::{CONTROL_FD, mount};

const READ_ONLY: u64 = 1;
const S_IFMT: usize = 0o170_000;
const S_IFDIR: usize = 0o040_000;
const S_IFLNK: usize = 0o120_000;

pub struct View {
    stage: Fd,
    root: Option<Fd>,
    umask: usize,
}

impl View {
    pub fn begin() -> Result<Self> {
        // Otherwise a mount that the host makes later would appear here, and writable.
        sys::make_mounts_private()?;
        Ok(View {
            stage: sys::new_file_system(c"tmpfs", &[], 0)?,
            root: None,
            umask: sys::umask(0),
        })
    }

    pub fn stage(&self, path: &CStr, mode: usize, link_text: &CStr) -> Result<()> {
        match mode & S_IFMT {
            S_IFDIR => sys::make_directory(&self.stage, path, mode & !S_IFMT),
            S_IFLNK => sys::make_link(&self.stage, path, link_text),
            _ => sys::make_file(&self.stage, path, mode),
        }
    }

    /// The first mount is the root.
    pub fn mount(
        &mut self,
        source: &CStr,
        target: &CStr,
        attributes: u64,
        flags: u64,
    ) -> Result<()> {
        let Some(root) = &self.root else { return self.mount_root(source, attributes, flags) };
        let attach = || {
            let tree = self.tree(source, attributes, flags)?;
            sys::attach(&tree, &sys::open_beneath(root, target, open_flags(flags))?)
        };
        match attach() {
            Err(ENOENT | EACCES) if flags & mount::OPTIONAL != 0 => Ok(()),
            result => result,
        }
    }

    fn mount_root(&mut self, source: &CStr, attributes: u64, flags: u64) -> Result<()> {
        let top = sys::open(c"/", O_PATH)?;
        // A copy of the host's root must not include the stage; a part of the stage can be copied
        // only once that is attached.
        let copy = (flags & mount::STAGED == 0).then(|| self.tree(source, attributes, flags));
        sys::attach(&self.stage, &top)?;
        let root = copy.unwrap_or_else(|| self.tree(source, attributes, flags))?;
        sys::attach(&root, &top)?;
        self.root = Some(root);
        Ok(())
    }

    /// A detached mount of `source`. No link is followed, so none that was swapped in since the
    /// plan was made can move it.
    fn tree(&self, source: &CStr, attributes: u64, flags: u64) -> Result<Fd> {
        if flags & mount::FRESH != 0 {
            let terminals = [(c"mode", c"620"), (c"ptmxmode", c"666")];
            let options: &[_] = if source == c"devpts" { &terminals } else { &[] };
            return sys::new_file_system(source, options, attributes);
        }
        let original = match flags & mount::STAGED {
            0 => sys::open_exactly(source, open_flags(flags))?,
            _ => sys::open_beneath(&self.stage, source, O_PATH)?,
        };
        let tree = sys::copy_tree(&original)?;
        sys::restrict_tree(&tree, attributes)?;
        Ok(tree)
    }

    pub fn enter(self) -> Result<()> {
        sys::umask(self.umask);
        sys::change_root(&self.root.ok_or(EINVAL)?)
    }
}

fn open_flags(mount_flags: u64) -> usize {
    if mount_flags & mount::LINK != 0 { O_PATH | O_NOFOLLOW } else { O_PATH }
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
    let [socket] = sys::receive_descriptors(CONTROL_FD)?;
    let namespace = sys::open(c"/proc/self/ns/mnt", 0);
    let _ = namespace.and_then(|namespace| sys::send_descriptor(socket.raw(), &[0], &namespace));
    Ok(())
}

/// In that other init: makes `path` read-only in the view. Joining the namespace puts us at its
/// topmost root, which is the view's.
pub fn guard_again(path: &CStr) -> Result<()> {
    const USER: usize = 0x1000_0000;
    const MOUNT: usize = 0x2_0000;
    let [namespace] = sys::receive_descriptors(0)?;
    // It fails if we are in that user namespace already, and then the next step decides.
    let _ = sys::owner_of(&namespace).and_then(|owner| sys::join_namespace(&owner, USER));
    sys::join_namespace(&namespace, MOUNT)?;
    let file = match sys::open_exactly(path, O_PATH | O_NOFOLLOW) {
        // It has been replaced once more, and we will be asked again.
        Err(ENOENT) => return Ok(()),
        file => file?,
    };
    let tree = sys::copy_tree(&file);
    match tree.and_then(|tree| {
        sys::restrict_tree(&tree, READ_ONLY).and_then(|()| sys::attach(&tree, &file))
    }) {
        Err(ENOENT) => Ok(()),
        result => result,
    }
}

pub fn seal(path: &CStr) -> Result<()> {
    match sys::open_exactly(path, O_PATH) {
        Err(ENOENT) => Ok(()),
        mount => sys::restrict_tree(&mount?, READ_ONLY),
    }
}

pub fn hold_links(links: &[u8]) -> Result<()> {
    // The mounts that we were given may belong to a user namespace above ours.
    sys::copy_mount_namespace()?;
    crate::recipe::strings(links).try_for_each(|path| {
        let link = sys::open_exactly(path, O_PATH | O_NOFOLLOW)?;
        sys::attach(&sys::copy_tree(&link)?, &link)
    })
}

/// Swaps the host's null device on a standard stream for the view's, whose mount is read-only.
/// Root owns that device, and could otherwise change its mode for the whole machine.
pub fn reopen_null() -> Result<()> {
    for stream in 0..3 {
        if sys::is_null_device(stream) {
            sys::replace(stream, &sys::open(c"/dev/null", O_RDWR)?)?;
        }
    }
    Ok(())
}
