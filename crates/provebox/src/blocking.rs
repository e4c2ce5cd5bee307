//! The twin of the async API, for callers with no executor. It is safe to call inside one too.
//!
//! ```
//! use provebox::{Policy, Sandbox};
//!
//! # fn example() -> Result<(), Box<provebox::Outcome>> {
//! let sandbox = Sandbox::new(Policy::workspace("."));
//! let listing = sandbox.command("ls").blocking().output().into_result()?.stdout;
//! # Ok(())
//! # }
//! ```

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::Path;

use pollster::block_on;
use provebox_core::{Entry, Error, Explanation, Metadata, Outcome, Plan};

use crate::Handle;
use crate::child::Run;
use crate::command::Defaults;

/// A command to run on the calling thread's time, from [`crate::Command::blocking`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Command<'a>(pub(crate) &'a crate::Command);

/// A command that is under way. It can move to another thread; dropping it ends the whole tree.
#[derive(Debug)]
#[must_use = "dropping a child ends it"]
#[non_exhaustive]
pub struct Child {
    /// Its input, if that is piped.
    pub stdin: Option<File>,
    /// Its output, if that is piped.
    pub stdout: Option<File>,
    /// Its error output, if that is piped.
    pub stderr: Option<File>,
    run: Run,
}

/// A [`crate::Session`] for callers with no executor, from
/// [`Sandbox::session_blocking`](crate::Sandbox::session_blocking). Threads may share it.
#[derive(Debug)]
#[must_use = "dropping a session ends it"]
pub struct Session(pub(crate) crate::Session);

impl Command<'_> {
    /// See [`crate::Command::output`].
    pub fn output(self) -> Outcome {
        self.start(Defaults::Capture).wait()
    }

    /// See [`crate::Command::status`].
    pub fn status(self) -> Outcome {
        self.spawn().wait()
    }

    /// See [`crate::Command::spawn`].
    pub fn spawn(self) -> Child {
        self.start(Defaults::Inherit)
    }

    /// See [`crate::Command::explain`].
    pub fn explain(self) -> Result<Explanation, Error> {
        block_on(self.0.explain())
    }

    fn start(self, defaults: Defaults) -> Child {
        let (run, [stdin, stdout, stderr]) = self.0.start(defaults);
        Child { stdin, stdout, stderr, run }
    }
}

impl Child {
    /// A handle that signals or cancels it.
    pub fn handle(&self) -> Handle {
        self.run.handle()
    }

    /// Its outcome, if the whole tree is gone. It never blocks, and closes no pipe.
    pub fn try_wait(&mut self) -> Option<&Outcome> {
        self.run.try_wait()
    }

    /// Waits until the whole tree is gone. Pipes that were not taken are closed first.
    pub fn wait(self) -> Outcome {
        let Child { stdin, stdout, stderr, run } = self;
        drop((stdin, stdout, stderr));
        block_on(run.wait())
    }
}

impl Session {
    /// See [`crate::Session::command`]. Run it through [`blocking`](crate::Command::blocking).
    pub fn command(&self, program: impl AsRef<OsStr>) -> crate::Command {
        self.0.command(program)
    }

    /// See [`crate::Session::plan`].
    pub fn plan(&self) -> &Plan {
        self.0.plan()
    }

    /// See [`crate::Session::backend`].
    pub fn backend(&self) -> &str {
        self.0.backend()
    }

    /// See [`crate::Session::read`].
    pub fn read(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        block_on(self.0.read(path))
    }

    /// See [`crate::Session::read_at_most`].
    pub fn read_at_most(&self, path: impl AsRef<Path>, most: u64) -> io::Result<Vec<u8>> {
        block_on(self.0.read_at_most(path, most))
    }

    /// See [`crate::Session::write`].
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> io::Result<()> {
        block_on(self.0.write(path, content))
    }

    /// See [`crate::Session::list`].
    pub fn list(&self, path: impl AsRef<Path>) -> io::Result<Vec<Entry>> {
        block_on(self.0.list(path))
    }

    /// See [`crate::Session::stat`].
    pub fn stat(&self, path: impl AsRef<Path>) -> io::Result<Metadata> {
        block_on(self.0.stat(path))
    }

    /// See [`crate::Session::create_dir`].
    pub fn create_dir(&self, path: impl AsRef<Path>) -> io::Result<()> {
        block_on(self.0.create_dir(path))
    }

    /// See [`crate::Session::rename`].
    pub fn rename(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
        block_on(self.0.rename(from, to))
    }

    /// See [`crate::Session::remove`].
    pub fn remove(&self, path: impl AsRef<Path>) -> io::Result<()> {
        block_on(self.0.remove(path))
    }

    /// See [`crate::Session::stop`].
    pub fn stop(&self) -> Result<(), Error> {
        block_on(self.0.stop())
    }

    /// See [`crate::Session::ended`].
    pub fn ended(&self) -> Result<(), Error> {
        block_on(self.0.ended())
    }
}
