//! Safe forms of the system calls that the relay makes.
#![allow(unsafe_code, reason = "this is the relay's `sys` layer")]

use core::ffi::CStr;

use crate::rt::{Errno, Result, nr, syscall};

pub const EAGAIN: Errno = Errno(11);
pub const EINVAL: Errno = Errno(22);
pub const EALREADY: Errno = Errno(114);
pub const EINPROGRESS: Errno = Errno(115);
pub const POLLIN: u16 = 1;
pub const POLLOUT: u16 = 4;
pub const POLLERR: u16 = 8;
const O_CLOEXEC: usize = 0o2_000_000;

/// A `struct pollfd`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Watch {
    fd: i32,
    wanted: u16,
    seen: u16,
}

impl Watch {
    pub fn new(fd: Option<usize>, wanted: u16) -> Self {
        Watch { fd: fd.map_or(-1, |fd| fd as i32), wanted, seen: 0 }
    }

    pub fn seen(self) -> u16 {
        self.seen
    }
}

fn input<T: ?Sized>(value: &T) -> usize {
    core::ptr::from_ref(value).cast::<u8>().expose_provenance()
}

fn output<T: ?Sized>(value: &mut T) -> usize {
    core::ptr::from_mut(value).cast::<u8>().expose_provenance()
}

fn plain<const N: usize>(number: usize, args: [usize; N]) -> Result {
    // SAFETY: this module uses it only for calls that take no pointer and map no memory.
    unsafe { syscall(number, args) }
}

/// Zeroed memory that is never freed.
pub fn allocate(bytes: usize) -> Result<&'static mut [u8]> {
    const READ_WRITE: usize = 3;
    const PRIVATE_ANONYMOUS: usize = 0x22;
    // SAFETY: with no address given, the kernel picks one that overlaps nothing.
    let start =
        unsafe { syscall(nr::MMAP, [0, bytes, READ_WRITE, PRIVATE_ANONYMOUS, usize::MAX]) }?;
    // SAFETY: the mapping is that long, and ours alone.
    Ok(unsafe {
        core::slice::from_raw_parts_mut(core::ptr::with_exposed_provenance_mut(start), bytes)
    })
}

pub fn poll(watches: &mut [Watch]) -> Result {
    // SAFETY: the table has that many entries; the timeout and the mask are null.
    unsafe { syscall(nr::PPOLL, [output(watches), watches.len()]) }
}

pub fn read(fd: usize, buffer: &mut [u8]) -> Result {
    // SAFETY: the buffer is writable for the length given.
    unsafe { syscall(nr::READ, [fd, output(buffer), buffer.len()]) }
}

pub fn write(fd: usize, bytes: &[u8]) -> Result {
    // SAFETY: the buffer is readable for the length given.
    unsafe { syscall(nr::WRITE, [fd, input(bytes), bytes.len()]) }
}

/// How many bytes wait in a pipe.
pub fn unread(fd: usize) -> usize {
    const FIONREAD: usize = 0x541b;
    let mut count = 0u32;
    // SAFETY: the request writes one int.
    let _ = unsafe { syscall(nr::IOCTL, [fd, FIONREAD, output(&mut count)]) };
    count as usize
}

pub fn close(fd: usize) {
    let _ = plain(nr::CLOSE, [fd]);
}

/// Makes descriptor `fd` a copy of `with`.
pub fn replace(fd: usize, with: usize) -> Result {
    plain(nr::DUP3, [with, fd])
}

pub fn never_block(fd: usize) -> Result {
    const F_SETFL: usize = 4;
    const O_NONBLOCK: usize = 0o4000;
    plain(nr::FCNTL, [fd, F_SETFL, O_NONBLOCK])
}

pub fn shrink_to_one_page(pipe: usize) -> Result {
    const F_SETPIPE_SZ: usize = 1031;
    plain(nr::FCNTL, [pipe, F_SETPIPE_SZ, 1])
}

pub fn open_device(path: &CStr) -> Result {
    const AT_FDCWD: usize = -100isize as usize;
    const O_RDWR: usize = 2;
    const O_NOCTTY: usize = 0o400;
    // SAFETY: the path is terminated.
    unsafe { syscall(nr::OPENAT, [AT_FDCWD, input(path), O_RDWR | O_NOCTTY | O_CLOEXEC]) }
}

/// The reading end, and the writing end.
pub fn pipe() -> Result<[usize; 2]> {
    let mut ends = [0u32; 2];
    // SAFETY: `ends` is two writable ints.
    unsafe { syscall(nr::PIPE2, [output(&mut ends), O_CLOEXEC]) }?;
    Ok(ends.map(|fd| fd as usize))
}

pub fn socket_pair() -> Result<[usize; 2]> {
    const AF_UNIX: usize = 1;
    const SOCK_STREAM: usize = 1;
    let mut ends = [0u32; 2];
    // SAFETY: `ends` is two writable ints.
    unsafe { syscall(nr::SOCKETPAIR, [AF_UNIX, SOCK_STREAM | O_CLOEXEC, 0, output(&mut ends)]) }?;
    Ok(ends.map(|fd| fd as usize))
}

