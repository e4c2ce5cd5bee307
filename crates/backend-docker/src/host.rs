//! What rendering needs to know of this machine.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use provebox_core::{Access, FileKind, Origin, Plan};

use crate::engine::Engine;
use crate::image::Image;
use crate::render::{Facts, User};

/// The directories of programs and their settings, besides those whose names start with `lib`.
const SYSTEM: &[&str] = &["bin", "etc", "opt", "sbin", "usr"];
/// Settings that are often links, into `/run` for one.
const LINKED: &[&str] = &["hosts", "localtime", "nsswitch.conf", "resolv.conf"];
/// Podman covers these with its own, which know no user of the host's, unless each is a mount.
const ACCOUNTS: &[&str] = &["/etc/group", "/etc/passwd"];
/// The container has its own, whatever they are on the host.
const NEVER_LINKS: &[&str] = &["dev", "etc", "proc", "sys", "tmp"];

pub(crate) fn facts(plan: &Plan, engine: &Engine, image: &Image) -> Facts {
    let home = plan.environment(Path::new("/tmp")).remove(std::ffi::OsStr::new("HOME"));
    let home = home.filter(|_| image.is_empty).and_then(|home| fs::canonicalize(home).ok());
    let system = match image.is_empty {
        true => system_directories(plan, Path::new("/etc"), home.as_deref()),
        false => BTreeSet::new(),
    };
    // Looking at a mount can block, so only those that may be shown are looked at.
    let may_show = |path: &PathBuf| {
        let rule = plan.rule_for(path);
        let mut shown = system.iter().map(PathBuf::as_path).chain([plan.cwd()]);
        rule.access == Access::Read
            && match rule.origin {
                Origin::Default => shown.any(|dir| dir.parent().is_some() && path.starts_with(dir)),
                ref origin => *origin != Origin::System,
            }
    };
    let accounts = ACCOUNTS.iter().filter(|_| engine.is_podman).map(PathBuf::from);
    let mounts = mount_points().into_iter().chain(accounts).filter(may_show).filter_map(|path| {
        let is_dir = path.symlink_metadata().ok().filter(|file| !file.is_symlink())?.is_dir();
        Some((path, if is_dir { FileKind::Directory } else { FileKind::File }))
    });
    Facts {
        landlock_abi: landlock_abi(engine),
        user: if engine.is_rootless { User::default() } else { user() },
        hostname: hostname(),
        image: image.clone(),
        mounts: mounts.collect(),
        system,
        home,
        is_podman: engine.is_podman,
        is_rootless: engine.is_rootless,
        drive_letters: cfg!(windows),
        shares_terminals: engine.is_native,
        memory: plan.limits().memory.filter(|_| engine.limits_memory),
        processes: plan.limits().processes.filter(|_| engine.limits_processes),
    }
}

/// The Landlock ABI of the engine's kernel. One that we cannot ask counts as having none.
pub(crate) fn landlock_abi(engine: &Engine) -> u32 {
    #[cfg(target_os = "linux")]
    let ours = provebox_linux::host::landlock_abi();
    #[cfg(not(target_os = "linux"))]
    let ours = 0;
    if engine.is_native { ours } else { 0 }
}

/// The caller. Windows has no such ids, and gets some that are not root's.
pub(crate) fn user() -> User {
    #[cfg(unix)]
    {
        use rustix::process::{getegid, geteuid, getgroups};
        let groups = getgroups().unwrap_or_default().into_iter().map(|id| id.as_raw()).collect();
        User { uid: geteuid().as_raw(), gid: getegid().as_raw(), groups }
    }
    #[cfg(not(unix))]
    User { uid: 1000, gid: 1000, groups: Vec::new() }
}

/// The release of the Linux kernel that we run on.
pub(crate) fn kernel() -> Option<String> {
    #[cfg(target_os = "linux")]
    return rustix::system::uname().release().to_str().ok().map(str::to_owned);
    #[cfg(not(target_os = "linux"))]
    None
}

fn hostname() -> Option<String> {
    #[cfg(unix)]
    return rustix::system::uname().nodename().to_str().ok().map(str::to_owned);
    #[cfg(not(unix))]
    None
}

/// The links in `/`, such as `bin`, each with its text.
pub(crate) fn top_links() -> BTreeMap<PathBuf, PathBuf> {
    let entries = top().filter(|entry| !NEVER_LINKS.iter().any(|name| entry.file_name() == *name));
    entries
        .filter_map(|entry| Some((entry.file_name().into(), entry.path().read_link().ok()?)))
        .collect()
}

