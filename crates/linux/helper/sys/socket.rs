//! Sockets, and passing descriptors over them.

use super::file::O_CLOEXEC;
use super::{EINVAL, Fd, O_NONBLOCK, RawFd, input, output, plain};
use crate::rt::{Result, nr, syscall};

const SOL_SOCKET: usize = 1;
const SOCK_STREAM: usize = 1;
pub const AF_UNIX: u16 = 1;
pub const AF_INET: u16 = 2;
pub const AF_INET6: u16 = 10;

/// The start of a `struct cmsghdr` for one descriptor: its length, SOL_SOCKET and SCM_RIGHTS.
const HEADER: [usize; 2] = [20, SOL_SOCKET | 1 << 32];

pub fn stream_socket(family: u16) -> Result<Fd> {
    plain(nr::SOCKET, [family.into(), SOCK_STREAM | O_CLOEXEC]).map(Fd)
}

/// A TCP socket that never blocks, and sends at once. What a listener accepts inherits the second.
pub fn prompt_socket(family: u16) -> Result<Fd> {
    const IPPROTO_TCP: usize = 6;
    const TCP_NODELAY: usize = 1;
    let fd = plain(nr::SOCKET, [family.into(), SOCK_STREAM | O_NONBLOCK | O_CLOEXEC])?;
    // SAFETY: the value is an int of the size given.
    let _ = unsafe { syscall(nr::SETSOCKOPT, [fd, IPPROTO_TCP, TCP_NODELAY, input(&1u32), 4]) };
    Ok(Fd(fd))
}

pub fn socket_pair() -> Result<[Fd; 2]> {
    let mut ends = [0u32; 2];
    let args = [AF_UNIX.into(), SOCK_STREAM | O_CLOEXEC, 0, output(&mut ends)];
    // SAFETY: `ends` is two writable ints.
    unsafe { syscall(nr::SOCKETPAIR, args) }?;
    Ok(ends.map(|end| Fd(end as usize)))
}

pub fn accept(listener: RawFd) -> Result<Fd> {
    plain(nr::ACCEPT, [listener.0]).map(Fd)
}

pub fn stop_sending(socket: &Fd) {
    const SHUT_WR: usize = 1;
    let _ = plain(nr::SHUTDOWN, [socket.0, SHUT_WR]);
}

pub fn send_descriptor(socket: RawFd, bytes: &[u8], fd: &Fd) -> Result<()> {
    let (vector, control) = ([input(bytes), bytes.len()], [HEADER[0], HEADER[1], fd.0]);
    let message = [0, 0, input(&vector), 1, input(&control), size_of_val(&control), 0];
    // SAFETY: `message` is a `struct msghdr` whose vector and control data are readable.
    unsafe { syscall(nr::SENDMSG, [socket.0, input(&message)]) }.map(drop)
}

/// Reads one byte, and returns the descriptor that came with it.
pub fn receive_descriptor(socket: RawFd) -> Result<Fd> {
    const MSG_CMSG_CLOEXEC: usize = 0x4000_0000;
    let (mut byte, mut control) = (0u8, [0usize; 4]);
    let vector = [output(&mut byte), 1];
    let mut message = [0, 0, input(&vector), 1, output(&mut control), size_of_val(&control), 0];
    // SAFETY: `message` is a writable `struct msghdr` whose byte and control data are writable.
    unsafe { syscall(nr::RECVMSG, [socket.0, output(&mut message), MSG_CMSG_CLOEXEC]) }?;
    if control[..2] != HEADER {
        return Err(EINVAL);
    }
    Ok(Fd(control[2] as u32 as usize))
}

pub fn bind(socket: &Fd, address: &[u8]) -> Result<()> {
    // SAFETY: the address is readable for the length given.
    unsafe { syscall(nr::BIND, [socket.0, input(address), address.len()]) }.map(drop)
}

pub fn listen(socket: &Fd, backlog: usize) -> Result<()> {
    plain(nr::LISTEN, [socket.0, backlog]).map(drop)
}

pub fn connect(socket: &Fd, address: &[u8]) -> Result<()> {
    // SAFETY: the address is readable for the length given.
    unsafe { syscall(nr::CONNECT, [socket.0, input(address), address.len()]) }.map(drop)
}

pub fn socket_option(socket: &Fd, option: usize) -> Result<i32> {
    let (mut value, mut size) = (0i32, 4u32);
    let args = [socket.0, SOL_SOCKET, option, output(&mut value), output(&mut size)];
    // SAFETY: both are writable, and `size` is that of `value`.
    unsafe { syscall(nr::GETSOCKOPT, args) }.map(|_| value)
}

pub fn set_socket_option(socket: &Fd, option: usize, value: i32) -> Result<()> {
    // SAFETY: the value is readable for the length given.
    unsafe { syscall(nr::SETSOCKOPT, [socket.0, SOL_SOCKET, option, input(&value), 4]) }.map(drop)
}

/// A netlink socket that lists other sockets.
pub fn diagnostics_socket() -> Result<Fd> {
    const SOCK_DIAG: usize = 4;
    netlink_socket(SOCK_DIAG)
}

/// One that lists interfaces and routes.
pub fn routing_socket() -> Result<Fd> {
    netlink_socket(0)
}

fn netlink_socket(protocol: usize) -> Result<Fd> {
    const NETLINK: usize = 16;
    const DATAGRAM: usize = 2;
    plain(nr::SOCKET, [NETLINK, DATAGRAM | O_CLOEXEC, protocol]).map(Fd)
}
