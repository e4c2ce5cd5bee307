//! Copying between a command's streams and the library. No descriptor here ever blocks.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use crate::sys::{self, PIPE_BUF, Watch};
use crate::wire::{CHUNK, HEADER, LAST_OUTPUT, WINDOW, kind, stream};
use crate::{say, send};

/// More than a terminal holds.
const SCREENFUL: usize = 128 << 10;
/// The least and the most time between two looks at whether stdin has been read.
const GLANCES: (Duration, Duration) = (Duration::from_micros(50), Duration::from_millis(25));

/// The way into the command.
pub struct Inlet {
    stream: u8,
    file: Option<File>,
    /// The command's end of a pipe, which on macOS is the only one that tells how much is unread.
    far_end: Option<File>,
    chunk: Vec<u8>,
    written: usize,
    /// When the chunk came.
    filled: Instant,
}

/// The way out of it.
pub struct Outlet {
    stream: u8,
    file: Option<File>,
    /// A terminal stays open after its end, since closing it would hang it up.
    has_ended: bool,
    /// How much more the library will take.
    pub credit: usize,
}

impl Inlet {
    pub fn closed(stream: u8) -> Self {
        let (chunk, filled) = (Vec::new(), Instant::now());
        Inlet { stream, file: None, far_end: None, chunk, written: 0, filled }
    }

    pub fn open(&mut self, file: File, far_end: Option<File>) -> io::Result<()> {
        self.far_end = far_end;
        sys::never_block(self.file.insert(file))
    }

    /// Takes the library's next bytes. It has seen the last ones taken.
    pub fn fill(&mut self, chunk: Vec<u8>) {
        (self.chunk, self.written, self.filled) = (chunk, 0, Instant::now());
    }

    pub fn watch(&self) -> Watch {
        Watch::room(self.file.as_ref().filter(|_| self.written < self.chunk.len()))
    }

    /// How soon to take the next step, since nothing wakes us when a pipe becomes empty.
    pub fn patience(&self) -> Option<Duration> {
        (self.written > 0).then(|| (self.filled.elapsed() / 2).clamp(GLANCES.0, GLANCES.1))
    }

    /// On stdin, "taken" means that the command has read it.
    pub fn step(&mut self, command: u32) {
        let Some(mut file) = self.file.as_ref().filter(|_| !self.chunk.is_empty()) else { return };
        if self.written < self.chunk.len() {
            match file.write(&self.chunk[self.written..]) {
                Ok(count) => self.written += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => return self.close(command),
            }
        }
        if self.written == self.chunk.len() && self.unread() == 0 {
            say(kind::TAKEN, self.stream, command, self.written as u32);
            self.fill(Vec::new());
        }
    }

    /// What the command has not read stays with the caller.
    pub fn close(&mut self, command: u32) {
        if self.written > 0 && self.stream == stream::STDIN {
            let read = self.written.saturating_sub(self.unread());
            say(kind::TAKEN, self.stream, command, read as u32);
        }
        *self = Inlet::closed(self.stream);
    }

    fn unread(&self) -> usize {
        self.far_end.as_ref().map_or(0, sys::unread)
    }
}

impl Outlet {
    pub fn closed(stream: u8) -> Self {
        Outlet { stream, file: None, has_ended: false, credit: WINDOW }
    }

    pub fn open(&mut self, file: File) -> io::Result<()> {
        sys::never_block(self.file.insert(file))
    }

    /// The command's next write fails.
    pub fn close(&mut self) {
        self.file = None;
    }

    pub fn file(&self) -> Option<&File> {
        self.file.as_ref().filter(|_| !self.has_ended)
    }

    pub fn watch(&self) -> Watch {
        Watch::input(self.file().filter(|_| self.credit > 0))
    }

    /// Sends what waits, as far as the credit goes, and a pipe's worth at most.
    pub fn step(&mut self, command: u32) {
        self.credit -= self.forward(command, self.credit.min(64 << 10));
    }

    /// Sends what the command has left. Its background processes may never stop adding to that.
    pub fn flush(&mut self, command: u32) {
        let left = match self.stream {
            stream::TERMINAL => SCREENFUL,
            _ => self.file().map_or(0, sys::unread).min(LAST_OUTPUT),
        };
        self.forward(command, left);
    }

    /// Reads what waits, for nobody.
    pub fn discard(&mut self) {
        self.read(&mut [0; CHUNK]);
    }

    fn forward(&mut self, command: u32, most: usize) -> usize {
        let (mut chunk, mut sent) = ([0; CHUNK], 0);
        while sent < most {
            let count = self.read(&mut chunk[..CHUNK.min(most - sent)]);
            if count == 0 {
                break;
            }
            for piece in chunk[..count].chunks(PIPE_BUF - HEADER) {
                send(kind::DATA, self.stream, command, piece);
            }
            sent += count;
        }
        sent
    }

    fn read(&mut self, room: &mut [u8]) -> usize {
        match self.file().map(|mut file| file.read(room)) {
            Some(Ok(count @ 1..)) => return count,
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
            _ => self.has_ended = true,
        }
        0
    }
}
