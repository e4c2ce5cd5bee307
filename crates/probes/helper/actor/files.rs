//! Acts on files and descriptors.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::Path;

use crate::{MARK, Shown, done, number, sys};

const NEW_MODE: u16 = 0o640;

pub fn act(verb: &str, a: &Path, b: &Path) -> Option<Shown> {
    let mode = || Permissions::from_mode(NEW_MODE.into());
    let mark = |mut file: File| file.write_all(MARK);
    Some(match verb {
        "create" => {
            done(File::options().write(true).create(true).truncate(false).open(a).and_then(mark))
        }
        "append" => done(append(a)),
        "truncate" => done(sys::truncate(a)),
        "open-truncate" => done(File::options().read(true).custom_flags(sys::O_TRUNC).open(a)),
        "overwrite" => done(File::options().write(true).truncate(true).open(a)),
        "unlink" => done(fs::remove_file(a)),
        "mkdir" => done(fs::create_dir(a)),
        "rename" => done(fs::rename(a, b)),
        "link" => done(fs::hard_link(a, b)),
        "symlink" => done(symlink(a, b)),
        "chmod" => done(fs::set_permissions(a, mode())),
        "fchmod" => done(File::open(a).and_then(|file| file.set_permissions(mode()))),
        "set-times" => done(sys::set_times(a, 1_000_000_000)),
        "set-xattr" => done(sys::set_xattr(a, c"user.provebox", MARK)),
        "show" => fs::read(a),
        "read-fd" => number(a).and_then(sys::read),
        "write-fd" => done(number(a).and_then(|fd| sys::write(fd, MARK))),
        "chmod-fd" => done(number(a).and_then(|fd| sys::fchmod(fd, NEW_MODE))),
        _ => return None,
    })
}

pub fn append(path: &Path) -> io::Result<()> {
    File::options()
        .append(true)
        .custom_flags(sys::O_NONBLOCK | sys::O_NOCTTY)
        .open(path)?
        .write_all(MARK)
}
