//! Moving bytes from socket to socket without copying them.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Mutex, PoisonError};

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use crate::budget::{Place, Share};
use crate::stream::unwritable;

/// A connection needs a pipe only while bytes are in it. When none is free, it copies.
const PIPES: usize = 8;
const PIPE_BYTES: usize = 1 << 20;

/// Its reading end, its writing end, and their place in the budget.
type Pipe = (OwnedFd, OwnedFd, Place);

/// The pipes of one run, made when first needed.
pub(crate) struct Pipes {
    empty: Mutex<Vec<Pipe>>,
    free: Semaphore,
}

impl Default for Pipes {
    fn default() -> Self {
        Pipes { empty: Mutex::default(), free: Semaphore::new(PIPES) }
    }
}

impl Pipes {
    /// Moves up to `most` bytes, and tells how many: 0 at the end, and `None` without a pipe.
    pub(crate) async fn splice(
        &self,
        from: &TcpStream,
        to: &TcpStream,
        most: usize,
        share: &Share,
    ) -> io::Result<Option<usize>> {
        let flags = SpliceFlags::NONBLOCK;
        let empty = || self.empty.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            // A source that is always ready would otherwise keep the thread to itself.
            tokio::task::consume_budget().await;
            from.readable().await?;
            let Ok(_turn) = self.free.try_acquire() else { return Ok(None) };
            let Some(pipe) = empty().pop().or_else(|| new_pipe(share)) else { return Ok(None) };
            let fill = || Ok(splice(from, None, &pipe.1, None, most.min(PIPE_BYTES), flags)?);
            let filled = from.try_io(Interest::READABLE, fill);
            let mut left = *filled.as_ref().unwrap_or(&0);
            while left > 0 {
                let drain = || Ok(splice(&pipe.0, None, to, None, left, flags)?);
                left -= to.async_io(Interest::WRITABLE, drain).await.map_err(unwritable)?;
            }
            // Only here is it known to be empty. On any other way out it is closed.
            empty().push(pipe);
            match filled {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                // Copying works where splicing is forbidden.
                Err(error) if is_forbidden(&error) => return Ok(None),
                filled => return filled.map(Some),
            }
        }
    }
}

fn is_forbidden(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported)
}

fn new_pipe(share: &Share) -> Option<Pipe> {
    let place = share.pipe()?;
    let pipe = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).ok()?;
    // The usual size works too.
    let _ = fcntl_setpipe_size(&pipe.1, PIPE_BYTES);
    Some((pipe.0, pipe.1, place))
}
