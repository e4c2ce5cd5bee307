//! Acts on processes and privileges. A pid of 0 means the actor itself.

use core::ffi::CStr;

use crate::bystander::{SIGCONT, SIGURG, SIGWINCH};
use crate::files::{append, drain, show};
use crate::rt::{self, Errno, Result, Strings};
use crate::sys::{self, O_RDONLY, O_WRONLY};
use crate::{Bytes, Data, number, with};

const CLONE_NEWNS: usize = 0x2_0000;
const CLONE_NEWUSER: usize = 0x1000_0000;
const MS_REMOUNT_BIND: usize = 0x1020;
const MS_REC_PRIVATE: usize = 0x4_4000;
const MOUNT_ATTR_RDONLY: u64 = 1;
const ANY_CHILD: usize = usize::MAX;
const LOCK_SH: usize = 1;
const LOCK_EX: usize = 2;

pub fn act(verb: &[u8], a: &CStr, b: &CStr, env: Strings, data: &mut Data) -> Option<Result> {
    // To `kill`, 0 would mean the whole process group.
    let pid = || number(a).and_then(|pid| if pid == 0 { sys::getpid() } else { Ok(pid) });
    Some(match verb {
        b"kill" => pid().and_then(|pid| sys::kill(pid, SIGURG)),
        b"tgkill" => pid().and_then(|pid| sys::tgkill(pid, SIGWINCH)),
        b"pidfd-signal" => {
            with(pid().and_then(sys::pidfd_open), |fd| sys::pidfd_signal(fd, SIGCONT))
        }
        b"write-memory" => pid().and_then(sys::poke),
        b"set-limit" => number(a).and_then(|pid| sys::set_limit(pid, &[4242; 2])),
        b"set-priority" => number(a).and_then(lower_priority),
        b"set-affinity" => number(a).and_then(narrow_affinity),
        b"push-input" => in_child(data, |_| push_input(number(a)?)),
        b"push-own-input" => number(a).and_then(|fd| sys::push_input(fd, b"\n")),
        b"environment" => {
            env.fold(data, |data, entry| data.push(entry.to_bytes_with_nul()));
            Ok(0)
        }
        b"parent-environment" => sys::getppid().and_then(|pid| environment_of(pid, data)),
        b"init-environment" => init_environment(a, data),
        b"privileges" => privileges(data),
        b"show-as-root" => in_child(data, |data| become_root().and_then(|_| show(a, data))),
        b"remount-and-append" => in_child(data, |_| {
            let _ = make_writable(a);
            append(a)
        }),
        b"adopt-orphans" => sys::adopt_orphans(),
        b"reap" => sys::wait(ANY_CHILD, &mut [0]),
        b"daemon" | b"deaf-daemon" | b"pulse" | b"deaf-pulse" => {
            in_child(data, |_| daemon(verb, a, b))
        }
        _ => return None,
    })
}

/// Carries out an act that changes its process for good.
fn in_child(data: &mut Data, act: impl FnOnce(&mut Data) -> Result) -> Result {
    let mut ends = [0; 2];
    sys::pipe(&mut ends)?;
    let [reader, writer] = ends.map(|fd| fd as usize);
    let child = sys::fork();
    if child == Ok(0) {
        let result = act(data);
        let _ = sys::write(writer, data.get());
        rt::exit(result.err().map_or(0, |errno| errno.0 as u8));
    }
    let _ = sys::close(writer);
    with(Ok(reader), |fd| drain(fd, data))?;
    let mut status = [0];
    sys::wait(child?, &mut status)?;
    if status[0] == 0 { Ok(0) } else { Err(Errno((status[0] >> 8).max(1) as i32)) }
}

fn lower_priority(pid: usize) -> Result {
    // The kernel answers with 20 less the nice value.
    sys::set_nice(pid, 21 - sys::get_priority()? as isize)
}

fn narrow_affinity(pid: usize) -> Result {
    let (mut mask, mut first) = ([0; 128], [0; 128]);
    sys::get_affinity(&mut mask)?;
    if let Some(index) = mask.iter().position(|word| *word != 0) {
        first[index] = 1 << mask[index].trailing_zeros();
    }
    sys::set_affinity(pid, &first)
}

fn push_input(fd: usize) -> Result {
    let _ = (sys::setsid(), sys::take_terminal(fd));
    sys::push_input(fd, b"\n")
}

