//! Running other programs, with errors that name them.

use std::io;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Result, anyhow, ensure};

pub(crate) trait Run {
    /// Starts it.
    fn start(&mut self) -> Result<Child>;
    /// Runs it, and fails unless it succeeds.
    fn run(&mut self) -> Result<()>;
    /// The same, returning its standard output.
    fn read(&mut self) -> Result<Vec<u8>>;
}

impl Run for Command {
    fn start(&mut self) -> Result<Child> {
        self.spawn().map_err(|error| {
            let program = self.get_program().display();
            match error.kind() {
                io::ErrorKind::NotFound => {
                    anyhow!("`{program}` is not installed; docs/development.md lists the packages")
                }
                _ => anyhow!("cannot run `{program}`: {error}"),
            }
        })
    }

    fn run(&mut self) -> Result<()> {
        let status = self.start()?.wait()?;
        succeeded(self, status)
    }

    fn read(&mut self) -> Result<Vec<u8>> {
        let output = self.stdout(Stdio::piped()).start()?.wait_with_output()?;
        succeeded(self, output.status).map(|()| output.stdout)
    }
}

fn succeeded(command: &Command, status: ExitStatus) -> Result<()> {
    let words = || {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
    };
    ensure!(status.success(), "`{}` failed ({status})", words());
    Ok(())
}

/// Fails with all of `problems`, if there are any.
pub(crate) fn conclude(what: &str, problems: &[String]) -> Result<()> {
    ensure!(problems.is_empty(), "{what} failed:\n  {}", problems.join("\n  "));
    Ok(())
}
