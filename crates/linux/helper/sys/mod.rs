//! Safe forms of the system calls that the init, the relay and the server make.
#![allow(unsafe_code, reason = "this is the helpers' `sys` layer")]
#![allow(dead_code, unused_imports, reason = "each program uses a part")]

mod change;
mod confine;
mod file;
mod ipc;
mod mount;
mod notify;
mod process;
mod socket;
mod terminal;

pub use change::*;
pub use confine::*;
pub use file::*;
pub use ipc::*;
pub use mount::*;
pub use notify::*;
pub use process::*;
pub use socket::*;
pub use terminal::*;

use core::ffi::CStr;

use crate::rt::{Errno, Result, nr, syscall};

pub const EPERM: Errno = Errno(1);
pub const ENOENT: Errno = Errno(2);
pub const ESRCH: Errno = Errno(3);
pub const ENXIO: Errno = Errno(6);
pub const E2BIG: Errno = Errno(7);
pub const ENOEXEC: Errno = Errno(8);
pub const EBADF: Errno = Errno(9);
pub const ECHILD: Errno = Errno(10);
pub const EAGAIN: Errno = Errno(11);
pub const EACCES: Errno = Errno(13);
pub const EFAULT: Errno = Errno(14);
pub const EBUSY: Errno = Errno(16);
pub const EEXIST: Errno = Errno(17);
pub const EXDEV: Errno = Errno(18);
pub const ENOTDIR: Errno = Errno(20);
pub const EISDIR: Errno = Errno(21);
pub const EINVAL: Errno = Errno(22);
pub const ENOTTY: Errno = Errno(25);
pub const EFBIG: Errno = Errno(27);
pub const ENOSPC: Errno = Errno(28);
pub const ENAMETOOLONG: Errno = Errno(36);
pub const ENOSYS: Errno = Errno(38);
pub const ELOOP: Errno = Errno(40);
pub const ENETUNREACH: Errno = Errno(101);
pub const ECONNREFUSED: Errno = Errno(111);
pub const EALREADY: Errno = Errno(114);
pub const EINPROGRESS: Errno = Errno(115);
pub const ESTALE: Errno = Errno(116);

/// One of our descriptors, which something else owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RawFd(usize);

pub const STDIN: RawFd = RawFd(0);
pub const STDOUT: RawFd = RawFd(1);
pub const STDERR: RawFd = RawFd(2);
pub const STREAMS: [RawFd; 3] = [STDIN, STDOUT, STDERR];

impl RawFd {
    pub const fn new(number: usize) -> Self {
        RawFd(number)
    }

    pub fn number(self) -> usize {
        self.0
    }
}

/// An owned descriptor.
pub struct Fd(usize);

impl Fd {
    /// Owns a descriptor that was inherited.
    pub fn adopt(fd: RawFd) -> Self {
        Fd(fd.0)
    }

    pub fn raw(&self) -> RawFd {
        RawFd(self.0)
    }
}

impl Drop for Fd {
    fn drop(&mut self) {
        close(self.raw());
    }
}

/// The address of something that a call reads.
fn input<T: ?Sized>(value: &T) -> usize {
    core::ptr::from_ref(value).cast::<u8>().expose_provenance()
}

/// The address of something that a call writes.
fn output<T: ?Sized>(value: &mut T) -> usize {
    core::ptr::from_mut(value).cast::<u8>().expose_provenance()
}

/// Makes a call whose arguments are all plain numbers.
fn plain<const N: usize>(number: usize, args: [usize; N]) -> Result {
    // SAFETY: this module uses it only for calls that take no pointer and map no memory.
    unsafe { syscall(number, args) }
}

/// Zeroed memory that is never freed. `T` is a byte or an address.
pub fn allocate<T: Copy + Into<usize>>(count: usize) -> Result<&'static mut [T]> {
    const READ_WRITE: usize = 3;
    const PRIVATE_ANONYMOUS: usize = 0x22;
    let bytes = count.checked_mul(size_of::<T>()).ok_or(EINVAL)?;
    // SAFETY: with no address given, the kernel picks one that overlaps nothing.
    let start =
        unsafe { syscall(nr::MMAP, [0, bytes, READ_WRITE, PRIVATE_ANONYMOUS, usize::MAX]) }?;
    // SAFETY: the mapping is that long, page-aligned and ours alone, and zero is a valid integer.
    Ok(unsafe {
        core::slice::from_raw_parts_mut(core::ptr::with_exposed_provenance_mut(start), count)
    })
}

/// Reads a decimal number.
pub fn number(digits: &[u8]) -> Option<usize> {
    digits.iter().try_fold(0usize, |sum, &digit| {
        sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)? as usize)
    })
}

/// The string at the start of `bytes`, or an empty one if it has no end.
pub fn terminated(bytes: &[u8]) -> &CStr {
    CStr::from_bytes_until_nul(bytes).unwrap_or(c"")
}

/// The strings of a list, each of which has its own terminator.
pub fn strings(list: &[u8]) -> impl Iterator<Item = &CStr> + Clone {
    list.split_inclusive(|&byte| byte == 0).map(terminated)
}
