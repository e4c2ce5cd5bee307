//! The one call of this crate that has no safe wrapper.
#![allow(unsafe_code, reason = "this is the crate's `sys` layer")]

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use nix::libc::{Dl_info, dladdr};

/// The path by which the dynamic linker loaded the file that has code at `address`.
pub(crate) fn loaded_from(address: usize) -> Option<PathBuf> {
    let mut info = Dl_info {
        dli_fname: null(),
        dli_fbase: null_mut(),
        dli_sname: null(),
        dli_saddr: null_mut(),
    };
    // SAFETY: it only compares the address, and writes one `Dl_info`.
    if unsafe { dladdr(address as *const c_void, &raw mut info) } == 0 || info.dli_fname.is_null() {
        return None;
    }
    // SAFETY: the linker keeps the terminated name for as long as the file is loaded.
    let name = unsafe { CStr::from_ptr(info.dli_fname) };
    Some(OsStr::from_bytes(name.to_bytes()).into())
}
