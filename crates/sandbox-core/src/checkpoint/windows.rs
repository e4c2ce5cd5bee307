//! No command starts on Windows, so there is nothing to record.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use provebox_checkpoint::Changes;

use crate::{Error, Plan};

/// There is none.
#[derive(Debug)]
pub enum Recording {}

impl Recording {
    /// It always fails.
    pub async fn begin(plan: &Plan, _: String, _: Arc<AtomicBool>) -> Result<Self, Error> {
        plan.command.progress.iter().for_each(|it| it.0(None));
        Err(Error::refused("there are no checkpoints on Windows"))
    }

    /// It cannot be called.
    pub async fn end(self) -> Changes {
        match self {}
    }

    pub(super) async fn abandon(self) {
        match self {}
    }
}
