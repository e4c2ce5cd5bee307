//! The escape tests that a backend must pass before it may run anything.
//!
//! A probe is three attempts by a small program, the actor: a forbidden act with no sandbox, the
//! same act confined, and a permitted twin confined. Each is judged by what it did to a file, a
//! listener or a process that the suite made. Attempts are batched, so that a backend starts at
//! most six commands.
#![forbid(unsafe_code)]

#[cfg(unix)]
mod actor;
#[cfg(unix)]
mod agenda;
#[cfg(unix)]
mod bystander;
#[cfg(unix)]
mod confined;
#[cfg(unix)]
mod examine;
#[cfg(unix)]
mod fixture;
#[cfg(unix)]
mod tree_kill;
#[cfg(unix)]
mod unconfined;
#[cfg(unix)]
mod vectors;

use provebox_core::{Exam, Finding, Suite, Unavailable};

/// The escape suite.
#[derive(Clone, Copy, Debug, Default)]
pub struct Probes;

#[async_trait::async_trait]
impl Suite for Probes {
    async fn examine(&self, exam: Exam<'_>) -> Result<Vec<Finding>, Unavailable> {
        #[cfg(unix)]
        if !actor::PROGRAM.is_empty() {
            return examine::examine(exam).await;
        }
        // With no actor for this platform every control stays unverified, so nothing runs.
        let _ = exam;
        Ok(Vec::new())
    }
}
