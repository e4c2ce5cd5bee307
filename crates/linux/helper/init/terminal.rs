//! Making the run's private terminal the command's controlling one.

use crate::process;
use crate::rt::Result;
use crate::sys::{self, EINVAL, Fd, RawFd, STREAMS};

/// In the init: takes the terminal that is on stdio for our session.
pub fn take() -> Result<Fd> {
    let stream = stream()?;
    process::lead_session()?;
    sys::control_terminal(stream)?;
    sys::duplicate(stream)
}

/// In the command: leads a job in the foreground. In our group it could not be stopped by a key,
/// since the kernel spares a group that nobody in its session could continue.
pub fn lead_job() -> Result<()> {
    sys::new_group()?;
    sys::set_foreground(stream()?, sys::own_pid())
}

fn stream() -> Result<RawFd> {
    STREAMS.into_iter().find(|&stream| sys::is_terminal(stream)).ok_or(EINVAL)
}
