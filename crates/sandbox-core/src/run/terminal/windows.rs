//! Windows has no pseudo-terminal to give, so there a console is a stream like any other.

use std::fs::File;
use std::io;
use std::path::Path;

use super::cap::Cap;
use super::relay::Relay;
use super::{Input, Output};
use crate::Running;

/// The caller's hold on a run's terminal.
#[derive(Clone, Debug, Default)]
pub struct Terminal {
    is_wanted: bool,
}

impl Terminal {
    /// Asks for a terminal, which fails the run.
    pub fn of_size(_rows: u16, _columns: u16) -> Self {
        Terminal { is_wanted: true }
    }

    pub(crate) fn is_asked_for(&self) -> bool {
        self.is_wanted
    }

    /// There is nothing to resize.
    pub fn resize(&self, _rows: u16, _columns: u16) {}

    /// There is nothing to put back.
    pub fn abandon(&self) {}
}

pub(crate) enum PrivateTerminal {}

impl PrivateTerminal {
    pub(super) fn open(
        terminal: Terminal,
        _: (&Input, &Output, &Output),
    ) -> io::Result<Option<(PrivateTerminal, [Option<File>; 3])>> {
        match terminal.is_wanted {
            true => Err(io::Error::other("Windows has no terminal to give; use pipes")),
            false => Ok(None),
        }
    }

    pub(super) fn path(&self) -> &Path {
        match *self {}
    }

    pub(super) fn has_user(&self) -> bool {
        match *self {}
    }

    pub(super) fn connect(&mut self, _: Option<[File; 2]>, _: Cap) -> io::Result<Relay> {
        match *self {}
    }

    pub(super) async fn follow(&self, _: &dyn Running) -> ! {
        match *self {}
    }

    pub(super) async fn suspend(&self, _: &dyn Running) {
        match *self {}
    }
}
