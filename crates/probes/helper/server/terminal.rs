//! A command's terminal, and whether the command wants more from it than lines.

use std::fs::File;
use std::io;

use crate::sys::{self, Modes};

pub struct Terminal {
    /// The command's end. We keep it open, since on macOS its last close can lose unread output.
    pub slave: File,
    /// The modes that it began with, until the command needs every key.
    first_modes: Option<Modes>,
}

impl Terminal {
    /// A new controlling terminal for our session, and its master.
    pub fn open(size: u32) -> io::Result<(Self, File)> {
        const IUTF8: u64 = 0x4000;
        let [master, slave] = sys::open_terminal()?;
        sys::resize(&master, size)?;
        let mut modes = sys::modes(&slave)?;
        modes[0] |= IUTF8;
        sys::set_modes(&slave, &modes)?;
        sys::control(&slave)?;
        Ok((Terminal { first_modes: Some(sys::modes(&slave)?), slave }, master))
    }

    pub fn takes_lines(&self) -> bool {
        self.first_modes.is_some()
    }

    /// It is true once, when `command` has changed the modes or the foreground. macOS does not tell
    /// whether a process is waiting to read.
    pub fn has_become_interactive(&mut self, command: i32) -> bool {
        let has_changed = |first: &mut Modes| {
            sys::modes(&self.slave).is_ok_and(|now| now != *first)
                || sys::foreground(&self.slave).is_some_and(|group| group != command)
        };
        self.first_modes.take_if(has_changed).is_some()
    }
}
