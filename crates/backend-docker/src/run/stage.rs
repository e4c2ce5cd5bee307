//! The directory on the host that holds all that one container mounts and the host lacks.

use std::path::Path;
use std::{fs, io};

use provebox_core::text::word;
use provebox_core::{Access, Plan, Scratch, SpawnError};
use provebox_linux::Node;

use crate::render::{Layout, PROGRAMS};

/// Makes the stage, and returns it with the caller's umask.
pub(super) fn build(plan: &Plan, layout: &Layout) -> Result<(Scratch, u32), SpawnError> {
    let failed =
        |error| SpawnError::Failed(format!("cannot prepare the container's files: {error}"));
    let filled = |stage: Scratch| fill(stage.path(), layout).map(|umask| (stage, umask));
    // The state directory may be read-only, or full.
    let in_state = plan.state_dir().and_then(|dir| Scratch::new_in(dir).and_then(filled).ok());
    let (stage, umask) =
        in_state.map_or_else(|| Scratch::new().and_then(filled), Ok).map_err(failed)?;
    if plan.rule_for(stage.path()).access == Access::Write {
        return Err(SpawnError::Unsupported(format!(
            "the command could change provebox's own programs in {}; point PROVEBOX_STATE_DIR at a directory that you can write",
            word(stage.path())
        )));
    }
    Ok((stage, umask))
}

fn fill(stage: &Path, layout: &Layout) -> io::Result<u32> {
    // Asking for the umask would change it for a moment, for every thread.
    let sample = stage.join("umask");
    fs::create_dir(&sample)?;
    let umask = !mode(&sample)? & 0o777;

    for (name, node) in &layout.stage {
        let path = stage.join(name);
        match node {
            Node::Directory(_) => fs::create_dir(&path).and_then(|()| set_mode(&path, 0o700))?,
            Node::File => fs::write(&path, []).and_then(|()| set_mode(&path, 0))?,
            #[cfg(unix)]
            Node::Link(text) => std::os::unix::fs::symlink(text, &path)?,
            // Making one takes a privilege, and the path that it leads to works without it.
            #[cfg(not(unix))]
            Node::Link(_) => {}
        }
    }
    for (name, bytes) in [("relay", provebox_linux::RELAY), ("init", provebox_linux::INIT)] {
        let path = stage.join(PROGRAMS).join(name);
        fs::write(&path, bytes).and_then(|()| set_mode(&path, 0o555))?;
    }
    for (name, node) in layout.stage.iter().rev() {
        if let Node::Directory(mode) = node {
            set_mode(&stage.join(name), *mode)?;
        }
    }
    Ok(umask)
}

#[cfg(unix)]
fn mode(path: &Path) -> io::Result<u32> {
    Ok(std::os::unix::fs::MetadataExt::mode(&path.metadata()?))
}

#[cfg(unix)]
fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))
}

#[cfg(not(unix))]
fn mode(_: &Path) -> io::Result<u32> {
    Ok(0o755)
}

#[cfg(not(unix))]
fn set_mode(_: &Path, _: u32) -> io::Result<()> {
    Ok(())
}
