//! A pause in a run of the actor, during which the host does something.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use crate::actor::{Act, act};

type Task = Box<dyn FnOnce() -> io::Result<()> + Send>;

pub(crate) struct Interlude {
    /// The actor makes this file when it pauses, and so once the sandbox is set up.
    cue: PathBuf,
    tasks: Vec<Task>,
    proceed: File,
    /// With a reader of our own, writing cannot raise SIGPIPE.
    _reader: File,
}

impl Interlude {
    /// Also gives the actor's stdin, and the acts that make it pause.
    pub(crate) fn new(cue: PathBuf) -> io::Result<(Self, File, [Act; 2])> {
        let (stdin, proceed) = provebox_core::pipe()?;
        let (_reader, pause) = (stdin.try_clone()?, [act("create", &cue), act("read-fd", "0")]);
        Ok((Interlude { cue, tasks: Vec::new(), proceed, _reader }, stdin, pause))
    }

    /// Has the host do `task` in the pause, after those that were added before.
    pub(crate) fn add(&mut self, task: impl FnOnce() -> io::Result<()> + Send + 'static) {
        self.tasks.push(Box::new(task));
    }

    /// Whether the actor has reached the pause.
    pub(crate) fn is_due(&self) -> bool {
        self.cue.exists()
    }

    /// Does the tasks, which may block, and lets the actor go on.
    pub(crate) fn play(mut self) -> io::Result<()> {
        let done = self.tasks.into_iter().try_for_each(|task| task());
        self.proceed.write_all(b"\n").and(done)
    }
}