/// The real paths of the system's directories, of those that its settings in `etc` are links into,
/// and of the user's toolchains. None is inside another.
fn system_directories(plan: &Plan, etc: &Path, home: Option<&Path>) -> BTreeSet<PathBuf> {
    let is_system = |name: &str| SYSTEM.contains(&name) || name.starts_with("lib");
    let named = top().filter(|entry| entry.file_name().to_str().is_some_and(is_system));
    let real = named.filter_map(|entry| entry.path().canonicalize().ok());
    let targets = LINKED.iter().filter_map(|name| etc.join(name).canonicalize().ok());
    let toolchains = plan.toolchains().into_iter().chain(linked_tools(plan));
    let toolchains = toolchains.filter_map(|dir| dir.canonicalize().ok());
    let is_narrow = |dir: &PathBuf| {
        dir.components().count() > 2
            && !home.is_some_and(|home| home.starts_with(dir))
            && plan.rule_for(dir).origin == Origin::Default
    };
    let more = targets.filter_map(|file| Some(file.parent()?.into())).chain(toolchains);
    let all: BTreeSet<PathBuf> = real
        .chain(more.filter(is_narrow))
        .filter(|dir| dir.is_dir() && dir.parent().is_some())
        .collect();
    let is_outer = |dir: &&PathBuf| !dir.ancestors().skip(1).any(|above| all.contains(above));
    all.iter().filter(is_outer).cloned().collect()
}

/// The packages that links on `PATH` lead into, as those of pipx and uv do, and then those that the
/// packages' own links lead into, such as a virtual environment's interpreter.
fn linked_tools(plan: &Plan) -> BTreeSet<PathBuf> {
    const MOST_DIRECTORIES: usize = 256;
    const MOST_LINKS: usize = 8;
    let path = plan.environment(Path::new("/tmp")).remove(std::ffi::OsStr::new("PATH"));
    let mut dirs = Vec::from_iter(path.iter().flat_map(std::env::split_paths));
    let (mut packages, is_system) = (BTreeSet::new(), |dir: &Path| dir.starts_with("/usr"));
    for index in 0..MOST_DIRECTORIES {
        let Some(dir) = dirs.get(index) else { break };
        // What a command can write must not decide what the next one sees.
        if !dir.is_absolute() || plan.access(dir) != Access::Read {
            continue;
        }
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_symlink())) {
            let next = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
            for target in std::iter::successors(Some(link.path()), next).skip(1).take(MOST_LINKS) {
                let Some(Ok(dir)) = target.parent().map(fs::canonicalize) else { break };
                // The package may be too wide to show, as the home directory is.
                packages.extend(dir.parent().filter(|_| dir.ends_with("bin")).map(PathBuf::from));
                if packages.insert(dir.clone()) && dir.ends_with("bin") && !is_system(&dir) {
                    dirs.push(dir);
                }
            }
        }
    }
    packages.retain(|dir| !dir.ends_with(".local"));
    packages
}

fn top() -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(Path::new("/")).into_iter().flatten().flatten()
}

#[cfg(target_os = "linux")]
fn mount_points() -> Vec<PathBuf> {
    parse_mount_points(&fs::read("/proc/self/mountinfo").unwrap_or_default())
}

/// An engine in a virtual machine gets each shared tree as one file system.
#[cfg(not(target_os = "linux"))]
fn mount_points() -> Vec<PathBuf> {
    Vec::new()
}

/// The fifth field of each line, in which a backslash starts three octal digits.
#[cfg(target_os = "linux")]
fn parse_mount_points(table: &[u8]) -> Vec<PathBuf> {
    use std::os::unix::ffi::OsStringExt;

    let unescape = |field: &[u8]| {
        let mut parts = field.split(|&byte| byte == b'\\');
        let mut bytes = parts.next()?.to_vec();
        for part in parts {
            let (digits, rest) = part.split_at_checked(3)?;
            bytes.push(u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()?);
            bytes.extend(rest);
        }
        Some(std::ffi::OsString::from_vec(bytes).into())
    };
    let lines = table.split(|&byte| byte == b'\n');
    lines.filter_map(|line| unescape(line.split(|&byte| byte == b' ').nth(4)?)).collect()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn the_directory_behind_a_linked_resolver_file_is_shown() {
        let dir = tempfile::tempdir_in("/var/tmp").unwrap();
        let [etc, run] = ["etc", "run"].map(|name| dir.path().canonicalize().unwrap().join(name));
        [&etc, &run].into_iter().for_each(|dir| fs::create_dir(dir).unwrap());
        let shown = |home| system_directories(&provebox_core::Sample::linux().plan(), &etc, home);
        fs::write(run.join("stub.conf"), "").unwrap();
        assert!(!shown(None).contains(&run));
        std::os::unix::fs::symlink("../run/stub.conf", etc.join("resolv.conf")).unwrap();
        assert!(shown(None).contains(&run) && !shown(Some(&run)).contains(&run));
    }

    #[test]
    fn mount_points_are_unescaped() {
        let table = b"1 0 8:1 / / rw - ext4 a rw\n2 1 0:2 / /a\\040b\\134c rw - tmpfs b rw\n";
        assert_eq!(parse_mount_points(table), ["/", r"/a b\c"].map(Path::new));
    }
}
