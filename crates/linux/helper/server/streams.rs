//! Copying between a command's streams and the library. No descriptor here ever blocks.

use crate::rt::Result;
use crate::say;
use crate::sys::{self, EAGAIN, EINVAL, Fd, O_NONBLOCK, POLLERR, POLLIN, POLLOUT, STDOUT, Watch};
use crate::wire::{CHUNK, HEADER, Header, LAST_OUTPUT, WINDOW, kind, stream};

/// The most that a pipe takes in one piece, whoever else writes to it.
const PIPE_BUF: usize = 4096;
/// More than a terminal holds.
const SCREENFUL: usize = 128 << 10;

/// The way into the command.
pub struct Inlet {
    stream: u8,
    fd: Option<Fd>,
    chunk: &'static mut [u8],
    written: usize,
    filled: usize,
}

/// The way out of it.
pub struct Outlet {
    stream: u8,
    fd: Option<Fd>,
    /// A terminal stays open after its end, since closing it would hang it up.
    has_ended: bool,
    /// How much more the library will take.
    pub credit: usize,
}

impl Inlet {
    pub fn closed(stream: u8) -> Self {
        Inlet { stream, fd: None, chunk: &mut [], written: 0, filled: 0 }
    }

    pub fn open(&mut self, fd: Fd) -> Result<()> {
        sys::set_status_flags(self.fd.insert(fd), O_NONBLOCK)
    }

    /// Reads the library's next `count` bytes from `socket`. It has seen the last ones taken.
    pub fn receive(&mut self, socket: &Fd, count: usize) -> Result<()> {
        if self.chunk.is_empty() {
            self.chunk = sys::allocate(CHUNK)?;
        }
        (self.written, self.filled) = (0, count);
        sys::read_exactly(socket.raw(), self.chunk.get_mut(..count).ok_or(EINVAL)?)
    }

    pub fn watch(&self) -> Watch {
        Watch::new(self.fd.as_ref().map(Fd::raw).filter(|_| self.filled > 0), POLLOUT)
    }

    /// The pipe on stdin has room only when it is empty, so there "taken" means that the command has
    /// read it.
    pub fn step(&mut self, command: u32, seen: u16) {
        let Some(fd) = self.fd.as_ref().filter(|_| seen != 0) else { return };
        if seen & POLLERR != 0 {
            self.close(command);
        } else if self.written == self.filled {
            say(kind::TAKEN, self.stream, command, self.filled as u32);
            (self.written, self.filled) = (0, 0);
        } else {
            match sys::write(fd.raw(), &self.chunk[self.written..self.filled]) {
                Ok(count) => self.written += count,
                Err(EAGAIN) => {}
                Err(_) => self.close(command),
            }
        }
    }

    /// What the command has not read stays with the caller.
    pub fn close(&mut self, command: u32) {
        if let Some(fd) =
            self.fd.take().filter(|_| self.written > 0 && self.stream == stream::STDIN)
        {
            let read = self.written.saturating_sub(sys::unread(fd.raw()));
            say(kind::TAKEN, self.stream, command, read as u32);
        }
    }
}

impl Outlet {
    pub fn closed(stream: u8) -> Self {
        Outlet { stream, fd: None, has_ended: false, credit: WINDOW }
    }

    pub fn open(&mut self, fd: Fd) {
        self.fd = Some(fd);
    }

    /// The command's next write fails.
    pub fn close(&mut self) {
        self.fd = None;
    }

    pub fn fd(&self) -> Option<&Fd> {
        self.fd.as_ref().filter(|_| !self.has_ended)
    }

    pub fn watch(&self) -> Watch {
        Watch::new(self.fd().map(Fd::raw).filter(|_| self.credit > 0), POLLIN)
    }

    /// Sends what waits, as far as the credit goes, and a pipe's worth at most.
    pub fn step(&mut self, command: u32) {
        self.credit -= self.forward(command, self.credit.min(64 << 10));
    }

    /// Sends what the command has left. Its background processes may never stop adding to that.
    pub fn flush(&mut self, command: u32) {
        let left = match self.fd() {
            Some(_) if self.stream == stream::TERMINAL => SCREENFUL,
            fd => fd.map_or(0, |fd| sys::unread(fd.raw()).min(LAST_OUTPUT)),
        };
        self.forward(command, left);
    }

    /// Reads what waits, for nobody.
    pub fn discard(&mut self) {
        self.read(&mut [0; 16 << 10]);
    }

    fn forward(&mut self, command: u32, most: usize) -> usize {
        let (mut frame, mut sent) = ([0; PIPE_BUF], 0);
        while sent < most {
            let count = self.read(&mut frame[HEADER..PIPE_BUF.min(HEADER + most - sent)]);
            if count == 0 {
                break;
            }
            let header =
                Header { kind: kind::DATA, detail: self.stream, command, count: count as u32 };
            frame[..HEADER].copy_from_slice(&header.bytes());
            let _ = sys::write(STDOUT, &frame[..HEADER + count]);
            sent += count;
        }
        sent
    }

    fn read(&mut self, room: &mut [u8]) -> usize {
        match self.fd().map(|fd| sys::read(fd.raw(), room)) {
            Some(Ok(count @ 1..)) => return count,
            Some(Err(EAGAIN)) => {}
            _ => self.has_ended = true,
        }
        0
    }
}
