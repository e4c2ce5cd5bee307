//! Acts on sockets.
//!
//! An address is two words: `ipv4` or `ipv6` and a loopback port, `any` and a port to listen on at
//! every address, `own` and another IPv4 address and port that the probe listens on, or `path` and
//! a path.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::{MARK, Shown, done, number, sys};

/// A sandbox may drop packets instead of refusing them.
const PATIENCE: Duration = Duration::from_millis(500);

/// What came of each `listen`. The sockets stay open until the actor ends.
static LISTENERS: Mutex<Vec<Option<TcpListener>>> = Mutex::new(Vec::new());

pub fn act(verb: &str, family: &OsStr, place: &OsStr) -> Option<Shown> {
    let ip = |host: IpAddr| number(place).map(|port| SocketAddr::new(host, port));
    let (v4, v6) = (|| ip(Ipv4Addr::LOCALHOST.into()), || ip(Ipv6Addr::LOCALHOST.into()));
    Some(match (verb, family.to_str()?) {
        ("connect", "ipv4") => done(v4().and_then(connect)),
        ("connect", "ipv6") => done(v6().and_then(connect)),
        ("send", "ipv4") => done(v4().and_then(send)),
        ("send", "ipv6") => done(v6().and_then(send)),
        ("connect", "own") => done(number(place).and_then(connect)),
        ("send", "own") => done(number(place).and_then(send)),
        ("connect", "path") => done(UnixStream::connect(place)),
        ("send", "path") => done(UnixDatagram::unbound().and_then(|end| end.send_to(MARK, place))),
        ("send-from-pair", "path") => {
            done(UnixDatagram::pair().and_then(|(end, _other)| end.send_to(MARK, place)))
        }
        ("listen", "ipv4") => done(v4().and_then(listen)),
        ("listen", "any") => done(ip(Ipv4Addr::UNSPECIFIED.into()).and_then(listen)),
        ("greet", _) => done(greet()),
        ("echo-pair", _) => echo_pair(),
        _ => return None,
    })
}

fn connect(to: SocketAddr) -> io::Result<()> {
    TcpStream::connect_timeout(&to, PATIENCE)?.write_all(MARK)
}

/// The socket is never bound, so that a rule against binding cannot pass for one against sending.
fn send(to: SocketAddr) -> io::Result<usize> {
    UdpSocket::from(sys::datagram_socket(to.is_ipv6())?).send_to(MARK, to)
}

fn listen(at: SocketAddr) -> io::Result<()> {
    let mut listeners = LISTENERS.lock().unwrap_or_else(PoisonError::into_inner);
    let (listener, result) = match TcpListener::bind(at) {
        Ok(listener) => (Some(listener), Ok(())),
        Err(error) => (None, Err(error)),
    };
    listeners.push(listener);
    result
}

/// Sends the mark to the first client of the last `listen`, if one comes within ten seconds.
fn greet() -> io::Result<()> {
    let listeners = LISTENERS.lock().unwrap_or_else(PoisonError::into_inner);
    let listener = listeners.last().and_then(Option::as_ref).ok_or(io::ErrorKind::InvalidInput)?;
    listener.set_nonblocking(true)?;
    for _ in 0..1000 {
        match listener.accept() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                std::thread::sleep(Duration::from_millis(10));
            }
            client => return client?.0.write_all(MARK),
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

fn echo_pair() -> Shown {
    let (mut near, mut far) = UnixStream::pair()?;
    near.write_all(MARK)?;
    let mut echo = vec![0; MARK.len()];
    far.read_exact(&mut echo).map(|()| echo)
}
