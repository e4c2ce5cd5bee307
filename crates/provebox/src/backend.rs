//! What it takes to write a backend: implement [`Backend`], test it with [`assert_proved`], and
//! add it with [`Registry::register`]. For tests of your own, [`Sample`] makes a plan and
//! [`Launch::new`] a command.
//!
//! Its methods are called on a Tokio runtime that supervises every run, so they must not block.

pub use async_trait::async_trait;
pub use provebox_core::{
    Backend, DenialLog, Exit, FileKind, Inquiry, Launch, Limits, Link, Order, Origin, Rule,
    Running, Sample, Scratch, SpawnError, Survey,
};

use crate::{Certificate, Control, Registry, State, runtime};

/// Runs the whole escape suite on `backend`, for a test. It blocks, and neither reads nor writes
/// the state directory.
///
/// ```no_run
/// # fn test(my_backend: impl provebox::backend::Backend) {
/// provebox::backend::assert_proved(my_backend);
/// # }
/// ```
///
/// # Panics
///
/// If the backend is unavailable, if it does not claim [`Control::Write`], without which it could
/// run nothing, or if a control that it claims is neither proved nor partial. The message says what
/// each probe saw. [`Control::Session`] needs no claim, so it is left to the caller to check in the
/// certificate.
#[track_caller]
pub fn assert_proved(backend: impl Backend) -> Certificate {
    let name = backend.name().to_owned();
    let (gate, asked) = (Registry::empty().register(backend).gate, name.clone());
    let inquiry = Inquiry::of_everything();
    let examine = async move { gate.report(&asked, &inquiry, None, true).await };
    let certificate = match pollster::block_on(runtime::run(examine)).map(|r| r.certificate) {
        Ok(Ok(certificate)) => certificate,
        Ok(Err(why)) => panic!("{name} is unavailable: {why}"),
        Err(error) => panic!("{name} could not be examined: {error}"),
    };
    let faults: String = certificate
        .verdicts()
        .filter(|(control, verdict)| !verdict.state.holds() && *control != Control::Session)
        .filter(|(control, verdict)| {
            *control == Control::Write || verdict.state != State::Unsupported
        })
        .map(|(control, verdict)| format!("\n  {control} is {}: {}", verdict.state, verdict.detail))
        .collect();
    assert!(faults.is_empty(), "{name} did not pass the escape suite:{faults}");
    certificate
}
