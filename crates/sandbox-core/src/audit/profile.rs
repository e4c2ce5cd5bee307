//! Checking, once a run has ended, the profile's guards that nothing enforced during it.

use std::path::Path;
use std::{fs, io};

use crate::plan::real_path;
use crate::{Denial, DenialKind, DenialSource, Link, Origin, Plan};

/// Puts back each link that a command has replaced.
pub(super) fn restore_links(plan: &Plan, were_held: bool) -> Vec<Denial> {
    let links = plan.sandbox.guards.held_links.iter().filter(|_| !were_held);
    let replaced = links.filter(|link| !link.path.read_link().is_ok_and(|it| it == link.target));
    let done = "the link was put back, and what replaced it is beside it";
    replaced.map(|link| denial(&link.path, undone(done, restore(link)))).collect()
}

/// The guarded paths that a command has made.
pub(super) fn new_paths(plan: &Plan) -> Vec<Denial> {
    let is_there = |path: &Path| {
        let found = path.symlink_metadata().map_err(|error| error.kind());
        !matches!(found, Err(io::ErrorKind::NotFound | io::ErrorKind::NotADirectory))
    };
    let new = plan.watched().filter(|rule| rule.origin != Origin::Git && is_there(&rule.path));
    let hint = "it did not exist before the run; inspect it before you trust it";
    new.map(|rule| denial(&rule.path, hint.into())).collect()
}

fn denial(path: &Path, hint: String) -> Denial {
    Denial::new(DenialKind::Write, path, DenialSource::Audit, hint)
}

fn set_aside(path: &Path) -> io::Result<()> {
    unlock_parent(path)?;
    match path.symlink_metadata() {
        Ok(_) => {
            fs::rename(path, path.with_extension(format!("replaced-{:08x}", fastrand::u32(..))))
        }
        Err(_) => Ok(()),
    }
}

fn undone(done: &str, result: io::Result<()>) -> String {
    match result {
        Ok(()) => done.to_owned(),
        Err(error) => format!("that could not be undone ({error}); mend it before you run git"),
    }
}

fn restore(Link { path, target }: &Link) -> io::Result<()> {
    set_aside(path)?;
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, path);
    #[cfg(not(unix))]
    Err(io::Error::other(format!("it led to {}", crate::text::show(target))))
}

/// Lets us change the directory of `path`, unless a link now leads that elsewhere.
fn unlock_parent(path: &Path) -> io::Result<()> {
    let dir = path.parent().unwrap_or(path);
    if !real_path(dir).links.is_empty() {
        return Err(io::Error::other("a link has replaced its directory"));
    }
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let mode = dir.metadata()?.permissions().mode();
        if mode & 0o700 != 0o700 {
            fs::set_permissions(dir, fs::Permissions::from_mode(mode | 0o700))?;
        }
    }
    Ok(())
}
