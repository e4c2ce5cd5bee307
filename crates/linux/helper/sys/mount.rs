//! Mounts, and the loopback interface.

use core::ffi::CStr;

use super::file::{AT_EMPTY_PATH, O_CLOEXEC};
use super::{AF_INET, CLONE_NEWNS, Fd, input, output, plain};
use crate::rt::{Result, nr, syscall};

const AT_RECURSIVE: usize = 0x8000;
pub const MOUNT_ATTR_RDONLY: u64 = 1;
pub const MOUNT_ATTR_NOSUID: u64 = 2;
pub const MOUNT_ATTR_NODEV: u64 = 4;
pub const MOUNT_ATTR_NOEXEC: u64 = 8;

pub fn make_mounts_private() -> Result<()> {
    const MS_REC: usize = 0x4000;
    const MS_PRIVATE: usize = 1 << 18;
    // SAFETY: the target is terminated, and the other pointers may be null for this change.
    unsafe { syscall(nr::MOUNT, [0, input(c"/"), 0, MS_REC | MS_PRIVATE]) }.map(drop)
}

pub fn copy_mount_namespace() -> Result<()> {
    plain(nr::UNSHARE, [CLONE_NEWNS]).and_then(|_| make_mounts_private())
}

/// The user namespace that owns `namespace`.
pub fn owner_of(namespace: &Fd) -> Result<Fd> {
    const NS_GET_USERNS: usize = 0xb701;
    plain(nr::IOCTL, [namespace.0, NS_GET_USERNS]).map(Fd)
}

/// A detached mount of a new file system.
pub fn new_file_system(kind: &CStr, options: &[(&CStr, &CStr)], attributes: u64) -> Result<Fd> {
    const CLOEXEC: usize = 1;
    const SET_STRING: usize = 1;
    const CREATE: usize = 6;
    // SAFETY: the name is terminated.
    let context = unsafe { syscall(nr::FSOPEN, [input(kind), CLOEXEC]) }.map(Fd)?;
    for &(key, value) in [(c"source", kind)].iter().chain(options) {
        // SAFETY: both strings are terminated.
        unsafe { syscall(nr::FSCONFIG, [context.0, SET_STRING, input(key), input(value)]) }?;
    }
    plain(nr::FSCONFIG, [context.0, CREATE])?;
    plain(nr::FSMOUNT, [context.0, CLOEXEC, attributes as usize]).map(Fd)
}

/// A detached copy of what is at `original`, with the mounts beneath it.
pub fn copy_tree(original: &Fd) -> Result<Fd> {
    const OPEN_TREE_CLONE: usize = 1;
    let flags = OPEN_TREE_CLONE | O_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE;
    // SAFETY: the empty path is terminated.
    unsafe { syscall(nr::OPEN_TREE, [original.0, input(c""), flags]) }.map(Fd)
}

/// Sets `attributes` on every mount of `tree` at once; one at a time fails on odd ones.
pub fn restrict_tree(tree: &Fd, attributes: u64) -> Result<()> {
    let change = [attributes, 0, 0, 0];
    let args =
        [tree.0, input(c""), AT_EMPTY_PATH | AT_RECURSIVE, input(&change), size_of_val(&change)];
    // SAFETY: the empty path is terminated, and `change` is a `struct mount_attr` of that size.
    unsafe { syscall(nr::MOUNT_SETATTR, args) }.map(drop)
}

pub fn attach(tree: &Fd, target: &Fd) -> Result<()> {
    const MOVE_MOUNT_F_EMPTY_PATH: usize = 0x04;
    const MOVE_MOUNT_T_EMPTY_PATH: usize = 0x40;
    let flags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;
    // SAFETY: the empty paths are terminated.
    unsafe { syscall(nr::MOVE_MOUNT, [tree.0, input(c""), target.0, input(c""), flags]) }.map(drop)
}

/// The device and inode of `file`, if it is the root of a mount.
pub fn mounted_at(file: &Fd) -> Result<Option<(u64, u64)>> {
    const STATX_INO: usize = 0x100;
    const MOUNT_ROOT: u64 = 0x2000;
    let mut status = [0u64; 32];
    // SAFETY: the empty path is terminated, and `status` is a writable `struct statx`.
    unsafe {
        syscall(nr::STATX, [file.0, input(c""), AT_EMPTY_PATH, STATX_INO, output(&mut status)])
    }?;
    let (attributes, inode, major_then_minor) = (status[1], status[4], status[17]);
    Ok((attributes & MOUNT_ROOT != 0).then_some((major_then_minor.rotate_left(32), inode)))
}

pub fn change_root(root: &Fd) -> Result<()> {
    plain(nr::FCHDIR, [root.0])?;
    // SAFETY: the path is terminated.
    unsafe { syscall(nr::CHROOT, [input(c".")]) }.map(drop)
}

pub fn loopback_up() -> Result<()> {
    const SOCK_DGRAM: usize = 2;
    const SIOCSIFFLAGS: usize = 0x8914;
    const IFF_UP: u8 = 1;
    let socket = plain(nr::SOCKET, [AF_INET.into(), SOCK_DGRAM | O_CLOEXEC]).map(Fd)?;
    let mut request = [0u8; 40];
    (request[0], request[1], request[16]) = (b'l', b'o', IFF_UP);
    // SAFETY: `request` is a `struct ifreq`: a terminated name, and the flags at 16.
    unsafe { syscall(nr::IOCTL, [socket.0, SIOCSIFFLAGS, input(&request)]) }.map(drop)
}
