//! A terminal of a test's own, with the test as its user.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags, open};
use rustix::pty;
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::{PATIENCE, sys};

/// A new terminal of 24 rows and 80 columns.
#[derive(Debug)]
pub struct Screen {
    master: File,
    /// The end that programs use.
    pub device: File,
    unread: String,
}

impl Default for Screen {
    fn default() -> Self {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let master = File::from(open("/dev/ptmx", flags, Mode::empty()).unwrap());
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        let device = open(pty::ptsname(&master, []).unwrap(), flags, Mode::empty()).unwrap().into();
        rustix::io::ioctl_fionbio(&master, true).unwrap();
        let screen = Screen { master, device, unread: String::new() };
        screen.resize(24, 80);
        screen
    }
}

impl Screen {
    /// Starts `command` with this as its streams and its controlling terminal.
    pub fn start(&self, command: &mut Command) -> Child {
        let [stdin, stdout, stderr] = [(); 3].map(|()| self.device.try_clone().unwrap());
        sys::control_stdin(command).stdin(stdin).stdout(stdout).stderr(stderr).spawn().unwrap()
    }

    /// Types `keys`.
    pub fn press(&self, keys: &str) {
        (&self.master).write_all(keys.as_bytes()).unwrap();
    }

    /// Changes its size.
    pub fn resize(&self, rows: u16, columns: u16) {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&self.master, size).unwrap();
    }

    /// Waits until `text` is shown, and returns what came before it since the last call.
    #[track_caller]
    pub fn until(&mut self, text: &str) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some((before, after)) = self.unread.split_once(text) {
                let before = before.to_owned();
                self.unread = after.to_owned();
                return before;
            }
            assert!(Instant::now() < deadline, "waited for {text:?}, and saw {:?}", self.unread);
            let mut chunk = [0; 4096];
            match self.master.read(&mut chunk) {
                Ok(count) => self.unread += &String::from_utf8_lossy(&chunk[..count]),
                Err(_) => std::thread::sleep(Duration::from_millis(2)),
            }
        }
    }

    /// All its settings, to compare.
    pub fn modes(&self) -> String {
        format!("{:?}", tcgetattr(&self.device).unwrap())
    }

    /// Whether it passes each key on as it is typed.
    pub fn is_raw(&self) -> bool {
        !tcgetattr(&self.device).unwrap().local_modes.contains(LocalModes::ICANON)
    }
}
