//! Acts on files and descriptors.

use core::ffi::CStr;

use crate::rt::Result;
use crate::sys::{
    self, O_APPEND, O_CONTROL, O_CREAT, O_NOCTTY, O_NONBLOCK, O_RDONLY, O_TRUNC, O_WRONLY,
};
use crate::{Data, MARK, number, with};

const NEW_MODE: usize = 0o640;
const FS_NODUMP_FL: u64 = 0x40;

pub fn act(verb: &[u8], a: &CStr, b: &CStr, data: &mut Data) -> Option<Result> {
    Some(match verb {
        b"create" => with(sys::open(a, O_WRONLY | O_CREAT), |fd| sys::write(fd, MARK)),
        b"append" => append(a),
        b"truncate" => sys::truncate(a),
        b"open-truncate" => with(sys::open(a, O_RDONLY | O_TRUNC), Ok),
        b"open2-truncate" => with(open2(a, O_RDONLY | O_TRUNC), Ok),
        b"overwrite" => with(sys::open(a, O_WRONLY | O_TRUNC), Ok),
        b"unlink" => sys::unlink(a),
        b"mkdir" => sys::mkdir(a),
        b"rename" => sys::rename(a, b),
        b"link" => sys::link(a, b),
        b"symlink" => sys::symlink(a, b),
        b"chmod" => sys::chmod(a, NEW_MODE),
        b"fchmod" => with(sys::open(a, O_RDONLY), |fd| sys::fchmod(fd, NEW_MODE)),
        b"chown" => sys::chown_to_same(a),
        b"set-times" => sys::set_times(a, &[1_000_000_000, 0, 1_000_000_000, 0]),
        b"set-xattr" => sys::set_xattr(a, c"user.provebox", MARK),
        b"set-flags" => with(sys::open(a, O_RDONLY), set_flags),
        b"lease" => with(sys::open(a, O_RDONLY), sys::take_read_lease),
        b"show" => show(a, data),
        b"open2-show" => with(open2(a, O_RDONLY), |fd| drain(fd, data)),
        b"resize" => with(sys::open(a, O_CONTROL | O_NOCTTY), resize),
        b"open2-resize" => with(open2(a, O_CONTROL | O_NOCTTY), resize),
        b"read-fd" => number(a).and_then(|fd| data.read(fd)),
        b"write-fd" => number(a).and_then(|fd| sys::write(fd, MARK)),
        b"chmod-fd" => number(a).and_then(|fd| sys::fchmod(fd, NEW_MODE)),
        _ => return None,
    })
}

pub fn append(path: &CStr) -> Result {
    with(sys::open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY), |fd| sys::write(fd, MARK))
}

pub fn show(path: &CStr, data: &mut Data) -> Result {
    with(sys::open(path, O_RDONLY), |fd| drain(fd, data))
}

pub fn drain(fd: usize, data: &mut Data) -> Result {
    while data.read(fd)? > 0 {}
    Ok(0)
}

/// Opens with `openat2`, whose flags a seccomp filter cannot read.
fn open2(path: &CStr, flags: usize) -> Result {
    sys::open2(path, &[flags as u64, 0, 0])
}

fn resize(terminal: usize) -> Result {
    sys::resize_terminal(terminal, &[42, 42, 0, 0])
}

fn set_flags(fd: usize) -> Result {
    let mut flags = [0];
    sys::get_flags(fd, &mut flags)?;
    sys::set_flags(fd, &[flags[0] | FS_NODUMP_FL])
}
