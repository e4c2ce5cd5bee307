//! The supervisor as a child process: started without a fork of the caller, and always reaped.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::signal::SigSet;
use rustix::io::{fcntl_dupfd_cloexec, retry_on_intr};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use tokio::sync::oneshot;

use super::Site;

/// A supervisor, and the site that its tree may still be writing.
pub(super) struct Process(Option<(Pid, Site)>);

impl Process {
    /// Starts the site's supervisor with `fds` as its descriptors 0, 1, 2 and so on.
    pub(super) async fn spawn(site: Site, fds: &[BorrowedFd<'_>]) -> io::Result<Self> {
        let mut tries = 0;
        loop {
            match spawn(site.supervisor(), fds) {
                // A child that another thread is starting may still hold the new file open.
                Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy && tries < 200 => {}
                pid => return Ok(Process(Some((pid?, site)))),
            }
            tries += 1;
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// Waits for it to end, which it has been told to, and removes the site.
    pub(super) async fn reap(mut self) {
        let _ = self.reap_in_thread().await;
    }

    fn reap_in_thread(&mut self) -> oneshot::Receiver<()> {
        let (done, finished) = oneshot::channel();
        let Some((pid, site)) = self.0.take() else { return finished };
        let _ = std::thread::Builder::new().name("provebox-reap".into()).spawn(move || {
            // Until it is reaped its id is not reused, so the group is still the command's. That
            // ends most of the tree even if the supervisor was killed. An error means that the
            // caller reaps its children itself.
            let ended = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            if retry_on_intr(|| rustix::process::waitid(WaitId::Pid(pid), ended)).is_ok() {
                let _ = rustix::process::kill_process_group(pid, Signal::KILL);
                let _ = retry_on_intr(|| rustix::process::waitpid(Some(pid), WaitOptions::empty()));
            }
            drop(site);
            let _ = done.send(());
        });
        finished
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.reap_in_thread();
    }
}

/// Starts `path` with no environment, and every signal blocked and at its default.
fn spawn(path: &Path, fds: &[BorrowedFd<'_>]) -> io::Result<Pid> {
    // A low descriptor could be overwritten before its own turn.
    let copies = fds.iter().map(|fd| fcntl_dupfd_cloexec(fd, fds.len() as i32));
    let copies = copies.collect::<Result<Vec<_>, _>>()?;
    let mut actions = PosixSpawnFileActions::init()?;
    for (number, fd) in (0..).zip(&copies) {
        actions.add_dup2(fd.as_raw_fd(), number)?;
    }
    let mut attributes = PosixSpawnAttr::init()?;
    attributes.set_sigdefault(&SigSet::all())?;
    attributes.set_sigmask(&SigSet::all())?;
    let flags = PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF | PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK;
    // The supervisor closes strays anyway. With this it never gets them.
    #[cfg(target_os = "macos")]
    let flags = flags | PosixSpawnFlags::from_bits_retain(nix::libc::POSIX_SPAWN_CLOEXEC_DEFAULT);
    attributes.set_flags(flags)?;
    let path = CString::new(path.as_os_str().as_bytes())?;
    let argv = [c"sandbox-supervisor"];
    let pid = posix_spawn(path.as_c_str(), &actions, &attributes, &argv, &[] as &[&CStr])?;
    Pid::from_raw(pid.as_raw()).ok_or(io::ErrorKind::InvalidData.into())
}
