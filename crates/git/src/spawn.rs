//! Starting the watcher.

use std::io;
use std::os::unix::net::UnixStream;

use crate::journal::Journal;

#[cfg_attr(
    all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")),
    path = "sys/dormant.rs"
)]
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "sys/installed.rs"
)]
mod process;

const EXECUTABLE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/watcher"));

/// A watcher's process. Dropped without [`reap`](Watcher::reap), it goes on as if the caller had been
/// killed, and is reaped by a thread.
#[derive(Debug)]
pub struct Watcher {
    process: Option<process::Process>,
    socket: UnixStream,
}

impl Watcher {
    /// Starts one for `journal`, and returns the socket that its [`News`](crate::News) arrive on.
    /// That does not block, and ends when the watcher does.
    pub fn start(
        journal: &Journal,
        state_dir: Option<&std::path::Path>,
    ) -> io::Result<(Self, UnixStream)> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        let news = socket.try_clone()?;
        let process = process::start(EXECUTABLE, theirs, &journal.file, state_dir)?;
        Ok((Watcher { process: Some(process), socket }, news))
    }

    /// Tells it that the run is over and disarmed.
    pub fn dismiss(&self) {
        crate::sys::nudge(&self.socket);
    }

    /// Waits for it to end, which takes no time once its socket has.
    pub fn reap(mut self) {
        self.process.take().into_iter().for_each(process::Process::wait);
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        if let Some(process) = self.process.take() {
            let _ = self.socket.shutdown(std::net::Shutdown::Both);
            let _ =
                std::thread::Builder::new().name("provebox-reap".into()).spawn(|| process.wait());
        }
    }
}
