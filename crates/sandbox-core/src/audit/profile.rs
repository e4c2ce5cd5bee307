//! Checking, once a run has ended, the profile's guards that nothing enforced during it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::plan::real_path;
use crate::text::show;
use crate::{Denial, DenialKind, DenialSource, Link, Origin, Plan, Rule};

/// Puts back each link that a command has replaced.
pub(super) fn restore_links(plan: &Plan, were_held: bool) -> Vec<Denial> {
    let links = plan.sandbox.guards.held_links.iter().filter(|_| !were_held);
    let replaced = links.filter(|link| !link.path.read_link().is_ok_and(|it| it == link.target));
    let done = "the link was put back, and what replaced it is beside it";
    replaced.map(|link| denial(&link.path, undone(done, restore(link)))).collect()
}

/// The guarded paths that a command has made. An editor's settings are set aside, unless the backend
/// `held` their names, so that only the host can have made them.
pub(super) fn new_paths(plan: &Plan, held: bool) -> Vec<Denial> {
    let is_there = |path: &Path| {
        let found = path.symlink_metadata().map_err(|error| error.kind());
        !matches!(found, Err(io::ErrorKind::NotFound | io::ErrorKind::NotADirectory))
    };
    let new = plan.watched().filter(|rule| rule.origin != Origin::Git && is_there(&rule.path));
    let hint = |rule: &Rule| match rule.origin {
        Origin::Editor if held => None,
        Origin::Editor => Some(match set_aside(&rule.path) {
            Ok(to) => {
                format!("it can run code outside the sandbox, so it was moved to {}", show(to))
            }
            Err(error) => format!(
                "it can run code outside the sandbox, and could not be moved ({error}); remove it"
            ),
        }),
        _ => Some("it did not exist before the run; inspect it before you trust it".to_owned()),
    };
    new.filter_map(|rule| Some(denial(&rule.path, hint(rule)?))).collect()
}

fn denial(path: &Path, hint: String) -> Denial {
    Denial::new(DenialKind::Write, path, DenialSource::Audit, hint)
}

/// Renames `path` if it exists, and returns the new name.
fn set_aside(path: &Path) -> io::Result<PathBuf> {
    unlock_parent(path)?;
    let mut to = path.as_os_str().to_owned();
    to.push(format!(".set-aside-{:08x}", fastrand::u32(..)));
    if path.symlink_metadata().is_ok() {
        fs::rename(path, &to)?;
    }
    Ok(to.into())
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
    Err(io::Error::other(format!("it led to {}", show(target))))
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
