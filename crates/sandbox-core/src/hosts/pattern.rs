//! One rule that allows or denies hosts.

use std::fmt;
use std::net::IpAddr;

use super::name::{Name, Target, WEB_PORTS, split_port};
use crate::Error;
use crate::Flag;
use crate::text::word;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pattern {
    name: Name,
    /// Whether it matches what is beneath the name, in the name's place.
    subdomains: bool,
    port: Option<u16>,
}

impl Pattern {
    /// Reads what was given to `flag`, which is an option or a part of a policy file.
    pub(crate) fn parse(flag: impl fmt::Display, text: &str) -> Result<Self, Error> {
        Pattern::read(text).map_err(|problem| {
            let meant = meant(text).map(|pattern| word(pattern.to_string()));
            let form = meant.as_deref().unwrap_or("HOST, HOST:PORT or '*.DOMAIN'");
            // A URL may hold a password.
            let typed =
                text.rsplit_once('@').map_or(text.to_owned(), |(_, rest)| format!("…@{rest}"));
            let typed: String = typed.chars().take(300).collect();
            Error::invalid(format!("{flag} {}: {problem}; write {flag} {form}", word(typed)))
        })
    }

    pub(super) fn read(text: &str) -> Result<Self, String> {
        if is_range(text) {
            return Err("a range of addresses cannot be a rule".into());
        }
        if text.contains(['/', '@']) {
            return Err("this is a URL, and a rule covers a whole host".into());
        }
        if text.contains(',') {
            return Err("each host needs a rule of its own".into());
        }
        let (host, port) = split_port(text)?;
        let (host, subdomains) = host.strip_prefix("*.").map_or((host, false), |rest| (rest, true));
        if host == "*" {
            return Err(format!(
                "a rule must name a domain ({} open reaches every host)",
                Flag::Net
            ));
        }
        if host.contains('*') {
            return Err("a wildcard can stand only for the start of a name".into());
        }
        let name = Name::parse(host)?;
        match name {
            Name::Address(_) if subdomains => Err("an address has no subdomains".into()),
            // Whoever writes 8080 or 10.1 means a port or a network, and not what libc makes of it.
            Name::Address(_) if !host.contains(':') && host != name.to_string() => Err(format!(
                "an IPv4 address is four decimal numbers, and a lone port is for {}",
                Flag::AllowPort
            )),
            _ => Ok(Pattern { name, subdomains, port }),
        }
    }

    pub(super) fn allows(&self, target: &Target) -> bool {
        self.denies(target) && (self.port.is_some() || WEB_PORTS.contains(&target.port))
    }

    /// With no port, it denies them all.
    pub(super) fn denies(&self, Target { name, port }: &Target) -> bool {
        let covers = match (&self.name, name) {
            (Name::Domain(domain), Name::Domain(name)) if self.subdomains => {
                name.strip_suffix(domain).is_some_and(|start| start.ends_with('.'))
            }
            (ours, theirs) => ours == theirs,
        };
        covers && self.port.is_none_or(|ours| ours == *port)
    }

    /// Whether a rule on requests to this host holds for `target`. With no port it holds on all, and
    /// on one of the web's ports it holds on the other too, which serves the same site.
    pub(crate) fn governs(&self, target: &Target) -> bool {
        let is_web = |port: &u16| WEB_PORTS.contains(port);
        match self.port.filter(is_web).filter(|_| is_web(&target.port)) {
            Some(port) => self.denies(&Target { port, ..target.clone() }),
            None => self.denies(target),
        }
    }

    /// The host, or the domain above the hosts.
    pub(crate) fn name(&self) -> &Name {
        &self.name
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.name.is_loopback()
    }
}

fn is_range(text: &str) -> bool {
    let is_length = |bits: &str| bits.parse::<u8>().is_ok();
    text.split_once('/').is_some_and(|(ip, bits)| ip.parse::<IpAddr>().is_ok() && is_length(bits))
}

/// The rule that was probably meant by a URL, or by a name that starts with a dot.
fn meant(text: &str) -> Option<Pattern> {
    if let Some(domain) = text.strip_prefix('.') {
        return Pattern::read(&format!("*.{domain}")).ok();
    }
    let rest = text.split_once("://").map_or(text, |(_, rest)| rest);
    let authority = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    Pattern::read(authority.trim()).ok().filter(|_| !is_range(text))
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.subdomains { "*." } else { "" }, self.name)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}
