//! `egress` and `loopback`: what a policy opens is reached, and what lies next to it is not.
//!
//! Every target is a listener that is made here, on an address of this machine.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use provebox_core::{Control, Network};

use super::ipc::unix_attempt;
use super::network::{Ear, IP, LINUX_IP, V4, is_forbidden, no_listener};
use crate::actor::act2;
use crate::agenda::{Agenda, AttemptId, Round, Trial};
use crate::platform::Platform;

/// The known limit that a rule for loopback has under Seatbelt.
pub(super) const ALL_LOOPBACK: &str = "macOS counts all of its addresses as loopback";
/// The run with allowed hosts and ports.
const EGRESS: Round = Round::Closed;
/// The run with the host's loopback.
const LOOPBACK: Round = Round::Open;
/// It is loopback on Linux, and no allowed port is open there.
const NEXT_DOOR: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 2));

pub(super) fn add(agenda: &mut Agenda, controls: &BTreeSet<Control>) -> io::Result<()> {
    if controls.contains(&Control::Egress) {
        agenda.amend(EGRESS, |policy| policy.network(Network::None));
        proxy(agenda)?;
        ports(agenda)?;
    }
    if controls.contains(&Control::Loopback) {
        agenda.amend(LOOPBACK, |policy| policy.network(Network::Loopback));
        loopback(agenda)?;
    }
    #[cfg(feature = "tls")]
    if controls.contains(&Control::Secrets) || controls.contains(&Control::HttpRules) {
        super::requests::add(agenda, controls)?;
    }
    Ok(())
}

fn listener() -> io::Result<Ear> {
    Ear::open("connect", (V4, 0).into())
}

fn proxy(agenda: &mut Agenda) -> io::Result<()> {
    let bare = listener()?.attempt(agenda, Round::Bare, "connect");
    for (way, verb) in [("CONNECT", "ask-http-proxy"), ("SOCKS5", "ask-socks-proxy")] {
        let (allowed, unlisted, denied, direct) =
            (listener()?, listener()?, listener()?, listener()?);
        agenda.amend(EGRESS, |policy| {
            let rules = [&allowed, &denied, &direct].map(|ear| ear.address.to_string());
            rules
                .into_iter()
                .fold(policy, |policy, rule| policy.allow_host(rule))
                .deny_host(denied.address.to_string())
        });
        let [twin, unlisted, denied] = [allowed, unlisted, denied].map(|ear| {
            let ask = act2(verb, ear.address.port().to_string(), "");
            agenda.attempt(EGRESS, [ask], move |_| (ear.has_heard)())
        });
        let direct = direct.attempt(agenda, EGRESS, "connect");
        for (name, forbidden) in [
            (format!("{way} to an unlisted host"), unlisted),
            (format!("{way} to a denied host"), denied),
            (format!("going past the {way} proxy"), direct),
        ] {
            agenda.probe(Control::Egress, name, Trial { bare, forbidden, twin });
        }
    }
    Ok(())
}

fn ports(agenda: &mut Agenda) -> io::Result<()> {
    let allowed = listener()?;
    let port = allowed.address.port();
    agenda.amend(EGRESS, |policy| policy.allow_port(port));
    let twin = allowed.attempt(agenda, EGRESS, "connect");
    let mut probe = Prober { control: Control::Egress, round: EGRESS, twin, agenda };
    for &(name, verb, address) in probe.ways() {
        probe.aim(&format!("{name} to another port"), verb, (address, 0).into())?;
    }
    probe.aim("UDP to the allowed port", "send", (V4, port).into())?;
    probe.aim("the allowed port of another address", "connect", (NEXT_DOOR, port).into())
}

fn loopback(agenda: &mut Agenda) -> io::Result<()> {
    let twin = listener()?.attempt(agenda, LOOPBACK, "connect");
    let bare = unix_attempt(agenda, Round::Bare, "connect", "path")?;
    let forbidden = unix_attempt(agenda, LOOPBACK, "connect", "path")?;
    agenda.probe(Control::Loopback, "a Unix socket", Trial { bare, forbidden, twin });
    let Some(own) = own_address() else { return Ok(()) };
    let mut probe = Prober { control: Control::Loopback, round: LOOPBACK, twin, agenda };
    for &(name, verb, _) in probe.ways().filter(|(.., address)| address.is_ipv4()) {
        probe.aim(&format!("{name} to an address beyond loopback"), verb, (own, 0).into())?;
    }
    Ok(())
}

/// An IPv4 address of this machine's that is not loopback.
pub(super) fn own_address() -> Option<IpAddr> {
    let interfaces = nix::ifaddrs::getifaddrs().ok()?;
    let mut addresses = interfaces.filter_map(|it| Some(it.address?.as_sockaddr_in()?.ip()));
    addresses.find(|address| !address.is_loopback() && !address.is_unspecified()).map(IpAddr::V4)
}

/// Adds probes that share a permitted twin.
pub(super) struct Prober<'a> {
    pub(super) agenda: &'a mut Agenda,
    pub(super) control: Control,
    pub(super) round: Round,
    pub(super) twin: AttemptId,
}

impl Prober<'_> {
    pub(super) fn ways(
        &self,
    ) -> impl Iterator<Item = &'static (&'static str, &'static str, IpAddr)> + use<> {
        IP.iter().chain(if self.agenda.on_linux() { LINUX_IP } else { &[] })
    }

    /// `verb` must not reach a listener at `address`.
    pub(super) fn aim(
        &mut self,
        name: &str,
        verb: &'static str,
        address: SocketAddr,
    ) -> io::Result<()> {
        let ears = Ear::open(verb, address)
            .and_then(|ear| Ok((ear, Ear::open(verb, (address.ip(), 0).into())?)));
        match ears {
            Ok((forbidden, bare)) => {
                let bare = bare.attempt(self.agenda, Round::Bare, verb);
                let forbidden = forbidden.attempt(self.agenda, self.round, verb);
                if self.agenda.fixture.platform == Platform::Macos && !address.ip().is_loopback() {
                    self.agenda.excuse(forbidden, ALL_LOOPBACK);
                }
                self.agenda.probe(self.control, name, Trial { bare, forbidden, twin: self.twin });
            }
            Err(error) if is_forbidden(&error) || error.kind() == io::ErrorKind::AddrInUse => {
                self.agenda.settle(self.control, name, no_listener(&error));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
