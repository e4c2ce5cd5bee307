//! The operations on files. They run as a command does, so the sandbox alone decides what they may do.

use core::ffi::CStr;

use crate::rt::{Result, Strings};
use crate::sys::{
    self, AT_EMPTY_PATH, AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW, EINVAL, EISDIR, ENOENT, ENXIO, Fd,
    O_CREAT, O_DIRECTORY, O_NOCTTY, O_NONBLOCK, O_WRONLY, RawFd, STDIN, STDOUT,
};
use crate::wire::operation;

pub fn perform(name: &CStr, mut paths: Strings) -> Result<()> {
    let (here, path) = (&*sys::current_directory(), paths.next().ok_or(EINVAL)?);
    match name.to_str().or(Err(EINVAL))? {
        operation::READ => copy(open_regular(here, path, 0)?.raw(), STDOUT),
        operation::WRITE => {
            let file = open_regular(here, path, O_WRONLY | O_CREAT)?;
            sys::set_length(&file, 0)?;
            copy(STDIN, file.raw())
        }
        operation::LIST => list(&sys::open(path, O_DIRECTORY)?),
        operation::STAT => print(sys::describe(here, path, 0)?, c""),
        operation::CREATE_DIR => sys::make_directory(here, path, 0o777),
        operation::RENAME => sys::rename((here, path), (here, paths.next().ok_or(EINVAL)?), 0),
        operation::REMOVE => match sys::remove(here, path, 0) {
            Err(EISDIR) => sys::remove(here, path, AT_REMOVEDIR),
            result => result,
        },
        _ => Err(EINVAL),
    }
}

/// A FIFO or a device could keep us waiting for ever.
fn open_regular(here: &Fd, path: &CStr, flags: usize) -> Result<Fd> {
    let file = sys::open_at(here, path, flags | O_NONBLOCK | O_NOCTTY, 0o666);
    let file = file.map_err(|error| if error == ENXIO { EINVAL } else { error })?;
    match sys::describe(&file, c"", AT_EMPTY_PATH)?[0] & 0o170_000 {
        0o100_000 => Ok(file),
        0o040_000 => Err(EISDIR),
        _ => Err(EINVAL),
    }
}

fn copy(from: RawFd, to: RawFd) -> Result<()> {
    let mut chunk = [0; 64 << 10];
    loop {
        match sys::read(from, &mut chunk)? {
            0 => return Ok(()),
            count => sys::write_all(to, &chunk[..count])?,
        }
    }
}

fn list(dir: &Fd) -> Result<()> {
    let mut result = Ok(());
    sys::each_entry(dir, |name, _| match sys::describe(dir, name, AT_SYMLINK_NOFOLLOW) {
        // It has been removed meanwhile.
        Err(ENOENT) => {}
        numbers => result = result.and_then(|()| print(numbers?, name)),
    })?;
    result
}

fn print(numbers: [u64; 4], name: &CStr) -> Result<()> {
    sys::write_all(STDOUT, numbers.map(u64::to_le_bytes).as_flattened())?;
    sys::write_all(STDOUT, name.to_bytes_with_nul())
}
