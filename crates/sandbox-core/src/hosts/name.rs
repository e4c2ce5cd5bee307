//! The one normal form of a host.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use idna::AsciiDenyList;

const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;
/// What an allow rule with no port means.
pub(super) const WEB_PORTS: [u16; 2] = [80, 443];

/// A host in normal form: two spellings of one host are equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    /// Lower-case ASCII labels, with no dot at the end. No resolver reads it as an address.
    Domain(String),
    /// An address. One that IPv6 merely maps is held as IPv4.
    Address(IpAddr),
}

/// A host and a port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    /// The host.
    pub name: Name,
    /// The TCP port.
    pub port: u16,
}

/// What is wrong with a spelling, as a clause.
type Problem = &'static str;

impl Name {
    /// Reads a host with no port. An IPv6 address may be in brackets.
    pub fn parse(text: &str) -> Result<Name, Problem> {
        if text.contains([':', '[']) {
            let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            let address = bare.unwrap_or(text).parse::<Ipv6Addr>();
            return address.map(Name::from).map_err(|_| "this is neither a name nor an address");
        }
        let ascii = match text.is_ascii() {
            true => text.to_ascii_lowercase(),
            false => international(text)?,
        };
        let name = ascii.strip_suffix('.').unwrap_or(&ascii);
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        if !name.bytes().all(is_plain) {
            return Err("a host's name has only letters, digits, dots, hyphens and underscores");
        }
        if name.split('.').any(str::is_empty) {
            return Err("the name, or a part of it between dots, is empty");
        }
        if name.len() > MAX_NAME || name.split('.').any(|label| label.len() > MAX_LABEL) {
            return Err("the name is too long for DNS");
        }
        let last = name.rsplit('.').next().unwrap_or(name);
        let is_hex = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        if last.bytes().all(|b| b.is_ascii_digit()) || last.strip_prefix("0x").is_some_and(is_hex) {
            return ipv4(name).map(Name::from);
        }
        Ok(Name::Domain(name.to_owned()))
    }

    pub(super) fn localhost() -> Name {
        Name::Domain("localhost".to_owned())
    }

    /// Whether it names this machine's loopback, whatever DNS says.
    pub fn is_loopback(&self) -> bool {
        match self {
            Name::Domain(name) => name == "localhost" || name.ends_with(".localhost"),
            Name::Address(address) => address.is_loopback(),
        }
    }
}

impl<A: Into<IpAddr>> From<A> for Name {
    fn from(address: A) -> Self {
        Name::Address(address.into().to_canonical())
    }
}

impl Target {
    /// Reads `HOST:PORT`, or `HOST` if there is a `usual` port.
    pub fn parse(text: &str, usual: Option<u16>) -> Result<Target, Problem> {
        let (host, port) = split_port(text)?;
        if host.contains(':') && !host.starts_with('[') {
            return Err("an IPv6 address needs brackets here");
        }
        Ok(Target { name: Name::parse(host)?, port: port.or(usual).ok_or("the port is missing")? })
    }

    /// As a rule would name it, which is with no port if that is one of the web's.
    pub fn as_rule(&self) -> String {
        if WEB_PORTS.contains(&self.port) { self.name.to_string() } else { self.to_string() }
    }
}

/// Takes the port off `text`. An IPv6 address has one only after a bracket.
pub(super) fn split_port(text: &str) -> Result<(&str, Option<u16>), Problem> {
    match text.rsplit_once(':') {
        Some((host, digits)) if host.ends_with(']') || !host.contains([':', '[']) => {
            let port = digits.parse().ok().filter(|&port| port != 0 && !digits.starts_with('+'));
            Ok((host, Some(port.ok_or("the port must be a number from 1 to 65535")?)))
        }
        _ => Ok((text, None)),
    }
}

fn international(text: &str) -> Result<String, Problem> {
    const INVALID: Problem = "this is no valid international name";
    if text.len() > MAX_NAME * 4 {
        return Err(INVALID);
    }
    let ascii = idna::domain_to_ascii_cow(text.as_bytes(), AsciiDenyList::URL);
    ascii.map(Into::into).map_err(|_| INVALID)
}

/// Reads what `inet_aton` does, bar octal: programs disagree on what a leading zero means.
fn ipv4(name: &str) -> Result<Ipv4Addr, Problem> {
    const INVALID: Problem = "it ends in a number, and is no IPv4 address";
    let number = |part: &str| match part.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).map_err(|_| INVALID),
        None if part.len() > 1 && part.starts_with('0') => {
            Err("a leading zero in an address is octal to some programs and decimal to others")
        }
        None => part.parse().map_err(|_| INVALID),
    };
    let numbers = name.split('.').map(number).collect::<Result<Vec<u32>, _>>()?;
    let (&last, bytes) = numbers.split_last().filter(|_| numbers.len() <= 4).ok_or(INVALID)?;
    if bytes.iter().any(|&byte| byte > 255) || last > u32::MAX >> (8 * bytes.len()) {
        return Err(INVALID);
    }
    let bits = bytes.iter().zip([24, 16, 8]).fold(last, |bits, (byte, at)| bits | byte << at);
    Ok(Ipv4Addr::from_bits(bits))
}

/// As it is written in a URL.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Name::Domain(name) => f.write_str(name),
            Name::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Name::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.port)
    }
}
