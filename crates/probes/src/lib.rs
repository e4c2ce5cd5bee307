//! Internal to provebox: the escape tests that a backend must pass before it may run anything.
//! Nothing here is a stable interface; a backend's tests call `provebox::backend::assert_proved`.
//!
//! A probe is three attempts by a small program, the actor: a forbidden act with no sandbox, the
//! same act confined, and a permitted twin confined. Each is judged by what it did to a file, a
//! listener or a process that the suite made. Attempts are batched, so that a backend starts only
//! a few commands.

#[cfg(unix)]
mod actor;
#[cfg(unix)]
mod agenda;
#[cfg(unix)]
mod build_name;
#[cfg(unix)]
mod bystander;
#[cfg(unix)]
mod confined;
#[cfg(unix)]
mod daemon;
#[cfg(unix)]
mod examine;
#[cfg(unix)]
mod fixture;
#[cfg(unix)]
mod interlude;
#[cfg(unix)]
mod limits;
#[cfg(unix)]
mod platform;
#[cfg(all(unix, feature = "tls"))]
mod puppet;
#[cfg(any(
    all(unix, not(target_os = "linux")),
    all(test, target_os = "linux", target_env = "gnu")
))]
mod sys;
#[cfg(unix)]
mod terminal;
#[cfg(unix)]
mod tree_kill;
#[cfg(unix)]
mod unconfined;
#[cfg(unix)]
mod vectors;

use provebox_core::{Backend, Exam, Finding, Suite, Unavailable};

/// The escape suite.
#[derive(Clone, Copy, Debug, Default)]
pub struct Probes;

#[async_trait::async_trait]
impl Suite for Probes {
    fn build(&self) -> &str {
        #[cfg(unix)]
        return build_name::get();
        // Nothing can be proved here, so no verdict is kept.
        #[cfg(not(unix))]
        ""
    }

    fn opens_tls(&self) -> bool {
        cfg!(feature = "tls")
    }

    fn server(&self, backend: &dyn Backend) -> &'static [u8] {
        #[cfg(unix)]
        if let Some(platform) = platform::Platform::of(backend) {
            return platform.server();
        }
        let _ = backend;
        &[]
    }

    async fn examine(&self, exam: Exam<'_>) -> Result<Vec<Finding>, Unavailable> {
        #[cfg(unix)]
        if let Some(platform) = platform::Platform::of(exam.backend) {
            return examine::examine(exam, platform).await;
        }
        // With no actor for this host every control stays unverified, so nothing runs.
        let _ = exam;
        Ok(Vec::new())
    }
}

/// The suite as a Mac would run it, with its actor and its vectors, for tests on Linux.
#[cfg(all(feature = "rehearsal", target_os = "linux"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rehearsal {
    /// For a backend that runs commands on the Mac itself.
    Macos,
    /// For one that runs them on Linux in a virtual machine.
    Machine,
}

#[cfg(all(feature = "rehearsal", target_os = "linux"))]
#[async_trait::async_trait]
impl Suite for Rehearsal {
    fn build(&self) -> &str {
        build_name::get()
    }

    fn server(&self, _: &dyn Backend) -> &'static [u8] {
        self.platform().server()
    }

    async fn examine(&self, exam: Exam<'_>) -> Result<Vec<Finding>, Unavailable> {
        examine::examine(exam, self.platform()).await
    }
}

#[cfg(all(feature = "rehearsal", target_os = "linux"))]
impl Rehearsal {
    fn platform(self) -> platform::Platform {
        match self {
            Rehearsal::Macos => platform::Platform::Macos,
            Rehearsal::Machine => platform::Platform::Machine,
        }
    }
}
