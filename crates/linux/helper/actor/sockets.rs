//! Acts on sockets and on other objects that processes share.
//!
//! An address is two words: `ipv4` or `ipv6` and a loopback port, `any` and a port to listen on at
//! every address, `own` and another IPv4 address and port that the probe listens on, `path` and a
//! path, or `abstract` and a name.

use core::ffi::CStr;
use core::net::SocketAddrV4;
use core::sync::atomic::{AtomicUsize, Ordering};

use crate::rt::Result;
use crate::sys::{self, O_NONBLOCK, O_WRONLY, Page, ring};
use crate::{Bytes, Data, EINVAL, MARK, number, with};

const AF_UNIX: u16 = 1;
const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;
pub const STREAM: usize = 1;
const DATAGRAM: usize = 2;
const IPPROTO_MPTCP: usize = 262;
const MSG_FASTOPEN: usize = 0x2000_0000;

/// Room for one small message.
pub const QUEUE: [u64; 8] = [0, 1, 128, 0, 0, 0, 0, 0];

/// The socket of the last `listen`, or no descriptor at all if that failed.
static LISTENER: AtomicUsize = AtomicUsize::new(usize::MAX);

pub fn act(verb: &[u8], a: &CStr, b: &CStr, data: &mut Data) -> Option<Result> {
    let connect = |fd, to: &[u8]| sys::connect(fd, to).and_then(|_| sys::write(fd, MARK));
    let send = |flags| move |fd, to: &[u8]| sys::send_to(fd, MARK, flags, to);
    Some(match verb {
        b"connect" => reach(a, b, STREAM, 0, connect),
        b"connect-mptcp" => reach(a, b, STREAM, IPPROTO_MPTCP, connect),
        b"ring-connect" => connect_by_ring(a, b),
        b"socket" => with(number(a).and_then(|family| sys::socket(family, STREAM, 0)), Ok),
        b"ring-socket" => with(number(a).and_then(|family| ring::socket(family, STREAM)), Ok),
        b"fast-open" => reach(a, b, STREAM, 0, send(MSG_FASTOPEN)),
        b"send" => reach(a, b, DATAGRAM, 0, send(0)),
        b"send-from-pair" => {
            address(a, b).and_then(|(_, to)| pair(DATAGRAM, |fd, _| send(0)(fd, to.get())))
        }
        b"listen" => listen(a, b),
        b"greet" => greet(),
        b"echo-pair" => pair(STREAM, |a, b| sys::write(a, MARK).and_then(|_| data.read(b))),
        b"mark-segment" => number(a).and_then(Page::segment).map(|page| page.mark()).and(Ok(0)),
        b"send-to-queue" => {
            with(sys::mq_open(a, O_WRONLY | O_NONBLOCK, &QUEUE), |fd| sys::mq_send(fd, MARK))
        }
        b"add-key" => number(a).and_then(|keyring| sys::add_key(c"added", MARK, keyring)),
        b"update-key" => number(a).and_then(|key| sys::update_key(key, MARK)),
        _ => return None,
    })
}

/// The socket stays open until the actor ends.
fn listen(family: &CStr, place: &CStr) -> Result {
    LISTENER.store(usize::MAX, Ordering::Relaxed);
    let (family, at) = address(family, place)?;
    let fd = sys::socket(family.into(), STREAM, 0)?;
    sys::reuse_address(fd, &[1])?;
    sys::bind(fd, at.get())?;
    sys::listen(fd).inspect(|_| LISTENER.store(fd, Ordering::Relaxed))
}

/// Sends the mark to the first client of the last `listen`, if one comes within ten seconds.
fn greet() -> Result {
    let listener = LISTENER.load(Ordering::Relaxed);
    if listener == usize::MAX || sys::poll(&mut [listener as u32, sys::POLLIN], &mut [10, 0])? == 0
    {
        return Err(EINVAL);
    }
    with(sys::accept(listener), |client| sys::write(client, MARK))
}

fn connect_by_ring(family: &CStr, place: &CStr) -> Result {
    let (family, to) = address(family, place)?;
    // A ring could connect a socket long before it could make one.
    let socket =
        ring::socket(family.into(), STREAM).or_else(|_| sys::socket(family.into(), STREAM, 0));
    with(socket, |fd| ring::connect(fd, to.get()).and_then(|_| sys::write(fd, MARK)))
}

pub fn reach(
    family: &CStr,
    place: &CStr,
    kind: usize,
    protocol: usize,
    act: impl FnOnce(usize, &[u8]) -> Result,
) -> Result {
    let (family, to) = address(family, place)?;
    with(sys::socket(family.into(), kind, protocol), |fd| {
        // A sandbox may drop packets instead of refusing them.
        let _ = sys::set_send_timeout(fd, &[0, 500_000]);
        act(fd, to.get())
    })
}

fn pair(kind: usize, act: impl FnOnce(usize, usize) -> Result) -> Result {
    let mut ends = [0; 2];
    sys::unix_pair(kind, &mut ends)?;
    with(Ok(ends[0] as usize), |a| with(Ok(ends[1] as usize), |b| act(a, b)))
}

fn address(family: &CStr, place: &CStr) -> Result<(u16, Bytes<110>)> {
    let port = number(place).map(|port| (port as u16).to_be_bytes());
    let own = place.to_str().ok().and_then(|text| text.parse::<SocketAddrV4>().ok()).ok_or(EINVAL);
    let (family, parts): (u16, [&[u8]; 4]) = match family.to_bytes() {
        b"ipv4" => (AF_INET, [&port?, &[127, 0, 0, 1], &[0; 8], &[]]),
        b"ipv6" => (AF_INET6, [&port?, &[0; 19], &[1], &[0; 4]]),
        b"any" => (AF_INET, [&port?, &[0; 12], &[], &[]]),
        b"own" => (AF_INET, [&own?.port().to_be_bytes(), &own?.ip().octets(), &[0; 8], &[]]),
        b"path" => (AF_UNIX, [place.to_bytes(), &[], &[], &[]]),
        b"abstract" => (AF_UNIX, [&[0], place.to_bytes(), &[], &[]]),
        _ => return Err(EINVAL),
    };
    let mut address = Bytes::new();
    parts.iter().fold(address.push(&family.to_ne_bytes()), |address, part| address.push(part));
    Ok((family, address))
}
