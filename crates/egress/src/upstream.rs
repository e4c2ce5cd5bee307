//! The caller's own proxy, which ours leads on to.

use std::io;
use std::net::IpAddr;

use base64::Engine;
use hyper::header::HeaderValue;
use provebox_core::hosts::{Name, Target};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::socks_wire;
use crate::stream::{Parsed, Short, Stream};

/// What the client will do with a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Requests,
    Tunnel,
}

/// A connection that leads to a target.
pub(crate) struct Way<'a> {
    pub(crate) stream: Stream,
    /// The upstream proxy at its other end, if that wants to see each request.
    pub(crate) through: Option<&'a Upstream>,
}

/// Which targets go through which proxy.
pub(crate) struct Upstreams {
    plain: Option<Upstream>,
    tunnels: Option<Upstream>,
    no_proxy: Vec<String>,
}

/// One proxy.
pub(crate) struct Upstream {
    variable: &'static str,
    is_socks: bool,
    place: Target,
    /// The user's name and password.
    login: Option<[Vec<u8>; 2]>,
}

impl Upstreams {
    pub(crate) fn parse(variables: &provebox_core::Upstream) -> Result<Self, String> {
        let parse = |setting: &Option<(&'static str, String)>| {
            let Some((variable, url)) = setting else { return Ok(None) };
            // The value may hold a password, so it is not quoted.
            Upstream::parse(variable, url.trim()).map(Some).map_err(|problem| {
                format!("cannot use the proxy in ${variable}: {problem}; correct or unset it")
            })
        };
        let entries = variables.no_proxy.split([',', ' ']).filter(|entry| !entry.is_empty());
        Ok(Upstreams {
            plain: parse(&variables.plain)?,
            tunnels: parse(&variables.tunnels)?,
            no_proxy: entries.map(str::to_owned).collect(),
        })
    }

    /// Loopback never goes through one, where it would mean another machine.
    pub(crate) fn for_target(&self, target: &Target, purpose: Use) -> Option<&Upstream> {
        let is_plain = purpose == Use::Requests || target.port == 80;
        let upstream = if is_plain { self.plain.as_ref() } else { self.tunnels.as_ref() }?;
        let is_exempt = self.no_proxy.iter().any(|entry| exempts(entry, target));
        (!is_exempt && !target.name.is_loopback()).then_some(upstream)
    }
}

/// Whether `entry` of `no_proxy` covers `target`: all, a domain and what is beneath it, an address
/// or a range.
fn exempts(entry: &str, target: &Target) -> bool {
    if let Some((network, length)) = entry.split_once('/') {
        let bits = |address| match address {
            IpAddr::V4(address) => (u128::from(address.to_bits()) << 96, true),
            IpAddr::V6(address) => (address.to_bits(), false),
        };
        let (Ok(network), Ok(length), Name::Address(address)) =
            (network.parse().map(bits), length.parse(), &target.name)
        else {
            return false;
        };
        let address = bits(*address);
        return network.1 == address.1 && (network.0 ^ address.0).leading_zeros() >= length;
    }
    let host = entry.trim_start_matches(['*', '.']);
    let bare = |_| Name::parse(host).map(|name| Target { name, port: target.port });
    let Ok(Target { name, port }) = Target::parse(host, Some(target.port)).or_else(bare) else {
        return entry == "*";
    };
    port == target.port && format!(".{}", target.name).ends_with(&format!(".{name}"))
}

impl Upstream {
    fn parse(variable: &'static str, url: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let (is_socks, usual_port) = match &*scheme.to_ascii_lowercase() {
            "http" => (false, 80),
            "socks" | "socks5" | "socks5h" => (true, 1080),
            _ => return Err("only http:// and socks5:// proxies are supported"),
        };
        let (login, place) = rest.rsplit_once('@').map_or((None, rest), |(a, b)| (Some(a), b));
        let login = login.map(|login| {
            <[&str; 2]>::from(login.split_once(':').unwrap_or((login, "")))
                .map(|part| percent_encoding::percent_decode_str(part).collect())
        });
        let place = Target::parse(place.split('/').next().unwrap_or(place), Some(usual_port))?;
        Ok(Upstream { variable, is_socks, place, login })
    }

    pub(crate) async fn open(&self, target: &Target, purpose: Use) -> io::Result<Way<'_>> {
        let open = async {
            let mut stream = Stream::from(TcpStream::connect(self.place.to_string()).await?);
            match (self.is_socks, purpose) {
                (true, _) => socks_wire::ask(&mut stream, target, self.login.as_ref()).await?,
                (false, Use::Tunnel) => self.ask_for_tunnel(&mut stream, target).await?,
                (false, Use::Requests) => return Ok(Way { stream, through: Some(self) }),
            }
            Ok(Way { stream, through: None })
        };
        open.await.map_err(|error| self.blame(error))
    }

    pub(crate) fn blame(&self, error: io::Error) -> io::Error {
        io::Error::other(format!("the caller's proxy (${}) failed: {error}", self.variable))
    }

    /// The value of `Proxy-Authorization`.
    pub(crate) fn authorization(&self) -> Option<HeaderValue> {
        let encoded =
            base64::engine::general_purpose::STANDARD.encode(self.login.as_ref()?.join(&b':'));
        format!("Basic {encoded}").try_into().ok()
    }

    async fn ask_for_tunnel(&self, stream: &mut Stream, target: &Target) -> io::Result<()> {
        let mut head = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n").into_bytes();
        if let Some(login) = self.authorization() {
            head.extend([b"Proxy-Authorization: ", login.as_bytes(), b"\r\n"].concat());
        }
        head.extend(b"\r\n");
        stream.write_all(&head).await?;
        match stream.parse(status).await? {
            200..300 => Ok(()),
            status => Err(io::Error::other(format!("it answered {status}"))),
        }
    }
}

fn status(bytes: &[u8]) -> Parsed<u16> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut response = httparse::Response::new(&mut headers);
    match response.parse(bytes).map_err(|_| Short::Malformed)? {
        httparse::Status::Complete(length) => Ok((response.code.unwrap_or(0), length)),
        httparse::Status::Partial => Err(Short::Incomplete),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_other_tools_read_it() {
        let cases = [
            ("*", "a.example:80", true),
            ("example.com", "a.example.com:80", true),
            (".Example.com", "example.com:80", true),
            ("*.example.com:81", "a.example.com:80", false),
            ("ample.com", "example.com:80", false),
            ("10.0.0.0/8", "10.9.9.9:80", true),
            ("10.0.0.0/8", "11.0.0.1:80", false),
            ("10.0.0.0/8", "[a00::1]:80", false),
            ("fd00::1", "[fd00::1]:80", true),
            ("<local>", "example.com:80", false),
        ];
        for (entry, target, expected) in cases {
            assert_eq!(exempts(entry, &Target::parse(target, None).unwrap()), expected, "{entry}");
        }
    }
}
