//! A new pseudo-terminal.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags, open};
use rustix::pty;
use rustix::termios::{OptionalActions, Termios, Winsize, tcsetattr, tcsetwinsize};

const FLAGS: OFlags = OFlags::RDWR.union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

pub(super) struct Pty {
    /// It never blocks.
    pub(super) master: File,
    /// The command's end.
    pub(super) slave: File,
    /// The same device, opened apart so that it never blocks.
    pub(super) probe: File,
    pub(super) path: PathBuf,
}

impl Pty {
    pub(super) fn open(modes: Option<&Termios>, size: Winsize) -> io::Result<Pty> {
        let master = File::from(open("/dev/ptmx", FLAGS, Mode::empty())?);
        pty::grantpt(&master)?;
        pty::unlockpt(&master)?;
        let path = PathBuf::from(OsString::from_vec(pty::ptsname(&master, [])?.into_bytes()));
        let slave = File::from(open(&path, FLAGS, Mode::empty())?);
        let probe = File::from(open(&path, FLAGS | OFlags::NONBLOCK, Mode::empty())?);
        rustix::io::ioctl_fionbio(&master, true)?;
        if let Some(modes) = modes {
            tcsetattr(&slave, OptionalActions::Now, modes)?;
        }
        tcsetwinsize(&slave, size)?;
        Ok(Pty { master, slave, probe, path })
    }
}

/// Whether a process is waiting in a read of the terminal that `probe` has open. On Linux it holds
/// a lock meanwhile, which fails even an empty read of ours. Elsewhere the answer is no.
pub(super) fn has_reader(probe: &File) -> bool {
    cfg!(target_os = "linux")
        && rustix::io::read(probe, &mut [0u8; 0]) == Err(rustix::io::Errno::AGAIN)
}
