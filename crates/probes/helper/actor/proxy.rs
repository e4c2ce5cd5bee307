//! Asking the proxy that the environment names for a tunnel to a loopback port, and sending the
//! mark through it; and lending this place to a client of the probe's.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};

use crate::{MARK, Shown, number};

pub fn act(verb: &str, port: &OsStr, errand: &OsStr) -> Option<Shown> {
    match verb {
        "ask-http-proxy" => Some(number(port).and_then(connect)),
        "ask-socks-proxy" => Some(number(port).and_then(socks)),
        "lend" => Some(number(port).and_then(|port| lend(port, errand))),
        _ => None,
    }
}

/// Tells the probe at `port` the errand, the variables that a client goes by, and the certificates that
/// those name. Then it connects to the port that the probe names, and carries bytes until one side ends.
fn lend(port: u16, errand: &OsStr) -> Shown {
    let connect = |port: u16| {
        TcpStream::connect((Ipv4Addr::LOCALHOST, port)).inspect(|it| drop(it.set_nodelay(true)))
    };
    let var = |name| std::env::var(name).ok();
    let line = |name| var(name).map(|value| format!("{name}={value}\n")).unwrap_or_default();
    let roots = var("SSL_CERT_FILE").and_then(|file| std::fs::read_to_string(file).ok());
    let (mut probe, errand) = (connect(port)?, errand.to_string_lossy());
    let variables = line("https_proxy") + &line("PROBE_TOKEN");
    probe
        .write_all(format!("{errand}\0{variables}\0{}\0", roots.unwrap_or_default()).as_bytes())?;
    let mut digits = [0; 6];
    probe.read_exact(&mut digits)?;
    let other = connect(number(&*String::from_utf8_lossy(&digits[..5]))?)?;
    let carry = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| carry(&probe, &other));
        carry(&other, &probe);
    });
    Ok(Vec::new())
}

/// A connection to the proxy in `variable`, and the `USER:PASSWORD` that its URL has.
fn open(variable: &str) -> io::Result<(TcpStream, Option<String>)> {
    let url = std::env::var(variable).map_err(io::Error::other)?;
    let login = url.split_once("://").and_then(|(_, rest)| Some(rest.split_once('@')?.0.into()));
    let port: u16 = number(url.rsplit(':').next().unwrap_or_default())?;
    Ok((TcpStream::connect((Ipv4Addr::LOCALHOST, port))?, login))
}

fn socks(port: u16) -> Shown {
    let (mut proxy, login) = open("ALL_PROXY")?;
    let mut request = if login.is_some() { vec![5, 1, 2, 1] } else { vec![5, 1, 0] };
    for part in login.iter().flat_map(|login| login.splitn(2, ':')) {
        request.extend([part.len() as u8].into_iter().chain(part.bytes()));
    }
    proxy.write_all(
        &[&request[..], &[5, 1, 0, 1, 127, 0, 0, 1], &port.to_be_bytes(), MARK].concat(),
    )?;
    let mut answer = vec![0; 12 + login.map_or(0, |_| 2)];
    proxy.read_exact(&mut answer).map(|()| answer)
}

fn connect(port: u16) -> Shown {
    let (mut proxy, login) = open("https_proxy")?;
    let login = login.map(|login| format!("Proxy-Authorization: Basic {}\r\n", base64(&login)));
    let head = format!("CONNECT 127.0.0.1:{port} HTTP/1.1\r\n{}\r\n", login.unwrap_or_default());
    proxy.write_all(&[head.as_bytes(), MARK].concat())?;
    let mut answer = Vec::new();
    while !answer.ends_with(b"\r\n\r\n") && (&proxy).take(1).read_to_end(&mut answer)? > 0 {}
    Ok(answer)
}

fn base64(text: &str) -> String {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let bit = |at: usize| text.as_bytes().get(at / 8).map_or(0, |byte| byte >> (7 - at % 8) & 1);
    let digit = |at: usize| DIGITS[(at..at + 6).fold(0, |all, at| all << 1 | usize::from(bit(at)))];
    let digits: String = (0..text.len() * 8).step_by(6).map(digit).map(char::from).collect();
    format!("{digits:=<0$}", digits.len().next_multiple_of(4))
}
