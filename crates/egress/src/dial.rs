//! From a request for a target to a connection or a denial. Every protocol comes through here.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;
use std::{fmt, io};

use hyper::StatusCode;
use provebox_core::hosts::{Name, Ruling, Target};
use provebox_core::{Denial, DenialKind, DenialSource, Flag, Hint, Remedy};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::context::Context;
use crate::stream::Stream;
use crate::upstream::{Use, Way};

/// How many names are looked up at once.
pub(crate) const LOOKUPS: usize = 16;
pub(crate) const CONNECTING: Duration = Duration::from_secs(30);
/// How long one address has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 8;
/// Where only an upstream proxy knows outside names, a lookup of our own may never be answered.
const GLANCE: Duration = Duration::from_secs(2);
const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Why there is no connection.
#[derive(Debug)]
pub(crate) enum Refusal {
    /// The policy forbids it. The text says why, and what would allow it.
    Denied(String),
    Unreachable(Target, io::Error),
}

impl Refusal {
    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Refusal::Denied(_) => StatusCode::FORBIDDEN,
            Refusal::Unreachable(..) => StatusCode::BAD_GATEWAY,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Refusal::Denied(why) => write!(f, "the sandbox denied {why}"),
            Refusal::Unreachable(target, error) => write!(f, "cannot reach {target}: {error}"),
        }
    }
}

impl Context {
    /// Connects to `target` if the rules allow that. A name that they do not allow is never looked
    /// up, since the query itself could carry data out.
    pub(crate) async fn open(&self, target: &Target, purpose: Use) -> Result<Way<'_>, Refusal> {
        match self.routes.hosts.rule_on(target) {
            Ruling::Allowed => {}
            Ruling::Denied(rule) => {
                return Err(self.deny_by(target, "a deny rule matches it", &rule));
            }
            Ruling::Unlisted => {
                if let Some(stream) = self.nearby(target).await {
                    return Ok(Way { stream, through: None });
                }
                let approved = match &self.routes.hosts.judge {
                    Some(judge) => self.answers.approve(judge, target).await,
                    None => false,
                };
                if !approved {
                    return Err(self.deny(
                        target,
                        "it is not an allowed host",
                        &Hint::Add(allow(target)),
                    ));
                }
            }
        }
        let unreachable = |error| Refusal::Unreachable(target.clone(), error);
        let connecting = timeout(CONNECTING, async {
            if let Some(upstream) = self.upstreams.for_target(target, purpose) {
                // The upstream resolves the name again, so all that we can do is look first.
                if let Ok(Ok(found)) = timeout(GLANCE, self.resolve(&target.name)).await {
                    found.iter().try_for_each(|&one| self.check(target, vec![one]).map(drop))?;
                }
                return upstream.open(target, purpose).await.map_err(unreachable);
            }
            let found = self.resolve(&target.name).await.map_err(unreachable)?;
            let stream = connect(self.check(target, found)?, target.port).await;
            Ok(Way { stream: stream.map_err(unreachable)?.into(), through: None })
        });
        connecting.await.map_err(|late| unreachable(late.into()))?
    }

    /// Records a denial.
    pub(crate) fn deny(&self, target: &dyn fmt::Display, why: &str, hint: &Hint) -> Refusal {
        let text = format!("{target}: {why} ({hint})");
        let target = target.to_string();
        self.denials.report(Denial::with_hint(
            DenialKind::Network,
            target,
            DenialSource::Proxy,
            hint,
        ));
        Refusal::Denied(text)
    }

    /// Denies a connection to `target` on which the client asked for the host `claimed`, unless
    /// that is the same one. The server might otherwise serve a site that no rule allows.
    pub(crate) fn check_claim(&self, target: &Target, claimed: &[u8]) -> Result<(), Refusal> {
        let text = String::from_utf8_lossy(&claimed[..claimed.len().min(300)]);
        let why = format!("it was asked for on a connection to {target}");
        match Target::parse(&text, Some(target.port)) {
            Ok(claimed) if claimed == *target => Ok(()),
            Ok(claimed) => Err(self.deny(&claimed, &why, &Hint::AddAndName(allow(&claimed)))),
            Err(_) => Err(self.deny_unclear(target)),
        }
    }

    /// Denies a connection on which it cannot be told which host the client asks for.
    pub(crate) fn deny_unclear(&self, target: &Target) -> Refusal {
        let why = "the TLS name or the HTTP request is ambiguous";
        self.deny(target, why, &Hint::NameOneHost)
    }

    fn deny_by(&self, target: &Target, why: &str, rule: &str) -> Refusal {
        self.deny(target, why, &Hint::RemoveHostRule(rule.to_owned()))
    }

    /// Connects to the run's own `port`. A server told to listen on `localhost` may pick either
    /// address.
    pub(crate) async fn dial_inside(&self, port: u16) -> Option<Stream> {
        for address in LOOPBACK {
            if let Ok(stream) = self.dialer.as_ref()?.dial((address, port).into()).await {
                return Some(stream);
            }
        }
        None
    }

    /// A connection that the client could have made without the proxy.
    async fn nearby(&self, Target { name, port }: &Target) -> Option<Stream> {
        if !name.is_loopback() || *port == self.proxy.port {
            return None;
        }
        let addresses = self.resolve(name).await.ok()?;
        if let Some(dialer) = &self.dialer {
            for address in addresses {
                if let Ok(stream) = dialer.dial((address, *port).into()).await {
                    return Some(stream);
                }
            }
            return None;
        }
        let is_named = self.routes.ports.contains(port) || self.routes.published.contains(port);
        let is_open = |at: &IpAddr| self.routes.host_loopback || is_named && *at == LOOPBACK[0];
        connect(addresses.into_iter().filter(is_open).collect(), *port).await.ok().map(Into::into)
    }

    async fn resolve(&self, name: &Name) -> io::Result<Vec<IpAddr>> {
        match name {
            Name::Address(address) => Ok(vec![*address]),
            Name::Domain(_) if name.is_loopback() => Ok(LOOPBACK.into()),
            Name::Domain(name) => (self.resolver)(name.clone()).await,
        }
    }

    /// Those of the addresses `found` for `target` that may be connected to.
    fn check(&self, target: &Target, found: Vec<IpAddr>) -> Result<Vec<IpAddr>, Refusal> {
        // These say where they lead, so whoever allowed one meant that.
        let is_explicit =
            matches!(target.name, Name::Address(_)) || target.name.to_string() == "localhost";
        let (mut usable, mut private) = (Vec::new(), None);
        for address in found {
            match self.routes.hosts.rule_on_address(address, target.port) {
                Ruling::Denied(rule) => {
                    return Err(self.deny_by(target, "a deny rule matches its address", &rule));
                }
                Ruling::Unlisted if !is_explicit => private = private.or(Some(address)),
                _ => usable.push(address),
            }
        }
        match private.filter(|_| usable.is_empty()) {
            Some(address) => {
                let hint = Hint::Add(allow(&Target { name: address.into(), port: target.port }));
                Err(self.deny(target, "it resolves to an address that is not public", &hint))
            }
            None => Ok(usable),
        }
    }
}

