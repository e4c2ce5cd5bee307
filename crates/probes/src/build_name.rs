//! Naming this build of provebox, by the file that its code was loaded from.
//!
//! Rust links the probes and every backend, outside ones included, into one file. That is the
//! executable, or else a shared library such as a Python extension, which can be upgraded while
//! the executable stays the same.

use std::fs::{self, Metadata};

use provebox_core::PerProcess;

/// The name. Where the file cannot be found, it is one that no other process has, so that this one
/// runs the probes itself.
pub(crate) fn get() -> &'static str {
    static NAME: PerProcess<String> = PerProcess::new();
    NAME.get_or_init(|| match file_with(get as *const () as usize) {
        Some(file) => {
            format!("{} {:?} {:?}", file.len(), file.modified().ok(), file.created().ok())
        }
        None => format!("unknown {:032x}", fastrand::u128(..)),
    })
}

/// The file that is mapped at `address`.
#[cfg(target_os = "linux")]
fn file_with(address: usize) -> Option<Metadata> {
    use std::io::{BufRead, BufReader};
    use std::os::unix::ffi::OsStrExt;

    const EXECUTABLE: &str = "/proc/self/exe";
    // The kernel writes only as many lines as are read, and an executable's come first.
    let maps = BufReader::with_capacity(512, fs::File::open("/proc/self/maps").ok()?);
    let path = maps.split(b'\n').map_while(Result::ok).find_map(|line| {
        // A line is `START-END RIGHTS OFFSET DEVICE INODE PATH`.
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).ok());
        let path = std::ffi::OsStr::from_bytes(fields.nth(4)?.trim_ascii_start());
        (start?..end?).contains(&address).then(|| path.to_owned())
    })?;
    // The kernel adds ` (deleted)` to the path of a file that has been replaced, so the new file is
    // never taken for it. An executable can still be reached through its link.
    match fs::read_link(EXECUTABLE).is_ok_and(|executable| executable == path) {
        true => fs::metadata(EXECUTABLE).ok(),
        false => fs::metadata(path).ok(),
    }
}

#[cfg(not(target_os = "linux"))]
fn file_with(address: usize) -> Option<Metadata> {
    fs::metadata(crate::sys::loaded_from(address)?).ok()
}

#[cfg(all(test, target_os = "linux", target_env = "gnu"))]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn code_in_a_shared_library_is_named_by_that_and_not_by_the_executable() {
        let inode = |path| fs::metadata(path).unwrap().ino();
        let executable = inode(std::env::current_exe().unwrap());
        assert_eq!(file_with(get as *const () as usize).unwrap().ino(), executable);

        // The two ways of finding it, Linux's and that of macOS, must agree.
        let in_libc = nix::libc::getpid as *const () as usize;
        let library = inode(crate::sys::loaded_from(in_libc).unwrap());
        assert_ne!(library, executable);
        assert_eq!(file_with(in_libc).unwrap().ino(), library);
    }
}
