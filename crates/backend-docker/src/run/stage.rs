//! The directory on the host that holds all that one container mounts and the host lacks.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use provebox_core::files::LARGEST_COPY;
use provebox_core::text::word;
use provebox_core::{Access, Plan, Scratch, SpawnError};
use provebox_linux::Node;

use crate::render::{Layout, PROGRAMS};

/// Makes the stage. Returns it with the caller's umask, and whether it has a copy of `stdin`.
pub(super) async fn build(
    plan: &Plan,
    layout: &Layout,
    stdin: &File,
) -> Result<(Scratch, u32, bool), SpawnError> {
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
    let has_input = copy_input(stdin, stage.path().join(PROGRAMS).join("input")).await;
    lock(stage.path(), layout).map_err(failed)?;
    Ok((stage, umask, has_input))
}

/// Copies a regular file that is at its start. Any other input is relayed, as is one that does not fit.
async fn copy_input(stdin: &File, to: PathBuf) -> bool {
    let is_small = |it: fs::Metadata| it.is_file() && (1..=LARGEST_COPY).contains(&it.len());
    let file = stdin.metadata().is_ok_and(is_small).then(|| stdin.try_clone());
    let Some(Ok(mut file)) = file else { return false };
    let copy = move || {
        file.stream_position().is_ok_and(|position| position == 0) && {
            let mut content = (&file).take(LARGEST_COPY);
            let copied = File::create(&to).and_then(|mut copy| io::copy(&mut content, &mut copy));
            file.rewind().and(copied).and_then(|_| set_mode(&to, 0o444)).is_ok()
        }
    };
    tokio::task::spawn_blocking(copy).await.unwrap_or(false)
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
            Node::File => fs::write(&path, []).and_then(|()| set_mode(&path, 0o444))?,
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
    Ok(umask)
}

/// Gives the directories their modes, once they are full.
fn lock(stage: &Path, layout: &Layout) -> io::Result<()> {
    for (name, node) in layout.stage.iter().rev() {
        if let Node::Directory(mode) = node {
            set_mode(&stage.join(name), *mode)?;
        }
    }
    Ok(())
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
