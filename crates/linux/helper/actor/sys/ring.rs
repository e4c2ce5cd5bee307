//! Socket calls made through io_uring, which a seccomp filter does not see.

use super::{POLLIN, close, poll};
use crate::rt::{Errno, Result, checked, nr, syscall};

const IORING_OP_CONNECT: u64 = 16;
const IORING_OP_SOCKET: u64 = 45;
const IORING_OFF_SQ_RING: usize = 0;
const IORING_OFF_SQES: usize = 0x1000_0000;
const ETIMEDOUT: Errno = Errno(110);
/// Where `struct io_uring_params`, read as 32-bit words, has `sq_off.tail` and `cq_off.cqes`.
const SQ_TAIL: usize = 11;
const CQES: usize = 25;
const PAGE: usize = 4096;

/// Like `socket`. It needs Linux 5.19.
pub fn socket(family: usize, kind: usize) -> Result {
    perform(IORING_OP_SOCKET, family, kind, 0)
}

/// Like `connect`.
pub fn connect(fd: usize, address: &[u8]) -> Result {
    perform(IORING_OP_CONNECT, fd, address.len(), address.as_ptr() as usize)
}

/// Carries out one operation on a new ring. The last three are fields of `struct io_uring_sqe`.
fn perform(operation: u64, fd: usize, off: usize, addr: usize) -> Result {
    let mut params = [0_u32; 30];
    // SAFETY: the array has the size of `struct io_uring_params`.
    let ring = unsafe { syscall(nr::IO_URING_SETUP, [1, params.as_mut_ptr() as usize]) }?;
    let entry = [operation | (fd as u64) << 32, off as u64, addr as u64, 0, 0, 0, 0, 0];
    let result = submit(ring, &params, entry);
    let _ = close(ring);
    result
}

fn submit(ring: usize, params: &[u32; 30], entry: [u64; 8]) -> Result {
    // Since Linux 5.4 one mapping holds both queues.
    let (queues, entries) = (map(ring, IORING_OFF_SQ_RING)?, map(ring, IORING_OFF_SQES)?);
    let tail = queues.wrapping_add(params[SQ_TAIL] as usize).cast::<u32>();
    // A completion starts with eight bytes of ours, and the result follows.
    let result = queues.wrapping_add(params[CQES] as usize + 8).cast::<i32>();
    // SAFETY: the page is mapped writable, and starts with the ring's one entry.
    unsafe { entries.cast::<[u64; 8]>().write_volatile(entry) };
    // SAFETY: the kernel gave this offset, and the queues of so small a ring fit in the page.
    unsafe { tail.write_volatile(1) };
    // SAFETY: an address in the entry is only read, during this call, while its slice is borrowed.
    unsafe { syscall(nr::IO_URING_ENTER, [ring, 1]) }?;
    // A sandbox may drop packets instead of refusing them.
    if poll(&mut [ring as u32, POLLIN], &mut [0, 500_000_000])? == 0 {
        return Err(ETIMEDOUT);
    }
    // SAFETY: as for the tail.
    checked(unsafe { result.read_volatile() } as usize)
}

/// Maps one page of `ring`, for good.
fn map(ring: usize, offset: usize) -> Result<*mut u8> {
    const PROT_READ_WRITE: usize = 3;
    const MAP_SHARED: usize = 1;
    // SAFETY: the kernel chooses the place, so no mapping is replaced.
    let page = unsafe { syscall(nr::MMAP, [0, PAGE, PROT_READ_WRITE, MAP_SHARED, ring, offset]) };
    page.map(|address| address as *mut u8)
}
