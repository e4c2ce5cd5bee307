//! There is no watcher for Windows, so no command that can write would start.

use std::io;
use std::path::Path;

use provebox_git::Journal;

use crate::{DenialLog, Running};

pub(super) enum Watch {}

impl Watch {
    pub(super) fn start(_: &Journal, _: Option<&Path>, _: DenialLog) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) async fn attend(&mut self, _: &dyn Running) -> String {
        match *self {}
    }

    pub(super) async fn dismiss(self) {
        match self {}
    }
}
