//! Who listens where, by the kernel's own tables.

use core::ffi::CStr;

use super::own::OwnListeners;
use crate::rt::Result;
use crate::sys::{self, AF_INET, AF_INET6, EINVAL, ENOENT};

/// Whose the listeners at an address are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Nobody,
    Run,
    /// At least one is not the run's.
    Other,
}

impl Owner {
    fn add(&mut self, own: &OwnListeners, inode: Option<usize>) {
        let is_own = inode.is_some_and(|inode| own.has(inode));
        *self = (*self).max(if is_own { Owner::Run } else { Owner::Other });
    }
}

/// At any address: two sockets can share a port, and then either may get a connection.
pub fn of_port(port: u16, own: &OwnListeners) -> Result<Owner> {
    by_netlink(port, own).or_else(|_| by_proc(port, own))
}

fn by_netlink(port: u16, own: &OwnListeners) -> Result<Owner> {
    const DUMP_BY_FAMILY: u32 = 0x301 << 16 | 20;
    const TCP: u32 = 6;
    const LISTENING: u32 = 1 << 10;
    const DONE: u16 = 3;
    let (socket, mut owner, mut buffer) = (sys::diagnostics_socket()?, Owner::Nobody, [0; 8192]);
    for family in [AF_INET, AF_INET6] {
        // A `struct nlmsghdr` and a `struct inet_diag_req_v2`.
        let start = [
            72,
            DUMP_BY_FAMILY,
            0,
            0,
            TCP << 8 | u32::from(family),
            LISTENING,
            port.to_be().into(),
        ];
        let request: [u32; 18] = core::array::from_fn(|at| start.get(at).copied().unwrap_or(0));
        sys::write(socket.raw(), request.map(u32::to_le_bytes).as_flattened())?;
        'dump: loop {
            let count = sys::read(socket.raw(), &mut buffer)?;
            let mut words = buffer[..count].as_chunks().0;
            while !words.is_empty() {
                let word =
                    |at: usize| words.get(at).map(|&it| u32::from_le_bytes(it)).ok_or(EINVAL);
                match word(1)? as u16 {
                    DONE if word(4)? == 0 => break 'dump,
                    20 => owner.add(own, Some(word(21)? as usize)),
                    _ => return Err(EINVAL),
                }
                words = words.get(word(0)?.div_ceil(4).max(1) as usize..).ok_or(EINVAL)?;
            }
        }
    }
    Ok(owner)
}

/// For a kernel without `inet_diag`. It takes milliseconds.
fn by_proc(port: u16, own: &OwnListeners) -> Result<Owner> {
    let suffix = [12, 8, 4, 0].map(|shift| b"0123456789ABCDEF"[usize::from(port >> shift & 15)]);
    let mut owner = Owner::Nobody;
    for table in [c"/proc/self/net/tcp", c"/proc/self/net/tcp6"] {
        let read = each_line(table, |line| {
            let mut fields = fields(line);
            let (local, state) = (fields.nth(1), fields.nth(1));
            if state == Some(b"0A") && local.is_some_and(|local| local.ends_with(&suffix)) {
                owner.add(own, fields.nth(5).and_then(sys::number));
            }
            // Listeners come first, after the heading.
            matches!(state, Some(b"0A" | b"st"))
        });
        match read {
            Err(ENOENT) if table == c"/proc/self/net/tcp6" => {}
            read => read?,
        }
    }
    Ok(owner)
}

/// A name can hold a line end and so forge a line, but that cannot remove a true one.
pub fn of_abstract(name: &[u8], own: &OwnListeners) -> Result<Owner> {
    if name.contains(&b'\n') {
        return Ok(Owner::Other);
    }
    let shown = name.iter().map(|&byte| if byte == 0 { b'@' } else { byte });
    let mut owner = Owner::Nobody;
    each_line(c"/proc/self/net/unix", |line| {
        if let Some((start, end)) = line.split_at_checked(line.len().wrapping_sub(name.len()))
            && shown.clone().eq(end.iter().copied())
            && fields(start).nth(3) == Some(b"00010000")
        {
            owner.add(own, fields(start).nth(6).and_then(sys::number));
        }
        true
    })?;
    Ok(owner)
}

fn fields(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| byte == b' ').filter(|field| !field.is_empty())
}

/// Calls `visit` until it returns false.
fn each_line(path: &CStr, mut visit: impl FnMut(&[u8]) -> bool) -> Result<()> {
    let (file, mut buffer, mut kept) = (sys::open(path, 0)?, [0; 4096], 0);
    loop {
        let end = kept + sys::read(file.raw(), &mut buffer[kept..])?;
        if end == kept {
            return Ok(());
        }
        let whole = buffer[..end].iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        let mut lines = buffer[..whole].split_inclusive(|&byte| byte == b'\n');
        if !lines.all(|line| visit(&line[..line.len() - 1])) {
            return Ok(());
        }
        buffer.copy_within(whole..end, 0);
        kept = end - whole;
    }
}
