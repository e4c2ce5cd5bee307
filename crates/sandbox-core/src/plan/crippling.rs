//! Links that would turn a guard against all later runs.
//!
//! A guard that is found by a pattern or a usual name covers what a link there leads to. A command can
//! leave such a link, and no later one could remove it.

use std::path::Path;

use super::Link;
use super::realpath::Real;
use crate::host;

/// Where the system keeps what every command needs.
const SYSTEM: &str = "/bin /dev /etc/alternatives /etc/ld.so.cache /lib /lib64 /proc /sbin /usr/bin \
    /usr/lib /usr/lib64 /usr/libexec /usr/local/bin /usr/local/lib /usr/sbin";
/// What git must write in its directory.
const IN_GIT: [&str; 6] = ["HEAD", "index", "logs", "objects", "packed-refs", "refs"];

/// The link in `workspace` on the way to `real`, if a guard on `real` would stop all work.
pub(super) fn link<'a>(real: &'a Real, workspace: &Path) -> Option<&'a Link> {
    let (link, path) = (real.links.iter().find(|it| it.path.starts_with(workspace))?, &real.path);
    let overlaps = |dir: &str| path.starts_with(dir) || Path::new(dir).starts_with(path);
    let is_systems = SYSTEM.split_whitespace().any(overlaps)
        && !path.starts_with("/dev/shm")
        && !path.starts_with(workspace)
        && !may_be_secret(path);
    let is_written =
        |part: &Path| IN_GIT.iter().any(|it| part.ends_with(Path::new(".git").join(it)));
    let is_gits =
        path.ends_with(".git") && !link.path.ends_with(".git") || path.ancestors().any(is_written);
    let is_cache =
        path.iter().any(|name| name == super::agent::CACHES) && !path.starts_with(workspace);
    (is_systems || is_gits || is_cache || workspace.starts_with(path)).then_some(link)
}

/// Whether `path`, among the system's files, is private, or is a file but no program or library.
fn may_be_secret(path: &Path) -> bool {
    let is_library = path.file_name().is_some_and(|it| it.to_string_lossy().contains(".so"));
    !path.starts_with("/proc")
        && path.metadata().is_ok_and(|it| {
            let mode = host::ownership(&it).1;
            mode & 0o004 == 0 || it.is_file() && mode & 0o111 == 0 && !is_library
        })
}
