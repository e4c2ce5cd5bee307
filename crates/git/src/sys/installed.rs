//! A watcher that is started at once, from a file, where a process cannot share our memory.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::baseline::mark;
use crate::sys::random_name;

#[derive(Debug)]
pub(super) struct Process(Child);

/// The file is kept in the state directory, since macOS vets each new executable, and since no
/// command can write there.
pub(super) fn start(
    executable: &[u8],
    socket: UnixStream,
    journal: &File,
    state_dir: Option<&Path>,
) -> io::Result<Process> {
    let dir = state_dir
        .ok_or_else(|| io::Error::other("there is no state directory; set PROVEBOX_STATE_DIR"))?;
    let path = dir.join(format!("watcher-{:032x}", mark(&[executable])));
    if !fs::read(&path).is_ok_and(|bytes| bytes == executable) {
        let draft = path.with_extension(random_name());
        let written = File::options().write(true).create_new(true).mode(0o500).open(&draft);
        let placed = written
            .and_then(|mut file| file.write_all(executable))
            .and_then(|()| fs::rename(&draft, &path));
        placed.inspect_err(|_| drop(fs::remove_file(&draft)))?;
    }
    let mut command = Command::new(path);
    command
        .env_clear()
        .stdin(OwnedFd::from(socket))
        .stdout(journal.try_clone()?)
        .stderr(Stdio::null());
    command.process_group(0).spawn().map(Process)
}

impl Process {
    pub(super) fn wait(mut self) {
        let _ = self.0.wait();
    }
}
