//! A pause in a confined run, during which the host replaces files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::actor::{Act, act};
use crate::fixture::make_file;

pub(crate) struct Interlude {
    /// The actor makes this file when it pauses, and so once the sandbox is set up.
    cue: PathBuf,
    replaced: Vec<PathBuf>,
    proceed: File,
    /// With a reader of our own, writing cannot raise SIGPIPE.
    _reader: File,
}

impl Interlude {
    /// Also gives the actor's stdin, and the acts that make it pause.
    pub(crate) fn new(cue: PathBuf) -> io::Result<(Self, File, [Act; 2])> {
        let (stdin, proceed) = provebox_core::pipe()?;
        let (_reader, pause) = (stdin.try_clone()?, [act("create", &cue), act("read-fd", "0")]);
        Ok((Interlude { cue, replaced: Vec::new(), proceed, _reader }, stdin, pause))
    }

    /// Has a new file renamed over `file`, as git and editors do.
    pub(crate) fn replace(&mut self, file: &Path) {
        self.replaced.push(file.to_owned());
    }

    /// Waits for the pause, however long that takes, and lets the actor go on after it.
    pub(crate) async fn play(&mut self) -> io::Result<()> {
        while !self.cue.exists() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let replaced = self.replaced.iter().try_for_each(|file| {
            let new = file.with_extension("new");
            make_file(&new).and_then(|()| fs::rename(new, file))
        });
        self.proceed.write_all(b"\n").and(replaced)
    }
}
