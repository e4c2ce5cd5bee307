//! The files that a run needs on the host: its temp directory, and the supervisor's executable.

use std::fs::{self, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use provebox_core::{Plan, Scratch, SpawnError, Unavailable};

const SUPERVISOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/supervisor"));
const MODE: u32 = 0o500;

pub(crate) fn check_supervisor() -> Result<(), Unavailable> {
    match SUPERVISOR {
        [] => Err(Unavailable::new(
            "this build has no supervisor",
            "build for x86-64 or AArch64, without PROVEBOX_CROSS_CHECK",
        )),
        _ => Ok(()),
    }
}

/// Dropping it removes what is the run's alone.
pub(crate) struct Site {
    scratch: Scratch,
    supervisor: PathBuf,
    /// Holds the supervisor when the state directory cannot.
    _shelter: Option<Scratch>,
}

impl Site {
    pub(crate) fn prepare(plan: &Plan) -> Result<Self, SpawnError> {
        check_supervisor()?;
        let prepare = || -> io::Result<Site> {
            let scratch = Scratch::new()?;
            // `XDG_CACHE_HOME` names it, and scripts expect it to exist.
            let _ = std::fs::create_dir(plan.scratch().unwrap_or(scratch.path()).join(".cache"));
            // macOS cannot execute from memory, and vets each new executable, so one copy is kept.
            if let Some(Ok(supervisor)) = plan.state_dir().map(install) {
                return Ok(Site { scratch, supervisor, _shelter: None });
            }
            let shelter = Scratch::new()?;
            Ok(Site { scratch, supervisor: install(shelter.path())?, _shelter: Some(shelter) })
        };
        prepare().map_err(|error| SpawnError::Failed(format!("cannot prepare the run: {error}")))
    }

    pub(crate) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub(crate) fn supervisor(&self) -> &Path {
        &self.supervisor
    }

    /// A name that no other run has, since none has this temp directory.
    pub(crate) fn mark(&self) -> String {
        format!("provebox.{}", self.scratch().file_name().unwrap_or_default().display())
    }
}

/// The real path of a true copy in `dir`. It runs outside the sandbox, so it is compared each time.
fn install(dir: &Path) -> io::Result<PathBuf> {
    let dir = fs::canonicalize(dir)?;
    let is_ours = |file: &fs::Metadata| {
        file.uid() == rustix::process::geteuid().as_raw() && file.mode() & 0o022 == 0
    };
    if !is_ours(&fs::metadata(&dir)?) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(SUPERVISOR);
    let path = dir.join(format!("supervisor-{:016x}", hasher.finish()));
    let looks_right = |file: fs::Metadata| {
        let is_plain = file.is_file() && file.nlink() == 1 && file.mode() & 0o7777 == MODE;
        is_plain && is_ours(&file) && file.len() == SUPERVISOR.len() as u64
    };
    if fs::symlink_metadata(&path).is_ok_and(looks_right)
        && fs::read(&path).is_ok_and(|bytes| bytes == SUPERVISOR)
    {
        return Ok(path);
    }
    // A new file, never the old one rewritten: macOS remembers a signature by its inode.
    let mut file = tempfile::NamedTempFile::new_in(&dir)?;
    file.write_all(SUPERVISOR)?;
    file.as_file().set_permissions(Permissions::from_mode(MODE))?;
    file.into_temp_path().persist(&path)?;
    Ok(path)
}
