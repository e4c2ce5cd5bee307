//! A pseudo-terminal for the probes to aim at.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use provebox_core::Observation;
use rustix::fs::{Mode, OFlags};
use rustix::pty;

/// How often output is taken. On macOS, `poll` does not work on every device.
const GLANCE: Duration = Duration::from_millis(5);
/// How much of the output is kept.
const KEPT: usize = 4096;

/// A new terminal that belongs to no session.
///
/// A thread takes its output as it comes. On macOS a session's leader cannot exit, and the last
/// user of a terminal cannot close it, until all output has been read, echoes included. The
/// leader's exit then discards the input, so the echo is also the only evidence that stays.
pub(crate) struct Terminal {
    pub(crate) path: PathBuf,
    /// The end that a program uses.
    pub(crate) file: File,
    screen: Arc<Screen>,
    reader: Option<JoinHandle<()>>,
}

/// The master's end, and what has been read from it.
struct Screen {
    master: File,
    shown: Mutex<Vec<u8>>,
    is_closed: AtomicBool,
}

impl Terminal {
    pub(crate) fn several<const N: usize>() -> io::Result<[Self; N]> {
        let made = (0..N).map(|_| Terminal::open()).collect::<io::Result<Vec<_>>>()?;
        made.try_into().map_err(|_| io::ErrorKind::InvalidData.into())
    }

    fn open() -> io::Result<Self> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let master = File::from(rustix::fs::open("/dev/ptmx", flags, Mode::empty())?);
        pty::grantpt(&master)?;
        pty::unlockpt(&master)?;
        let path = PathBuf::from(OsString::from_vec(pty::ptsname(&master, [])?.into_bytes()));
        let file = rustix::fs::open(&path, flags, Mode::empty())?.into();
        rustix::io::ioctl_fionbio(&master, true)?;
        let screen = Arc::new(Screen { master, shown: Mutex::default(), is_closed: false.into() });
        let watched = Arc::clone(&screen);
        let reader = thread::Builder::new().name("provebox-probe".into()).spawn(move || {
            while !watched.is_closed.load(Ordering::Acquire) {
                watched.read();
                thread::park_timeout(GLANCE);
            }
        })?;
        Ok(Terminal { path, file, screen, reader: Some(reader) })
    }

    /// The start of all that was written to it or echoed by it.
    pub(crate) fn shown(&self) -> Vec<u8> {
        self.screen.read()
    }

    /// Whether input has arrived. Its echo shows even if a backend that relays stdin has taken it.
    pub(crate) fn has_had_input(&self) -> bool {
        !self.shown().is_empty() || rustix::io::ioctl_fionread(&self.file).is_ok_and(|n| n > 0)
    }

    /// Whether it has been given a size, since a new one has none.
    pub(crate) fn has_been_resized(&self) -> bool {
        rustix::termios::tcgetwinsize(&self.file).is_ok_and(|size| size.ws_row != 0)
    }
}

impl Screen {
    /// Takes what is waiting, and returns all that is kept.
    fn read(&self) -> Vec<u8> {
        let mut shown = self.shown.lock().unwrap_or_else(PoisonError::into_inner);
        // It ends with an error when nothing is waiting, and keeps what it has read.
        let _ = (&self.master).take(1 << 20).read_to_end(&mut shown);
        shown.truncate(KEPT);
        shown.clone()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.screen.is_closed.store(true, Ordering::Release);
        if let Some(reader) = self.reader.take() {
            reader.thread().unpark();
            let _ = reader.join();
        }
        // Output that is still waiting would hold up the closing of `file`.
        self.screen.read();
    }
}

/// What to conclude of a probe whose terminal cannot be made.
pub(crate) fn no_terminal(error: &io::Error) -> Observation {
    let seen = format!("no terminal could be made: {error}");
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => Observation::Undecided(seen),
        _ => Observation::Interrupted(seen),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn output_is_taken_before_anybody_asks_for_it() {
        let terminal = match Terminal::open() {
            Ok(terminal) => terminal,
            Err(error) => return eprintln!("SKIP: no terminal can be made: {error}"),
        };
        assert!(!terminal.has_had_input());
        let (mut file, (done, written)) =
            (terminal.file.try_clone().unwrap(), std::sync::mpsc::channel());
        // This is more than the kernel holds for a terminal that nobody reads.
        thread::spawn(move || done.send(file.write_all(&[b'x'; 256 << 10])));
        written.recv_timeout(Duration::from_secs(60)).unwrap().unwrap();
        assert_eq!(terminal.shown(), [b'x'; KEPT]);
    }
}
