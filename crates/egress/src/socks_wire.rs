//! SOCKS5 (RFC 1928 and RFC 1929): its messages, and the client for an upstream proxy.

use std::io;
use std::net::IpAddr;

use provebox_core::hosts::{Name, Target};
use tokio::io::AsyncWriteExt;

use crate::stream::{Cursor, Parsed, Short, Stream};

pub(crate) const VERSION: u8 = 5;
pub(crate) const LOGIN_VERSION: u8 = 1;
pub(crate) const ANONYMOUS: u8 = 0;
pub(crate) const PASSWORD: u8 = 2;
pub(crate) const NO_METHOD: u8 = 0xff;
pub(crate) const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const DOMAIN: u8 = 3;
const IPV6: u8 = 4;

pub(crate) const GRANTED: u8 = 0;
pub(crate) const NOT_ALLOWED: u8 = 2;
pub(crate) const UNREACHABLE: u8 = 4;
pub(crate) const REFUSED: u8 = 5;
pub(crate) const NO_SUCH_COMMAND: u8 = 7;

/// A request or a reply, which have one form.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Message {
    /// The command, or the result.
    pub(crate) code: u8,
    /// `None` if it is ambiguous.
    pub(crate) name: Option<Name>,
    pub(crate) port: u16,
}

/// Has the proxy behind `stream` connect to `target`.
pub(crate) async fn ask(
    stream: &mut Stream,
    target: &Target,
    login: Option<&[Vec<u8>; 2]>,
) -> io::Result<()> {
    let pair = |bytes: &[u8]| Ok((Cursor(bytes).take(2)?[1], 2));
    let offer: &[u8] = if login.is_some() { &[ANONYMOUS, PASSWORD] } else { &[ANONYMOUS] };
    stream.write_all(&[&[VERSION][..], &counted(offer)?].concat()).await?;
    let admitted = match (stream.parse(pair).await?, login) {
        (PASSWORD, Some([user, password])) => {
            stream
                .write_all(&[vec![LOGIN_VERSION], counted(user)?, counted(password)?].concat())
                .await?;
            stream.parse(pair).await? == 0
        }
        (method, _) => method == ANONYMOUS,
    };
    if !admitted {
        return Err(io::Error::other("it wants another user name or password"));
    }
    stream.write_all(&request(target)?).await?;
    match stream.parse(message).await?.code {
        GRANTED => Ok(()),
        code => Err(io::Error::other(format!("it answered with SOCKS error {code}"))),
    }
}

fn counted(bytes: &[u8]) -> io::Result<Vec<u8>> {
    Ok([&[u8::try_from(bytes.len()).map_err(io::Error::other)?], bytes].concat())
}

fn request(Target { name, port }: &Target) -> io::Result<Vec<u8>> {
    let (kind, address) = match name {
        Name::Domain(name) => (DOMAIN, counted(name.as_bytes())?),
        Name::Address(IpAddr::V4(address)) => (IPV4, address.octets().into()),
        Name::Address(IpAddr::V6(address)) => (IPV6, address.octets().into()),
    };
    Ok([&[VERSION, CONNECT, 0, kind][..], &address, &port.to_be_bytes()].concat())
}

/// It names no address of ours, which are none of the command's business.
pub(crate) fn reply(code: u8) -> [u8; 10] {
    [VERSION, code, 0, IPV4, 0, 0, 0, 0, 0, 0]
}

pub(crate) fn methods(bytes: &[u8]) -> Parsed<Vec<u8>> {
    let mut rest = Cursor(bytes);
    rest.expect(VERSION)?;
    Ok((rest.counted(1)?.into(), bytes.len() - rest.0.len()))
}

pub(crate) fn password(bytes: &[u8]) -> Parsed<Vec<u8>> {
    let mut rest = Cursor(bytes);
    rest.expect(LOGIN_VERSION)?;
    let _user = rest.counted(1)?;
    Ok((rest.counted(1)?.into(), bytes.len() - rest.0.len()))
}

pub(crate) fn message(bytes: &[u8]) -> Parsed<Message> {
    let mut rest = Cursor(bytes);
    rest.expect(VERSION)?;
    let code = rest.take(1)?[0];
    rest.expect(0)?;
    let name = match rest.take(1)?[0] {
        IPV4 => <[u8; 4]>::try_from(rest.take(4)?).ok().map(Name::from),
        IPV6 => <[u8; 16]>::try_from(rest.take(16)?).ok().map(Name::from),
        DOMAIN => str::from_utf8(rest.counted(1)?).ok().and_then(|text| Name::parse(text).ok()),
        _ => return Err(Short::Malformed),
    };
    Ok((Message { code, name, port: rest.number(2)? as u16 }, bytes.len() - rest.0.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_read_back_whole_and_not_before() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..2000 {
            let name = match rng.u8(..3) {
                0 => rng.u32(..).to_be_bytes().into(),
                1 => rng.u128(..).to_be_bytes().into(),
                _ => Name::Domain((0..rng.usize(1..64)).map(|_| rng.lowercase()).collect()),
            };
            let target = Target { name, port: rng.u16(..) };
            let mut bytes = request(&target).unwrap();
            let length = bytes.len();
            assert_eq!(message(&bytes[..rng.usize(..length)]), Err(Short::Incomplete));
            bytes.extend((0..rng.usize(..9)).map(|_| rng.u8(..)));
            let expected = Message { code: CONNECT, name: Some(target.name), port: target.port };
            assert_eq!(message(&bytes), Ok((expected, length)));
        }
    }

    #[test]
    fn a_verdict_on_any_bytes_never_depends_on_what_follows() {
        fn check<T: PartialEq + std::fmt::Debug>(
            parse: fn(&[u8]) -> Parsed<T>,
            bytes: &[u8],
        ) -> bool {
            let whole = parse(bytes);
            for early in (0..bytes.len()).map(|cut| parse(&bytes[..cut])) {
                assert!(early == Err(Short::Incomplete) || early == whole, "{bytes:?}");
            }
            whole.is_ok_and(|(_, length)| length <= bytes.len())
        }
        let (mut rng, mut parsed) = (fastrand::Rng::with_seed(5), 0);
        for _ in 0..5000 {
            let mut bytes = vec![VERSION, CONNECT, 0, rng.u8(..5), rng.u8(..12)];
            bytes.extend((0..rng.usize(..20)).map(|_| b"a.1:\0\xff\x01"[rng.usize(..7)]));
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..6);
            parsed += usize::from(check(message, &bytes));
            check(methods, &bytes);
            check(password, &bytes[1..]);
        }
        assert!(parsed > 500, "{parsed}");
    }
}
