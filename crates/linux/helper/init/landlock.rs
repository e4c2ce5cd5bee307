//! Building a Landlock ruleset. It is made here, inside the view, because that is where the
//! private directories exist.

use core::ffi::CStr;

use crate::control::follow;
use crate::rt::Result;
use crate::sys::{
    self, EINVAL, Fd, O_DIRECTORY, O_NOFOLLOW, O_PATH, RawFd, STREAMS, strings, terminated,
};
use crate::text::Path;
use crate::wire::{self, Grant};

/// Execute, write, read, truncate, device ioctl and connect: what a rule on a file may name.
const FILE_RIGHTS: u64 = 0b111 | 1 << 14 | 1 << 15 | 1 << 16;
const WRITE_FILE: u64 = 0b10;
const DT_UNKNOWN: u8 = 0;
const DT_FIFO: u8 = 1;
const DT_DIR: u8 = 4;
const DT_LNK: u8 = 10;

pub struct Ruleset {
    fd: Fd,
    handled: u64,
}

impl Ruleset {
    pub fn build(
        wire::Ruleset { handled, scopes, grants }: wire::Ruleset<'static>,
    ) -> Result<Self> {
        let ruleset = Ruleset { fd: sys::landlock_ruleset(handled, scopes)?, handled };
        let mut opener = Opener::default();
        follow(grants, |_, grant| match grant {
            Grant::Beneath { path, rights, optional } => match opener.open(path) {
                Err(_) if optional => Ok(()),
                file => ruleset.add(file?.raw(), rights),
            },
            Grant::Entries { dir, rights, except } => ruleset.allow_entries(dir, rights, except),
            // If the host has just replaced the hidden file, the mask has fallen off.
            Grant::Mask { path, rights } => match sys::open_exactly(path, O_PATH) {
                Ok(file) if is_mask(&file) => ruleset.add(file.raw(), rights),
                _ => Ok(()),
            },
            Grant::Terminal { rights } => ruleset.allow_terminal(rights),
        });
        Ok(ruleset)
    }

    /// Landlock cannot take a right away, so a path is hidden by granting all that is beside it.
    /// An entry that cannot be granted is only less access, and is no error.
    fn allow_entries(&self, dir: &CStr, rights: u64, except: &[u8]) -> Result<()> {
        let Ok(dir) = sys::open_exactly(dir, O_DIRECTORY) else { return Ok(()) };
        sys::each_entry(&dir, |name, kind| {
            // A link is judged by where it leads. Reading a FIFO empties it, which is a change.
            let is_passed_over = kind == DT_LNK || kind == DT_FIFO && rights & WRITE_FILE == 0;
            if is_passed_over || strings(except).any(|excepted| excepted == name) {
                return;
            }
            let rights =
                if matches!(kind, DT_DIR | DT_UNKNOWN) { rights } else { rights & FILE_RIGHTS };
            if let Ok(entry) = sys::open_at(&dir, name, O_PATH | O_NOFOLLOW, 0) {
                let _ = self.add(entry.raw(), rights);
            }
        })
    }

    /// Lets `/dev/stdout` and its kin be opened when they lead to the caller's terminal.
    fn allow_terminal(&self, rights: u64) -> Result<()> {
        STREAMS
            .into_iter()
            .filter(|&stream| sys::is_terminal(stream))
            .try_for_each(|stream| self.add(stream, rights))
    }

    pub fn enforce(&self) -> Result<()> {
        sys::landlock_restrict(&self.fd)
    }

    fn add(&self, file: RawFd, rights: u64) -> Result<()> {
        match sys::landlock_allow(&self.fd, file, rights & self.handled) {
            Err(EINVAL) => sys::landlock_allow(&self.fd, file, rights & self.handled & FILE_RIGHTS),
            result => result,
        }
    }
}

fn is_mask(file: &Fd) -> bool {
    const EMPTY: [u64; 2] = [0o100_444, 0];
    sys::mounted_at(file).is_ok_and(|mount| mount.is_some())
        && sys::describe(file, c"", sys::AT_EMPTY_PATH).is_ok_and(|it| it[..2] == EMPTY)
}

/// Opens paths, and follows no link. A build's inputs share a few directories, so the last one is
/// kept open once a second path has used it.
#[derive(Default)]
struct Opener {
    dir: &'static [u8],
    held: Option<Fd>,
}

impl Opener {
    fn open(&mut self, path: &'static CStr) -> Result<Fd> {
        let bytes = path.to_bytes_with_nul();
        let cut = bytes.iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1);
        let (dir, name) = (&bytes[..cut], terminated(&bytes[cut..]));
        if dir != self.dir || name.is_empty() {
            *self = Opener { dir, held: None };
            return sys::open_exactly(path, O_PATH);
        }
        if self.held.is_none() {
            self.held = Some(sys::open_exactly(Path::of(&[dir])?.c(), O_PATH)?);
        }
        sys::open_linkless(self.held.as_ref(), name, O_PATH)
    }
}
