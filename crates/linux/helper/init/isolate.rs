//! Making namespaces, on two cores at once.
//!
//! Only a child can be the first process of a PID namespace, so the init goes on in one. A network
//! namespace takes as long as all the mounts and Landlock rules. So the parent makes it meanwhile,
//! and the child joins it as late as it can.

use crate::process;
use crate::rt::{self, Errno, Result};
use crate::sys::{self, Cores, EINVAL, Fd};
use crate::wire::CONTROL_FD;

const NETWORK: usize = 0x4000_0000;
const IPC_AND_UTS: usize = 0x0c00_0000;

/// The namespaces that our parent is making.
pub struct Pending {
    namespaces: usize,
    parent: Fd,
    /// It gives one byte, the error number.
    done: Fd,
}

/// Returns in a child that is the first process of new namespaces. The parent stays behind to be
/// waited for: when it ends, the namespaces are empty.
pub fn isolate(namespaces: usize) -> Result<Option<Pending>> {
    let (later, channel) = match namespaces & NETWORK {
        0 => (0, None),
        _ => (
            namespaces & (NETWORK | IPC_AND_UTS),
            Some((sys::pidfd_open(sys::own_pid())?, sys::pipe()?)),
        ),
    };
    let child = sys::fork(namespaces & !later)?;
    if child == 0 {
        process::die_with_parent()?;
        return Ok(channel.map(|(parent, [done, _])| Pending { namespaces: later, parent, done }));
    }
    (0..=CONTROL_FD).for_each(sys::close);
    if let Some((_, [_, done])) = channel {
        let made =
            send_away(child).and_then(|()| sys::unshare(later)).and_then(|()| sys::loopback_up());
        let _ = sys::write(done.raw(), &[made.err().map_or(0, |error| error.0 as u8)]);
    }
    let _ = sys::wait(child as isize, 0);
    rt::exit(0)
}

impl Pending {
    pub fn join(self) -> Result<()> {
        let mut error = [EINVAL.0 as u8];
        sys::read(self.done.raw(), &mut error)?;
        match error {
            [0] => sys::join_namespace(&self.parent, self.namespaces),
            [error] => Err(Errno(error.into())),
        }
    }
}

/// Moves `child` off our core, where the scheduler often leaves it waiting, if there is another.
/// It may use the same cores afterwards as before, and so may the command.
fn send_away(child: usize) -> Result<()> {
    let (Ok(allowed), Ok(ours)) = (sys::cores_of(0), sys::own_core()) else { return Ok(()) };
    let mut others = allowed;
    others.get_mut(ours / 64).into_iter().for_each(|word| *word &= !(1 << (ours % 64)));
    if sys::set_cores_of(child, &others).is_err() {
        return Ok(());
    }
    // A process that never chose its cores also gets those that its cgroup gains later.
    sys::set_cores_of(child, &Cores::default().map(|_| !0))?;
    if sys::cores_of(child)? == allowed { Ok(()) } else { sys::set_cores_of(child, &allowed) }
}
