//! The operations on files. They run as a command does, so the sandbox alone decides what they may do.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirEntry, File, Metadata, OpenOptions};
use std::io::{self, BufReader, BufWriter, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use crate::sys::{EISDIR, EPERM, O_NOCTTY, O_NONBLOCK};
use crate::wire::{CHUNK, operation};
use crate::{invalid, unbuffered};

pub fn perform(name: &OsStr, paths: &[OsString]) -> io::Result<()> {
    let mut stdout = BufWriter::new(unbuffered(io::stdout())?);
    match (name.to_str().unwrap_or_default(), paths) {
        (operation::READ, [path]) => {
            copy(open_regular(path, File::options().read(true))?, stdout.get_mut())
        }
        (operation::WRITE, [path]) => {
            let mut file = open_regular(path, File::options().write(true).create(true))?;
            file.set_len(0)?;
            copy(unbuffered(io::stdin())?, &mut file)
        }
        (operation::LIST, [path]) => {
            fs::read_dir(path)?.try_for_each(|entry| print_entry(&mut stdout, &entry?))
        }
        (operation::STAT, [path]) => print(&mut stdout, numbers(&fs::metadata(path)?), "".as_ref()),
        (operation::CREATE_DIR, [path]) => fs::create_dir(path),
        (operation::RENAME, [from, to]) => fs::rename(from, to),
        // On macOS `unlink` gives one error for a directory and for a denial.
        (operation::REMOVE, [path]) if fs::symlink_metadata(path)?.is_dir() => fs::remove_dir(path),
        (operation::REMOVE, [path]) => fs::remove_file(path),
        _ => Err(invalid()),
    }?;
    stdout.flush()
}

/// A FIFO or a device could keep us waiting for ever.
fn open_regular(path: &OsStr, options: &mut OpenOptions) -> io::Result<File> {
    let is_special = |file: Metadata| !file.is_file() && !file.is_dir();
    let file = match options.custom_flags(O_NONBLOCK | O_NOCTTY).open(path) {
        Err(_) if fs::metadata(path).is_ok_and(is_special) => return Err(invalid()),
        file => file?,
    };
    match file.metadata()? {
        kind if kind.is_file() => Ok(file),
        kind if kind.is_dir() => Err(io::Error::from_raw_os_error(EISDIR)),
        _ => Err(invalid()),
    }
}

fn copy(from: File, to: &mut File) -> io::Result<()> {
    io::copy(&mut BufReader::with_capacity(CHUNK, from), to).map(drop)
}

fn print_entry(out: &mut impl Write, entry: &DirEntry) -> io::Result<()> {
    let numbers = match entry.metadata() {
        Ok(metadata) => numbers(&metadata),
        // It has been removed meanwhile.
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        // Seatbelt shows no more of a hidden entry than its directory does: a name and a kind.
        Err(error) if error.raw_os_error() == Some(EPERM) => match entry.file_type() {
            Ok(kind) if kind.is_file() => [0o100_000, 0, 0, 0],
            Ok(kind) if kind.is_dir() => [0o040_000, 0, 0, 0],
            Ok(kind) if kind.is_symlink() => [0o120_000, 0, 0, 0],
            _ => [0; 4],
        },
        Err(error) => return Err(error),
    };
    print(out, numbers, &entry.file_name())
}

fn numbers(file: &Metadata) -> [u64; 4] {
    [file.mode().into(), file.size(), file.mtime() as u64, file.mtime_nsec() as u64]
}

fn print(out: &mut impl Write, numbers: [u64; 4], name: &OsStr) -> io::Result<()> {
    out.write_all(&[numbers.map(u64::to_le_bytes).as_flattened(), name.as_bytes(), b"\0"].concat())
}
