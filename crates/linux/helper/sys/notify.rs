//! The broker's end of a seccomp filter, and its ways into a waiting thread.

use super::file::O_CLOEXEC;
use super::{Fd, Pid, input, output, plain};
use crate::rt::{Errno, Result, nr, syscall};

/// A call that waits.
pub struct Notice {
    pub id: u64,
    pub thread: Pid,
    pub number: usize,
    pub args: [usize; 6],
}

pub fn receive(listener: &Fd) -> Result<Notice> {
    const RECEIVE: usize = 0xc050_2100;
    let mut notice = [0usize; 10];
    // SAFETY: `notice` is a zeroed, writable `struct seccomp_notif`.
    unsafe { syscall(nr::IOCTL, [listener.0, RECEIVE, output(&mut notice)]) }?;
    let [id, thread, number, _, args @ ..] = notice;
    Ok(Notice { id: id as u64, thread: Pid::new(thread), number: number as u32 as usize, args })
}

pub fn is_waiting(listener: &Fd, id: u64) -> Result<()> {
    const ID_VALID: usize = 0x4008_2102;
    // SAFETY: the request reads one 64-bit id.
    unsafe { syscall(nr::IOCTL, [listener.0, ID_VALID, input(&id)]) }.map(drop)
}

/// Ends the call with `error`, or with 0.
pub fn respond(listener: &Fd, id: u64, error: Option<Errno>) -> Result<()> {
    send(listener, [id, 0, error.map_or(0, |error| -error.0 as u32).into()])
}

pub fn respond_with_number(listener: &Fd, id: u64, number: u64) -> Result<()> {
    send(listener, [id, number, 0])
}

pub fn let_continue(listener: &Fd, id: u64) -> Result<()> {
    const CONTINUE: u64 = 1 << 32;
    send(listener, [id, 0, CONTINUE])
}

fn send(listener: &Fd, response: [u64; 3]) -> Result<()> {
    const SEND: usize = 0xc018_2101;
    // SAFETY: `response` is a `struct seccomp_notif_resp`.
    unsafe { syscall(nr::IOCTL, [listener.0, SEND, input(&response)]) }.map(drop)
}

/// Gives the waiting thread a descriptor for `file`, which closes on exec if `flags` say so, and
/// returns its number.
pub fn add_descriptor(listener: &Fd, id: u64, file: &Fd, flags: usize) -> Result {
    const ADD_FD: usize = 0x4018_2103;
    let request = [id, (file.0 as u64) << 32, ((flags & O_CLOEXEC) as u64) << 32];
    // SAFETY: `request` is a `struct seccomp_notif_addfd`.
    unsafe { syscall(nr::IOCTL, [listener.0, ADD_FD, input(&request)]) }
}

/// Makes a round trip several times quicker, from Linux 6.6.
pub fn wake_on_same_core(listener: &Fd) -> Result<()> {
    const SET_FLAGS: usize = 0x4008_2104;
    plain(nr::IOCTL, [listener.0, SET_FLAGS, 1]).map(drop)
}

pub fn read_memory(thread: Pid, address: usize, buffer: &mut [u8]) -> Result {
    let (local, remote) = ([output(buffer), buffer.len()], [address, buffer.len()]);
    // SAFETY: both are a `struct iovec`, and the one in our memory describes a writable buffer.
    unsafe { syscall(nr::PROCESS_VM_READV, [thread.number(), input(&local), 1, input(&remote), 1]) }
}

pub fn read_at(file: &Fd, buffer: &mut [u8], offset: usize) -> Result {
    // SAFETY: the buffer is writable for the length given.
    unsafe { syscall(nr::PREAD64, [file.0, output(buffer), buffer.len(), offset]) }
}

pub fn take_descriptor(process: &Fd, fd: usize) -> Result<Fd> {
    plain(nr::PIDFD_GETFD, [process.0, fd]).map(Fd)
}

pub fn kill_thread(process: Pid, thread: Pid, signal: usize) -> Result<()> {
    plain(nr::TGKILL, [process.number(), thread.number(), signal]).map(drop)
}

/// `process` is its directory in `/proc`.
pub fn signal_process(process: &Fd, signal: usize, information: Option<&[u8; 128]>) -> Result<()> {
    let args = [process.0, signal, information.map_or(0, input)];
    // SAFETY: the information is null or as large as a `siginfo_t`.
    unsafe { syscall(nr::PIDFD_SEND_SIGNAL, args) }.map(drop)
}