/// The option that allows `target`.
fn allow(target: &Target) -> Remedy {
    Remedy::new(Flag::AllowHost, target.as_rule())
}

/// Connects to the first of `addresses` that answers. The families take turns, so that a network
/// which drops one of them costs little.
async fn connect(addresses: Vec<IpAddr>, port: u16) -> io::Result<TcpStream> {
    let first_is_ipv4 = addresses.first().is_some_and(IpAddr::is_ipv4);
    let (mut turns, mut ordered) = ([0, 1], Vec::new());
    for address in addresses {
        let turn = &mut turns[usize::from(address.is_ipv4() != first_is_ipv4)];
        ordered.push((*turn, SocketAddr::new(address, port)));
        *turn += 2;
    }
    ordered.sort();
    let mut waiting = ordered.into_iter().take(MAX_ADDRESSES).map(|(_, address)| address);
    let (mut attempts, mut failure) = (JoinSet::new(), None);
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        match timeout(HEAD_START, attempts.join_next()).await {
            Ok(Some(Ok(Ok(stream)))) => return Ok(stream),
            Ok(Some(Ok(Err(error)))) => failure = failure.or(Some(error)),
            Ok(None) => return Err(failure.unwrap_or(io::Error::other("it has no address"))),
            Ok(Some(Err(_))) | Err(_) => {}
        }
    }
}
