//! Acts that use an amount of something.
//!
//! Each makes its file before it tries, since a limit may kill it, and writes there if it succeeds.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};

use crate::{MARK, Shown, done, number, sys};

pub fn act(verb: &str, amount: &OsStr, file: &OsStr) -> Option<Shown> {
    let spend: fn(u64, &mut File) -> io::Result<()> = match verb {
        "spin" => |millis, _| {
            while sys::cpu_millis() < millis {}
            Ok(())
        },
        "grow" => |bytes, file| file.seek(SeekFrom::Start(bytes)).map(drop),
        _ => return None,
    };
    Some(done(File::create(file).and_then(|mut file| {
        sys::lift_limits();
        spend(number(amount)?, &mut file)?;
        file.write_all(MARK)
    })))
}
