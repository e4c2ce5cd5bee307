//! The init as a child process: started without a fork of the caller, and always reaped.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, PoisonError};

use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::signal::SigSet;
use provebox_core::{PerProcess, Scratch, SpawnError, Unavailable};
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::io::{Errno, fcntl_dupfd_cloexec, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, WaitOptions, pidfd_open, waitpid};
use tokio::net::unix::pipe::Receiver;

/// Above every descriptor number that the init is given.
const FIRST_SAFE_FD: i32 = 10;

/// A child that has not been reaped, and the directory that it may still be writing.
pub(super) struct Process {
    pid: Option<Pid>,
    pub(super) scratch: Option<Scratch>,
}

/// Starts the init with `fds` as its descriptors 0, 1, 2 and so on.
pub(super) fn spawn_init(fds: &[BorrowedFd<'_>]) -> Result<Process, SpawnError> {
    let start = || {
        let executable = executable()?;
        let path = CString::new(format!("/proc/self/fd/{}", executable.as_raw_fd()))?;
        spawn(&path, &[c"sandbox-init"], fds)
    };
    match start() {
        Ok(pid) => Ok(Process { pid: Some(pid), scratch: None }),
        Err(error) => Err(match Errno::from_io_error(&error) {
            Some(Errno::ACCESS | Errno::PERM | Errno::NOENT) => Unavailable::new(
                format!("this host does not let provebox run its init from memory ({error})"),
                "mount /proc, and let your security policy execute memory files",
            )
            .into(),
            _ => SpawnError::Failed(format!("cannot start the init: {error}")),
        }),
    }
}

/// Starts `path`, which is to start the init, with `fds` as its descriptors.
pub(super) fn spawn_other(
    path: &CStr,
    argv: &[&CStr],
    fds: &[BorrowedFd<'_>],
) -> io::Result<Process> {
    Ok(Process { pid: Some(spawn(path, argv, fds)?), scratch: None })
}

/// The init in a sealed memory file, made once.
pub(super) fn executable() -> io::Result<Arc<OwnedFd>> {
    static MADE: PerProcess<Mutex<Option<Arc<OwnedFd>>>> = PerProcess::new();
    let mut made = MADE.get().lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(executable) = &*made {
        return Ok(Arc::clone(executable));
    }
    let create = |flags| {
        rustix::fs::memfd_create(
            c"sandbox-init",
            flags | MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING,
        )
    };
    // Kernels before 6.3 do not know the flag, and need none.
    let mut file = File::from(match create(MemfdFlags::EXEC) {
        Err(Errno::INVAL) => create(MemfdFlags::empty())?,
        result => result?,
    });
    file.write_all(crate::INIT)?;
    let seals = SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL;
    rustix::fs::fcntl_add_seals(&file, seals)?;
    Ok(Arc::clone(made.insert(Arc::new(fcntl_dupfd_cloexec(file, FIRST_SAFE_FD)?))))
}

/// Starts `path` with no environment, default signal handling, and a session of its own, where
/// nothing that is sent to the caller's process group reaches it.
fn spawn(path: &CStr, argv: &[&CStr], fds: &[BorrowedFd<'_>]) -> io::Result<Pid> {
    let mut actions = PosixSpawnFileActions::init()?;
    let mut moved = Vec::new();
    for (number, fd) in (0..).zip(fds) {
        // A low descriptor could be overwritten before its own turn.
        let copy = (fd.as_raw_fd() < fds.len() as i32)
            .then(|| fcntl_dupfd_cloexec(fd, fds.len() as i32))
            .transpose()?;
        actions.add_dup2(copy.as_ref().map_or(*fd, AsFd::as_fd).as_raw_fd(), number)?;
        moved.extend(copy);
    }
    let mut attributes = PosixSpawnAttr::init()?;
    attributes.set_sigdefault(&SigSet::all())?;
    attributes.set_sigmask(&SigSet::empty())?;
    let new_session = PosixSpawnFlags::from_bits_retain(libc::POSIX_SPAWN_SETSID.into());
    attributes.set_flags(
        PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF
            | PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK
            | new_session,
    )?;
    let pid = posix_spawn(path, &actions, &attributes, argv, &[] as &[&CStr])?;
    Pid::from_raw(pid.as_raw()).ok_or(io::ErrorKind::InvalidData.into())
}

impl Process {
    pub(super) fn id(&self) -> Option<Pid> {
        self.pid
    }

    /// Waits for it to end, which it has been told to, and removes its scratch directory.
    pub(super) async fn reap(mut self) {
        let Some(pid) = self.pid else { return };
        // An error means that the caller reaps its children itself, or has the kernel do it.
        let is_reaped = || !matches!(waitpid(Some(pid), WaitOptions::NOHANG), Ok(None));
        if !is_reaped() {
            let watch = pidfd_open(pid, PidfdFlags::empty()).map_err(io::Error::from);
            // It is only ever polled, never read, so any type that waits for readability will do.
            match watch.and_then(Receiver::from_owned_fd_unchecked) {
                Ok(pidfd) if pidfd.readable().await.is_ok() && is_reaped() => {}
                _ => return,
            }
        }
        self.pid = None;
        if let Some(scratch) = self.scratch.take() {
            scratch.remove().await;
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let Some(pid) = self.pid else { return };
        let scratch = self.scratch.take();
        let _ = std::thread::Builder::new().name("provebox-reap".into()).spawn(move || {
            let _ = retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty()));
            drop(scratch);
        });
    }
}
