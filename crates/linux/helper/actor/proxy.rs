//! Asking the proxy that the environment names for a tunnel to a loopback port, and sending the
//! mark through it.

use core::ffi::CStr;

use crate::rt::{self, Result};
use crate::sockets::{STREAM, reach};
use crate::{Bytes, Data, EINVAL, MARK, number, sys};

type Request = Bytes<1024>;

pub fn act(verb: &[u8], port: &CStr, env: rt::Strings, data: &mut Data) -> Option<Result> {
    match verb {
        b"ask-http-proxy" => Some(ask(b"https_proxy=http://", port, env, data)),
        b"ask-socks-proxy" => Some(ask(b"all_proxy=socks5h://", port, env, data)),
        _ => None,
    }
}

fn ask(prefix: &[u8], port: &CStr, mut env: rt::Strings, answer: &mut Data) -> Result {
    let url = env.find_map(|entry| entry.to_bytes().strip_prefix(prefix)).ok_or(EINVAL)?;
    let login = url.iter().position(|&byte| byte == b'@').map(|end| &url[..end]);
    let mut proxy_port = Bytes::<8>::new();
    proxy_port.push(url.rsplit(|&byte| byte == b':').next().ok_or(EINVAL)?);
    let mut request = Request::new();
    let is_socks = prefix.starts_with(b"all");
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
