//! Putting back a mount that fell off when the host replaced the file beneath it.
//!
//! The run's init has given up the right to mount, and we cannot join a namespace ourselves, since
//! we have threads. So a second init borrows the first one's mount namespace, and does only this.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use provebox_core::Access;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};

use super::{Init, control_socket, process};
use crate::Encoded;
use crate::report::Report;
use crate::wire::order;

/// Mounts `path` with `access` in the view of `init`, unless it still is.
pub(super) async fn again(init: &Init, path: &Path, access: Access) -> io::Result<()> {
    let (lender, borrower) =
        socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let (control, theirs) = control_socket()?;
    let fds = [borrower.as_fd(), borrower.as_fd(), borrower.as_fd(), theirs.as_fd()];
    let second = Init::new(control, process::spawn_init(&fds).map_err(io::Error::other)?);
    drop((borrower, theirs));
    let report = async {
        init.write(&[order::LEND_VIEW, 0]).await?;
        init.send_descriptor(lender.as_fd()).await?;
        drop(lender);
        second.write(&Encoded::guard_again(path, access).bytes).await?;
        second.read().await
    };
    let report = report.await;
    second.finish().await;
    match report? {
        Report::Started => Ok(()),
        other => Err(io::Error::other(format!("{other:?}"))),
    }
}
