//! Starting the init through a program that makes the namespaces, such as bubblewrap.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use provebox_core::{Launch, Plan, Running, SpawnError};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{PidfdFlags, getpid, pidfd_open};

use super::{Init, control_socket, failed, process};
use crate::{Encoded, Recipe};

const RETRIES: usize = 5;

/// A program that passes on its descriptors and executes [`Wrapper::INIT`].
///
/// Its own output goes to a file of ours, and the command's streams travel past it, so its
/// failures cannot be taken for the command's. The recipe must start with `Isolate::TakeOver`.
pub struct Wrapper<'a> {
    /// The program.
    pub path: &'a Path,
    /// Its arguments, from its own name on.
    pub argv: &'a [&'a CStr],
    /// What it can read from descriptor 9.
    pub data: &'a [u8],
    /// Its descriptors from 10 on.
    pub files: Vec<OwnedFd>,
    /// Whether a failure is one that trying again may get past.
    pub is_passing: fn(&SpawnError) -> bool,
}

impl Wrapper<'_> {
    /// Where the wrapper finds the init.
    pub const INIT: &'static CStr = c"/proc/self/fd/8";

    /// Starts `command` under `recipe`. If the init never starts, `explain` gets what the wrapper
    /// printed, or why it could not be executed.
    pub async fn launch(
        self,
        plan: &Plan,
        recipe: &Recipe,
        command: Launch,
        explain: impl Fn(Result<String, io::Error>) -> SpawnError,
    ) -> Result<Box<dyn Running>, SpawnError> {
        let mut retries = 0..RETRIES;
        loop {
            match self.attempt(plan, recipe, &command, &explain).await {
                Err(error) if (self.is_passing)(&error) && retries.next().is_some() => {}
                result => return result,
            }
        }
    }

    async fn attempt(
        &self,
        plan: &Plan,
        recipe: &Recipe,
        Launch { program, args, stdio, denials, .. }: &Launch,
        explain: impl Fn(Result<String, io::Error>) -> SpawnError,
    ) -> Result<Box<dyn Running>, SpawnError> {
        let (control, theirs) = control_socket().map_err(failed)?;
        let log = memory_file(&[]).map_err(failed)?;
        let spawned = {
            let caller =
                pidfd_open(getpid(), PidfdFlags::empty()).map_err(|error| failed(error.into()))?;
            let init = process::executable().map_err(failed)?;
            let data = memory_file(self.data).map_err(failed)?;
            let mut fds =
                vec![log.as_fd(), log.as_fd(), log.as_fd(), theirs.as_fd(), caller.as_fd()];
            fds.extend(stdio.iter().map(AsFd::as_fd).chain([init.as_fd(), data.as_fd()]));
            fds.extend(self.files.iter().map(AsFd::as_fd));
            let path = CString::new(self.path.as_os_str().as_bytes()).map_err(io::Error::from);
            path.and_then(|path| process::spawn_other(&path, self.argv, &fds))
        };
        drop(theirs);
        let process = match spawned {
            Ok(process) => process,
            Err(error) => return Err(explain(Err(error))),
        };
        let printed = |_| {
            let mut text = [0; 2048];
            let count = log.read_at(&mut text, 0).unwrap_or(0);
            explain(Ok(String::from_utf8_lossy(&text[..count]).trim().to_owned()))
        };
        let (init, encoded) = (Init::new(control, process), Encoded::new(recipe, program, args));
        init.start(plan, recipe, encoded, denials.clone(), printed).await
    }
}

/// A file that holds `bytes`, positioned at its start.
fn memory_file(bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create(c"provebox", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    io::Seek::rewind(&mut file)?;
    Ok(file)
}