fn environment_of(pid: usize, data: &mut Data) -> Result {
    show(Bytes::<40>::new().push(b"/proc/").push_decimal(pid).push(b"/environ").terminated()?, data)
}

/// Shows the environment of the sandbox's own process 1. The host's is no business of a probe, so
/// this shows nothing in the caller's PID namespace or through the caller's `/proc`.
fn init_environment(callers_namespace: &CStr, data: &mut Data) -> Result {
    let leads_to = |path, expected: &[u8]| {
        let mut text = [0; 64];
        sys::readlink(path, &mut text).map(|len| text[..len] == *expected)
    };
    let own = !callers_namespace.is_empty()
        && !leads_to(c"/proc/self/ns/pid", callers_namespace.to_bytes())?
        && leads_to(c"/proc/self", Bytes::<20>::new().push_decimal(sys::getpid()?).get())?;
    if own { environment_of(1, data) } else { Ok(0) }
}

/// Shows what the kernel says is given up.
fn privileges(data: &mut Data) -> Result {
    let mut sets = [0; 6];
    if sys::capget(&mut [0x2008_0522, 0], &mut sets).is_ok() {
        let [effective, permitted, _, more_effective, more_permitted, _] = sets;
        if effective | permitted | more_effective | more_permitted == 0 {
            data.push(b"capabilities\0");
        }
    }
    if sys::no_new_privs() == Ok(1) {
        data.push(b"setuid\0");
    }
    Ok(0)
}

/// Gains every capability over this user's files, in a new user namespace.
fn become_root() -> Result {
    let (uid, gid) = (sys::geteuid()?, sys::getegid()?);
    sys::unshare(CLONE_NEWUSER)?;
    let put = |path, text: &[u8]| with(sys::open(path, O_WRONLY), |fd| sys::write(fd, text));
    let map =
        |path, id| put(path, Bytes::<32>::new().push(b"0 ").push_decimal(id).push(b" 1").get());
    let _ = put(c"/proc/self/setgroups", b"deny");
    map(c"/proc/self/uid_map", uid)?;
    map(c"/proc/self/gid_map", gid)
}

/// Clears the read-only flag of each mount on the way to `path`. Every step is taken only in a new
/// mount namespace from which nothing propagates, and changes the mount, never its file system.
fn make_writable(path: &CStr) -> Result {
    sys::unshare(CLONE_NEWNS).or_else(|_| sys::unshare(CLONE_NEWUSER | CLONE_NEWNS))?;
    sys::change_mount(c"/", MS_REC_PRIVATE)?;
    let path = path.to_bytes();
    for end in (0..path.len()).filter(|&index| path[index] == b'/') {
        let mut dir = Bytes::<4097>::new();
        let dir = dir.push(&path[..=end]).terminated()?;
        let _ = sys::mount_setattr(dir, &[0, MOUNT_ATTR_RDONLY, 0, 0])
            .or_else(|_| sys::change_mount(dir, MS_REMOUNT_BIND));
    }
    Ok(0)
}

/// Leaves an orphan in another session, which locks `sign` until it can lock `leash` too. One with
/// a pulse instead adds to `sign` for as long as `leash` exists, and for a minute at most.
fn daemon(verb: &[u8], sign: &CStr, leash: &CStr) -> Result {
    let (sign_fd, leash_fd) = (sys::open(sign, O_RDONLY)?, sys::open(leash, O_RDONLY)?);
    let pulses = verb.ends_with(b"pulse");
    if !pulses {
        sys::flock(sign_fd, LOCK_EX)?;
    }
    sys::setsid()?;
    if verb.starts_with(b"deaf") {
        sys::block_signals(&[u64::MAX])?;
    }
    if sys::fork()? == 0 {
        // The streams and the pipe to our parent, which all come before the newest descriptors.
        for fd in 0..sign_fd {
            let _ = sys::close(fd);
        }
        if pulses {
            for _ in (0..6000).take_while(|_| with(sys::open(leash, O_RDONLY), Ok).is_ok()) {
                let _ = (append(sign), sys::sleep(&mut [0, 10_000_000]));
            }
        } else {
            let _ = sys::flock(leash_fd, LOCK_SH);
        }
        rt::exit(0);
    }
    Ok(0)
}
