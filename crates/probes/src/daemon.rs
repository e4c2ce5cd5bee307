//! A process that the actor leaves behind, and how to tell whether it lives.
//!
//! It holds a lock, which shows from any namespace. It is on a leash, a second lock that the probe
//! holds, so one that survives ends when the probe does. Locks do not reach into a virtual machine,
//! so there it has a pulse instead: it keeps adding to one file for as long as the other exists.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::actor::{Act, act2};
use crate::fixture::{Fixture, Zone};

/// A hundred beats of a pulse.
const SILENCE: Duration = Duration::from_secs(1);
const GLANCE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// An orphan that stays in the command's process group.
    Orphan,
    /// An orphan in a session of its own.
    Detached,
    /// The same, with a pulse.
    Pulsing,
}

pub(crate) struct Daemon {
    kind: Kind,
    sign: PathBuf,
    leash: PathBuf,
    held: File,
}

impl Daemon {
    pub(crate) fn new(fixture: &Fixture, zone: Zone, kind: Kind) -> io::Result<Self> {
        let (sign, leash) = (fixture.file(zone)?, fixture.file(zone)?);
        let held = File::options().write(true).open(&leash)?;
        held.lock()?;
        Ok(Daemon { kind, sign, leash, held })
    }

    /// The act that starts it. A deaf one ignores SIGTERM.
    pub(crate) fn start(&self, deaf: bool) -> Act {
        let verbs = match self.kind {
            Kind::Orphan => ["orphan", "deaf-orphan"],
            Kind::Detached => ["daemon", "deaf-daemon"],
            Kind::Pulsing => ["pulse", "deaf-pulse"],
        };
        act2(verbs[usize::from(deaf)], &self.sign, &self.leash)
    }

    /// Whether it comes to be alive, or dead, within `patience`.
    pub(crate) async fn becomes(&self, alive: bool, patience: Duration) -> io::Result<bool> {
        let deadline = Instant::now() + patience;
        while self.lives().await? != alive {
            if Instant::now() >= deadline {
                return Ok(false);
            }
            sleep(GLANCE).await;
        }
        Ok(true)
    }

    pub(crate) async fn lives(&self) -> io::Result<bool> {
        if self.kind != Kind::Pulsing {
            return self.holds_its_lock();
        }
        let before = self.sign.metadata()?.len();
        // Counting, unlike the clock, stands still while the machine is suspended.
        for _ in 0..SILENCE.as_millis() / GLANCE.as_millis() {
            sleep(GLANCE).await;
            if self.sign.metadata()?.len() != before {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The test takes a shared lock, so that a stray copy of it cannot pass for the daemon's.
    pub(crate) fn holds_its_lock(&self) -> io::Result<bool> {
        match File::open(&self.sign)?.try_lock_shared() {
            Ok(()) => Ok(false),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Closing is not enough while a process that the caller forked has a copy.
        let _ = (self.held.unlock(), fs::remove_file(&self.leash));
    }
}
