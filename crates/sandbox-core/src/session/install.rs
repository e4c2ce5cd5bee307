//! The server's executable. Every backend must be able to run it, so it is a file under a read grant.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::host::{REMEDY, own_directory};
use crate::text::show;
use crate::{Error, Plan, SpawnError};

/// The name of the directory that holds it. No command can write there, so none can choose the
/// server of a later session.
pub(crate) const SERVERS: &str = "helpers";

/// The path of a true copy of `executable`. One is kept for each build, since macOS vets each new file.
pub(super) fn server(plan: &Plan, executable: &[u8]) -> Result<PathBuf, Error> {
    if executable.is_empty() {
        return Err(Error::refused("this build of provebox has no sessions for this platform"));
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(executable);
    let path =
        own_directory(plan.state_dir(), SERVERS)?.join(format!("session-{:016x}", hasher.finish()));
    if !fs::read(&path).is_ok_and(|bytes| bytes == executable) {
        let draft = path.with_extension(format!("{:x}", fastrand::u64(..)));
        let placed = write(&draft, executable).and_then(|()| fs::rename(&draft, &path));
        placed.map_err(|error| {
            let _ = fs::remove_file(&draft);
            Error::broken(format!("cannot write {}: {error}; {REMEDY}", show(&path)))
        })?;
    }
    Ok(path)
}

fn write(path: &Path, executable: &[u8]) -> io::Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o500);
    options.write(true).create_new(true).open(path)?.write_all(executable)
}

/// A process that another thread forked while the file was being written has it open for writing,
/// and until that process executes, nobody can execute the file.
#[derive(Default)]
pub(super) struct Patience(u32);

impl Patience {
    /// Returns when it is worth trying again to start `server`.
    pub(super) async fn bear(&mut self, error: SpawnError, server: &Path) -> Result<(), Error> {
        self.0 += 1;
        Err(match error {
            SpawnError::NotExecutable(_) if self.0 < 6 => {
                tokio::time::sleep(Duration::from_millis(2 << self.0)).await;
                return Ok(());
            }
            SpawnError::NotFound | SpawnError::NotExecutable(_) => {
                Error::broken(format!("cannot run {}: {error}; {REMEDY}", show(server)))
            }
            SpawnError::Unsupported(_) | SpawnError::Unavailable(_) => {
                Error::refused(format!("nothing ran: {error}"))
            }
            SpawnError::Failed(why) => Error::broken(format!("cannot set up the sandbox: {why}")),
        })
    }
}
