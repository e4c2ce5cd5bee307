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

use std::fs::File;

use provebox_core::{Error, Explanation, Outcome};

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
        pollster::block_on(self.0.explain())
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
        pollster::block_on(run.wait())
    }
}
