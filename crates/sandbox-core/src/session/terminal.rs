//! Between the private terminal that supervision made here, and the one that the server makes inside.
//!
//! Ours keeps its modes, and so the caller's does, until the command needs every key. Till then whole
//! lines are passed on. Afterwards ours is raw, and only carries bytes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};
use rustix::termios::{OptionalActions, tcgetattr, tcgetwinsize, tcsetattr};

use super::link::{Line, lock};
use super::wire::{kind, stream};
use crate::run::files;
use crate::run::terminal::{TICK, is_terminal, skip_echo};

/// Ctrl-D.
const END_OF_INPUT: u8 = 4;

pub(super) struct Bridge {
    file: File,
    echo: Mutex<Echo>,
}

#[derive(Default)]
struct Echo {
    /// What ours has echoed already, and the inner one is about to.
    owed: VecDeque<u8>,
    /// Once ours is raw: how many of the bytes that wait in it were typed, and echoed, before that.
    lines_left: Option<usize>,
}

impl Bridge {
    pub(super) fn fits(file: &File) -> bool {
        is_terminal(file)
    }

    pub(super) fn new(file: File, is_raw: bool) -> io::Result<Self> {
        let bridge = Bridge { file, echo: Mutex::default() };
        if is_raw {
            bridge.pass_every_key();
        }
        Ok(bridge)
    }

    /// As [`kind::RESIZE`] has it.
    pub(super) fn size(&self) -> u32 {
        tcgetwinsize(&self.file).map_or(0, |it| u32::from(it.ws_row) | u32::from(it.ws_col) << 16)
    }

    pub(super) fn pass_every_key(&self) {
        let mut echo = lock(&self.echo);
        // It fails if the terminal has hung up, which the next read tells.
        if let (None, Ok(mut modes)) = (echo.lines_left, tcgetattr(&self.file)) {
            echo.lines_left = Some(ioctl_fionread(&self.file).unwrap_or(0) as usize);
            modes.make_raw();
            let _ = tcsetattr(&self.file, OptionalActions::Now, &modes);
        }
    }

    /// Sends keys and sizes until `stop` closes.
    pub(super) fn type_keys(
        &self,
        line: &Line,
        taken: &Receiver<usize>,
        stop: &File,
    ) -> io::Result<()> {
        let tick = Timespec { tv_sec: 0, tv_nsec: TICK.subsec_nanos().into() };
        let (mut size, mut is_owed) = (None, false);
        loop {
            if is_owed {
                is_owed = taken.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout);
            }
            let (wanted, wait) = match is_owed {
                true => (PollFlags::empty(), Timespec::default()),
                false => (PollFlags::IN, tick),
            };
            let mut fds = [PollFd::new(&self.file, wanted), PollFd::new(stop, PollFlags::IN)];
            retry_on_intr(|| poll(&mut fds, Some(&wait)))?;
            if !fds[1].revents().is_empty() {
                return Ok(());
            }
            let now = self.size();
            if size.replace(now) != Some(now) {
                line.send(kind::RESIZE, 0, now as usize, &[]);
            }
            if fds[0].revents().intersects(PollFlags::HUP | PollFlags::ERR) {
                line.say(kind::CLOSE, stream::TERMINAL, 0);
                return Ok(());
            }
            if !fds[0].revents().is_empty() {
                let keys = self.read_keys()?;
                line.send(kind::DATA, stream::TERMINAL, keys.len(), &keys);
                is_owed = !keys.is_empty();
            }
        }
    }

    fn read_keys(&self) -> io::Result<Vec<u8>> {
        // A line is no longer than this.
        let mut keys = vec![0; 4096];
        let count = (&self.file).read(&mut keys)?;
        keys.truncate(count);
        let Echo { owed, lines_left } = &mut *lock(&self.echo);
        let echoed = lines_left.unwrap_or(count).min(count);
        owed.extend(&keys[..echoed]);
        owed.drain(..owed.len().saturating_sub(1 << 16));
        match lines_left {
            Some(left) => *left -= echoed,
            None => keys.extend((keys.last() != Some(&b'\n')).then_some(END_OF_INPUT)),
        }
        Ok(keys)
    }

    pub(super) fn show(&self, output: &[u8], stop: &File) -> io::Result<()> {
        let mut echo = lock(&self.echo);
        let (output, is_raw) = (skip_echo(output, &mut echo.owed), echo.lines_left.is_some());
        drop(echo);
        // Until it is raw, ours adds the carriage returns again.
        let kept = (0..output.len()).filter(|&at| is_raw || !output[at..].starts_with(b"\r\n"));
        files::write_all(&self.file, &kept.map(|at| output[at]).collect::<Vec<_>>(), stop)
    }
}
