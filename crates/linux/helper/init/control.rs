//! The socket to the library: reading the recipe, and reporting back.

use crate::rt::{self, Result};
use crate::sys::{self, EINVAL, RawFd};
use crate::wire::{CONTROL_FD, REPORT_WORDS, Steps, Wire, failed, report};

pub const CONTROL: RawFd = RawFd::new(CONTROL_FD);

/// Reads the next message. Its memory is never freed.
pub fn receive<T: Wire<'static>>() -> Result<T> {
    let mut length = [0; 8];
    sys::read_exactly(CONTROL, &mut length)?;
    let bytes = sys::allocate(usize::from_le_bytes(length))?;
    sys::read_exactly(CONTROL, bytes)?;
    T::take(&mut &*bytes).ok_or(EINVAL)
}

/// Gives each step and its id to `take`. The first failure is reported, and ends the process.
pub fn follow<T: Wire<'static>>(
    steps: Steps<'static, T>,
    mut take: impl FnMut(u64, T) -> Result<()>,
) {
    for step in steps.iter() {
        let Some((id, step)) = step else { fail(failed::FORK, EINVAL) };
        take(id, step).unwrap_or_else(|error| fail(id, error));
    }
}

/// Sends a report. If nobody listens any more, there is nobody to tell.
pub fn send(words: [u64; REPORT_WORDS]) {
    let _ = sys::write(CONTROL, words.map(u64::to_le_bytes).as_flattened());
}

pub fn fail(id: u64, error: rt::Errno) -> ! {
    send([report::FAILED, id, error.0 as u64, 0, 0]);
    rt::exit(125)
}