pub fn umask(mask: usize) {
    let _ = plain(nr::UMASK, [mask]);
}

pub fn is_first_process() -> bool {
    plain(nr::GETPID, []) == Ok(1)
}

/// Keeps the command, which has our user id, from tracing us or opening our descriptors.
pub fn become_opaque() -> Result {
    const PR_SET_DUMPABLE: usize = 4;
    plain(nr::PRCTL, [PR_SET_DUMPABLE, 0])
}

/// A signal that the engine was started to ignore would otherwise be ignored by the command.
pub fn reset_signals() {
    let default = [0u64; 4];
    for signal in 1..=64 {
        // SAFETY: `default` is a `struct sigaction` for SIG_DFL, with a mask of the size given.
        let _ = unsafe { syscall(nr::RT_SIGACTION, [signal, input(&default), 0, 8]) };
    }
}

/// Returns the child's id, and 0 in the child.
pub fn fork() -> Result {
    const SIGCHLD: usize = 17;
    // SAFETY: the child gets its own copy of our memory, and there is no other thread.
    unsafe { syscall(nr::CLONE, [SIGCHLD]) }
}

/// Executes `path` with no arguments and no environment. Returns only on failure.
pub fn execute(path: &CStr) {
    let (argv, envp) = ([input(path), 0], [0usize]);
    // SAFETY: the path is terminated, and both tables end with a null.
    let _ = unsafe { syscall(nr::EXECVE, [input(path), input(&argv), input(&envp)]) };
}

/// Kills and reaps every other process of our PID namespace.
pub fn end_all_others() {
    const EVERYONE: usize = usize::MAX;
    const SIGKILL: usize = 9;
    const ALL_KINDS: usize = 0x4000_0000;
    if is_first_process() {
        let _ = plain(nr::KILL, [EVERYONE, SIGKILL]);
        while plain(nr::WAIT4, [EVERYONE, 0, ALL_KINDS]).is_ok() {}
    }
}

/// Raises the limit on open files as far as we may.
pub fn allow_many_files() {
    const RLIMIT_NOFILE: usize = 7;
    let mut limit = [0u64; 2];
    // SAFETY: `limit` is a writable `struct rlimit64`, and the new limit is null.
    let _ = unsafe { syscall(nr::PRLIMIT64, [0, RLIMIT_NOFILE, 0, output(&mut limit)]) };
    let raised = [limit[1]; 2];
    if limit[0] < limit[1] {
        // SAFETY: `raised` is a `struct rlimit64`, and the old limit is null.
        let _ = unsafe { syscall(nr::PRLIMIT64, [0, RLIMIT_NOFILE, input(&raised)]) };
    }
}

/// It never blocks, and sends at once. What a listener accepts inherits the second.
pub fn tcp_socket(ipv6: bool) -> Result {
    const NONBLOCKING_STREAM: usize = 0o4001;
    const IPPROTO_TCP: usize = 6;
    const TCP_NODELAY: usize = 1;
    let fd = plain(nr::SOCKET, [if ipv6 { 10 } else { 2 }, NONBLOCKING_STREAM | O_CLOEXEC])?;
    // SAFETY: the value is an int of the size given.
    let _ = unsafe { syscall(nr::SETSOCKOPT, [fd, IPPROTO_TCP, TCP_NODELAY, input(&1u32), 4]) };
    Ok(fd)
}

/// A loopback address as a `struct sockaddr_in` or `sockaddr_in6`, with room for either.
fn loopback(ipv6: bool, port: u16) -> [u8; 28] {
    let mut address = [0; 28];
    [address[2], address[3]] = port.to_be_bytes();
    match ipv6 {
        true => (address[0], address[23]) = (10, 1),
        false => (address[0], address[4], address[7]) = (2, 127, 1),
    }
    address
}

pub fn listen(port: u16) -> Result {
    let (fd, address) = (tcp_socket(false)?, loopback(false, port));
    // SAFETY: the address is readable for the length given.
    unsafe { syscall(nr::BIND, [fd, input(&address), address.len()]) }?;
    plain(nr::LISTEN, [fd, 4096]).and(Ok(fd))
}

pub fn accept(listener: usize) -> Result {
    plain(nr::ACCEPT, [listener])
}

pub fn connect(fd: usize, ipv6: bool, port: u16) -> Result {
    let address = loopback(ipv6, port);
    // SAFETY: the address is readable for the length given.
    unsafe { syscall(nr::CONNECT, [fd, input(&address), address.len()]) }
}

pub fn stop_sending(socket: usize) {
    const SHUT_WR: usize = 1;
    let _ = plain(nr::SHUTDOWN, [socket, SHUT_WR]);
}
