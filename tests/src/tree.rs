//! Telling whether any process of a run is left, with no need to know their ids.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::Command;

use crate::{Lab, eventually};

/// A FIFO that every process of [`Tree::SCRIPT`] holds open.
#[derive(Debug)]
pub struct Tree {
    fifo: File,
    ready: PathBuf,
}

impl Tree {
    /// Starts a daemon that ignores SIGTERM, has no parent and, where `setsid` exists, has left
    /// the session. Add what the command does next.
    pub const SCRIPT: &str = r#"
        exec 9>tree.fifo
        ($(command -v setsid) sh -c 'trap "" TERM; : >tree.ready; exec sleep 90' >/dev/null 2>&1 &)
        until [ -e tree.ready ]; do sleep 0.01; done
    "#;

    /// Prepares the lab's workspace for the script.
    pub fn new(lab: &Lab) -> Self {
        let path = lab.ws.join("tree.fifo");
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        let fifo = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).unwrap();
        Tree { fifo, ready: lab.ws.join("tree.ready") }
    }

    /// [`Tree::SCRIPT`], and then `rest`.
    pub fn script(rest: &str) -> String {
        [Tree::SCRIPT, rest].concat()
    }

    /// Waits until the daemon runs.
    #[track_caller]
    pub fn await_start(&self) {
        eventually("the daemon has started", || self.ready.exists());
        assert!(!self.is_gone(), "the tree ended by itself");
    }

    /// Whether the daemon did start, and no process is left.
    pub fn is_gone(&self) -> bool {
        match (&self.fifo).read(&mut [0]) {
            Ok(count) => count == 0 && self.ready.exists(),
            Err(error) if error.kind() == ErrorKind::WouldBlock => false,
            Err(error) => panic!("cannot read the FIFO: {error}"),
        }
    }
}
