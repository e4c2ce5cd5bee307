//! Making namespaces, on two cores at once.
//!
//! Only a child can be the first process of a PID namespace, so the init goes on in one. A network
//! namespace takes as long as all the mounts and Landlock rules. So the parent makes it meanwhile,
//! and the child joins it as late as it can.

use crate::control::{self, CONTROL};
use crate::rt::{self, Errno, Result};
use crate::sys::{
    self, CLONE_NEWIPC, CLONE_NEWNET, CLONE_NEWUSER, CLONE_NEWUTS, EINVAL, Fd, O_WRONLY, Pid,
    STREAMS,
};

/// The network namespace that our parent is making, if it is making one and we have not joined it.
#[derive(Default)]
pub struct PendingNetwork(Option<Pending>);

struct Pending {
    /// The step to blame if it fails.
    step: u64,
    namespaces: usize,
    parent: Fd,
    /// It gives one byte, the error number.
    done: Fd,
}

/// Enters a new user namespace, in which we have the same ids.
pub fn map_user(uid_map: &[u8], gid_map: &[u8]) -> Result<()> {
    sys::unshare(CLONE_NEWUSER)?;
    [
        (c"/proc/self/setgroups", &b"deny"[..]),
        (c"/proc/self/uid_map", uid_map),
        (c"/proc/self/gid_map", gid_map),
    ]
    .into_iter()
    .try_for_each(|(path, text)| sys::write(sys::open(path, O_WRONLY)?.raw(), text).map(drop))
}

/// Returns in a child that is the first process of new `namespaces`. The parent stays behind to be
/// waited for: when it ends, the namespaces are empty.
pub fn continue_in(namespaces: usize, step: u64) -> Result<PendingNetwork> {
    let (later, channel) = match namespaces & CLONE_NEWNET {
        0 => (0, None),
        _ => (
            namespaces & (CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS),
            Some((sys::pidfd_open(sys::own_pid())?, sys::pipe()?)),
        ),
    };
    let Some(child) = sys::fork(namespaces & !later)? else {
        sys::die_with_parent()?;
        let pending =
            |(parent, [done, _]): (Fd, [Fd; 2])| Pending { step, namespaces: later, parent, done };
        return Ok(PendingNetwork(channel.map(pending)));
    };
    STREAMS.into_iter().chain([CONTROL]).for_each(sys::close);
    if let Some((_, [_, done])) = channel {
        let made =
            send_away(child).and_then(|()| sys::unshare(later)).and_then(|()| sys::loopback_up());
        let _ = sys::write(done.raw(), &[made.err().map_or(0, |error| error.0 as u8)]);
    }
    let _ = sys::wait(Some(child), 0);
    rt::exit(0)
}

impl PendingNetwork {
    /// Waits for it and joins it, unless that is done. A failure is reported, and ends the process.
    pub fn join(&mut self) {
        let Some(Pending { step, namespaces, parent, done }) = self.0.take() else { return };
        let mut error = [EINVAL.0 as u8];
        let joined = sys::read(done.raw(), &mut error).and_then(|_| match error {
            [0] => sys::join_namespace(&parent, namespaces),
            [error] => Err(Errno(error.into())),
        });
        joined.unwrap_or_else(|error| control::fail(step, error));
    }
}

/// Moves `child` off our core, where the scheduler often leaves it waiting, if there is another.
/// It may use the same cores afterwards as before, and so may the command.
fn send_away(child: Pid) -> Result<()> {
    let (Ok(allowed), Ok(ours)) = (sys::cores_of(Pid::SELF), sys::own_core()) else {
        return Ok(());
    };
    let mut others = allowed;
    others.get_mut(ours / 64).into_iter().for_each(|word| *word &= !(1 << (ours % 64)));
    if sys::set_cores_of(child, &others).is_err() {
        return Ok(());
    }
    sys::restore_cores_of(child, &allowed)
}
