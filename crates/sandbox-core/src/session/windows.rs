//! Windows has no pseudo-terminal, so there is none to bridge.

use std::fs::File;
use std::io;
use std::sync::mpsc::Receiver;

use super::link::Line;

pub(super) struct Bridge;

impl Bridge {
    pub(super) fn fits(_: &File) -> bool {
        false
    }

    pub(super) fn new(_: File, _: bool) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn size(&self) -> u32 {
        0
    }

    pub(super) fn pass_every_key(&self) {}

    pub(super) fn type_keys(&self, _: &Line, _: &Receiver<usize>, _: &File) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn show(&self, _: &[u8], _: &File) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
