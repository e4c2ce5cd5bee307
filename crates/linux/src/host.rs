//! What the running kernel offers.

use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use caps::{CapSet, Capability};
use landlock::{LandlockStatus, RestrictSelf};
use provebox_core::{PerProcess, Unavailable};
use rustix::process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd};

use crate::broker::Support;

/// The kernel's Landlock ABI, or 0 if it has none.
///
/// So that tests can stand in for older kernels, a debug build caps it at `PROVEBOX_TEST_ABI`.
pub fn landlock_abi() -> u32 {
    let cap = cfg!(debug_assertions).then(|| std::env::var("PROVEBOX_TEST_ABI").ok()?.parse().ok());
    // With nothing to restrict, this only asks the kernel for its version.
    let status = RestrictSelf::default().no_new_privs(false).apply().map(|it| it.landlock);
    let Ok(LandlockStatus::Available { effective_abi, .. }) = status else { return 0 };
    (effective_abi as u32).min(cap.flatten().unwrap_or(u32::MAX))
}

/// Whether the caller is spared the settings that keep users from making namespaces. The kernel
/// asks for this capability, which root lacks in most containers.
fn is_administrator() -> bool {
    caps::has_cap(None, CapSet::Effective, Capability::CAP_SYS_ADMIN).unwrap_or(false)
}

/// The first two numbers of the kernel's version.
pub(crate) fn kernel() -> [u32; 2] {
    let system = rustix::system::uname();
    let mut numbers = system.release().to_bytes().split(|byte| !byte.is_ascii_digit());
    let mut next = || str::from_utf8(numbers.next()?).ok()?.parse().ok();
    [next().unwrap_or(0), next().unwrap_or(0)]
}

/// The caller's effective user and group ids.
pub fn ids() -> (u32, u32) {
    (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw())
}

/// The numeric kernel setting at `path` beneath `/proc/sys`, if this kernel has it.
pub fn setting(path: &str) -> Option<u64> {
    let mut text = [0; 24];
    let count = std::fs::File::open(format!("/proc/sys/{path}")).ok()?.read(&mut text).ok()?;
    std::str::from_utf8(&text[..count]).ok()?.trim().parse().ok()
}

/// Whether a process can list its children by the ids that it knows them under.
pub fn can_list_children() -> bool {
    let own = std::process::id().to_string();
    std::fs::read_link("/proc/self").is_ok_and(|pid| pid.as_os_str() == own.as_str())
        && Path::new("/proc/thread-self/children").exists()
}

/// Opens `path` without following any link, and gives the identity that a mount of it must have.
pub fn pin(path: &Path) -> io::Result<(OwnedFd, (u64, u64))> {
    use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, fstat, major, minor, openat2};

    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let file = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    let status = fstat(&file)?;
    let device = u64::from(major(status.st_dev)) << 32 | u64::from(minor(status.st_dev));
    Ok((file, (device, status.st_ino)))
}

/// Fails if the init cannot run on this machine.
pub fn check_init() -> Result<(), Unavailable> {
    match crate::INIT {
        [] => Err(Unavailable::new(
            format!("provebox's init is not written for {}", std::env::consts::ARCH),
            "use an x86-64 or AArch64 machine",
        )),
        _ if setting("vm/memfd_noexec") == Some(2) => Err(Unavailable::new(
            "this host forbids running a program from memory, as provebox's init must",
            "as root, run `sysctl vm.memfd_noexec=1`",
        )),
        _ => Ok(()),
    }
}

/// The settings that decide whether an ordinary user may make a user namespace.
pub fn namespace_settings() -> [Option<u64>; 3] {
    [
        "user/max_user_namespaces",
        "kernel/unprivileged_userns_clone",
        "kernel/apparmor_restrict_unprivileged_userns",
    ]
    .map(setting)
}

/// Why user namespaces are blocked here, given the `failure` that showed it, and the remedy.
pub fn user_namespaces_blocked(failure: &str) -> Unavailable {
    let root = is_administrator();
    let (cause, remedy) = if setting("user/max_user_namespaces") == Some(0) {
        ("user namespaces are switched off", "as root, run `sysctl user.max_user_namespaces=15000`")
    } else if !root && setting("kernel/unprivileged_userns_clone") == Some(0) {
        (
            "user namespaces are for root only",
            "as root, run `sysctl kernel.unprivileged_userns_clone=1`",
        )
    } else if !root && setting("kernel/apparmor_restrict_unprivileged_userns") == Some(1) {
        (
            // `provebox doctor` knows this cause by its first word.
            "AppArmor restricts user namespaces",
            "give this program an AppArmor profile with the rule `userns,`, such as the one that \
             `provebox doctor` prints, or use another backend",
        )
    } else {
        (
            "a container or another sandbox blocks namespaces",
            "use the landlock backend, or let the container make user namespaces and mount /proc",
        )
    };
    Unavailable::new(format!("{cause} ({failure})"), remedy)
}

/// How much of a broker this host allows.
pub fn broker_support() -> Support {
    static FILTERED: PerProcess<Support> = PerProcess::new();
    if kernel() < [5, 14] {
        return Support::None("the broker needs Linux 5.14; use a newer kernel");
    }
    if setting("kernel/yama/ptrace_scope") > Some(1) {
        return Support::None(
            "Yama does not let the broker look into the command; as root, run `sysctl \
             kernel.yama.ptrace_scope=1`",
        );
    }
    if crate::sys::is_filtered() {
        *FILTERED.get_or_init(support_under_a_filter)
    } else {
        Support::Full
    }
}

fn support_under_a_filter() -> Support {
    // A filter binds only the thread that installs it.
    let trial = std::thread::Builder::new().spawn(crate::sys::can_listen).map(|it| it.join());
    match trial {
        Ok(Ok(true)) => {
            let own = rustix::process::pidfd_open(rustix::process::getpid(), PidfdFlags::empty());
            let copy =
                own.and_then(|own| pidfd_getfd(&own, own.as_raw_fd(), PidfdGetfdFlags::empty()));
            if copy.is_ok() { Support::Full } else { Support::WithoutSockets }
        }
        _ if is_wsl() => Support::None(
            "the broker cannot start beside another seccomp listener, and WSL has one with mirrored \
             networking; set `networkingMode=nat` under `[wsl2]` in %UserProfile%\\.wslconfig and \
             run `wsl --shutdown`, or run provebox outside any other sandbox",
        ),
        _ => Support::None(
            "the broker cannot start inside another sandbox that has a broker, or forbids one; \
             run provebox outside it",
        ),
    }
}

/// A service has none of WSL's variables, and a kernel that the user built may have any name.
fn is_wsl() -> bool {
    let release = rustix::system::uname().release().to_string_lossy().to_lowercase();
    release.contains("microsoft") || std::env::var_os("WSL_DISTRO_NAME").is_some()
}
