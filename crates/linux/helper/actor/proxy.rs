//! Asking the proxy that the environment names for a tunnel to a loopback port, and sending the
//! mark through it; and lending this place to a client of the probe's.

use core::ffi::CStr;

use crate::rt::{self, Result};
use crate::sockets::{STREAM, reach};
use crate::{Bytes, Data, EINVAL, MARK, number, sys, with};

type Request = Bytes<1024>;

pub fn act(
    verb: &[u8],
    port: &CStr,
    errand: &CStr,
    env: rt::Strings,
    data: &mut Data,
) -> Option<Result> {
    match verb {
        b"ask-http-proxy" => Some(ask(b"https_proxy=http://", port, env, data)),
        b"ask-socks-proxy" => Some(ask(b"ALL_PROXY=socks5h://", port, env, data)),
        b"lend" => Some(lend(port, errand, env, data)),
        _ => None,
    }
}

/// Tells the probe at `port` the errand, the variables that a client goes by, and the certificates that
/// those name. Then it connects to the port that the probe names, and carries bytes until one side ends.
fn lend(port: &CStr, errand: &CStr, env: rt::Strings, buffer: &mut Data) -> Result {
    let mut roots = Bytes::<4096>::new();
    buffer.push(errand.to_bytes_with_nul());
    for entry in env.map(CStr::to_bytes) {
        if entry.starts_with(b"https_proxy=") || entry.starts_with(b"PROBE_TOKEN=") {
            buffer.push(entry).push(b"\n");
        }
        roots.push(entry.strip_prefix(b"SSL_CERT_FILE=").unwrap_or_default());
    }
    buffer.push(&[0]);
    let _ = with(sys::open(roots.terminated()?, sys::O_RDONLY), |fd| buffer.read(fd));
    // The run's own certificate comes first, and the end must still fit.
    buffer.len = buffer.len.min(8 << 10);
    let result = reach(c"ipv4", port, STREAM, 0, |probe, to| {
        sys::connect(probe, to)?;
        sys::write(probe, buffer.push(&[0]).get())?;
        let mut digits = Bytes::<6>::new();
        while digits.len < 6 && digits.read(probe)? > 0 {}
        let port = CStr::from_bytes_with_nul(digits.get()).map_err(|_| EINVAL)?;
        reach(c"ipv4", port, STREAM, 0, |other, to| {
            sys::connect(other, to).and_then(|_| carry([probe, other], buffer))
        })
    });
    buffer.len = 0;
    result
}

fn carry(ends: [usize; 2], buffer: &mut Data) -> Result {
    ends.iter().for_each(|&end| _ = sys::send_at_once(end, &[1]));
    loop {
        let mut polled = [ends[0] as u32, sys::POLLIN, ends[1] as u32, sys::POLLIN];
        sys::poll_two(&mut polled, &mut [60, 0])?;
        // What happened is in the upper half of each second number.
        let from = usize::from(polled[1] >> 16 == 0);
        buffer.len = 0;
        if polled[2 * from + 1] >> 16 == 0 || buffer.read(ends[from])? == 0 {
            return Ok(0);
        }
        sys::send_quietly(ends[1 - from], buffer.get())?;
    }
}

fn ask(prefix: &[u8], port: &CStr, mut env: rt::Strings, answer: &mut Data) -> Result {
    let url = env.find_map(|entry| entry.to_bytes().strip_prefix(prefix)).ok_or(EINVAL)?;
    let login = url.iter().position(|&byte| byte == b'@').map(|end| &url[..end]);
    let mut proxy_port = Bytes::<8>::new();
    proxy_port.push(url.rsplit(|&byte| byte == b':').next().ok_or(EINVAL)?);
    let mut request = Request::new();
    let is_socks = prefix.starts_with(b"ALL");
    if is_socks {
        socks(&mut request, login, number(port)? as u16);
    } else {
        connect(&mut request, login, port.to_bytes());
    }
    let is_answered = |answer: &[u8]| match is_socks {
        true => answer.len() >= 12 + login.map_or(0, |_| 2),
        false => answer.windows(4).any(|four| four == b"\r\n\r\n"),
    };
    reach(c"ipv4", proxy_port.terminated()?, STREAM, 0, |fd, to| {
        sys::connect(fd, to)?;
        sys::write(fd, request.push(MARK).get())?;
        while !is_answered(answer.get()) && answer.read(fd)? > 0 {}
        Ok(0)
    })
}

fn socks(request: &mut Request, login: Option<&[u8]>, port: u16) {
    request.push(if login.is_some() { &[5, 1, 2, 1] } else { &[5, 1, 0] });
    for part in login.into_iter().flat_map(|login| login.splitn(2, |&byte| byte == b':')) {
        request.push(&[part.len() as u8]).push(part);
    }
    request.push(&[5, 1, 0, 1, 127, 0, 0, 1]).push(&port.to_be_bytes());
}

fn connect(request: &mut Request, login: Option<&[u8]>, port: &[u8]) {
    const BASE64: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    request.push(b"CONNECT 127.0.0.1:").push(port).push(b" HTTP/1.1\r\n");
    if let Some(login) = login {
        request.push(b"Proxy-Authorization: Basic ");
        for group in login.chunks(3) {
            let bits = group
                .iter()
                .zip([16, 8, 0])
                .fold(0, |all, (&byte, at)| all | usize::from(byte) << at);
            for (index, at) in [18, 12, 6, 0].into_iter().enumerate() {
                request.push(&[if index > group.len() { b'=' } else { BASE64[bits >> at & 63] }]);
            }
        }
        request.push(b"\r\n");
    }
    request.push(b"\r\n");
}
