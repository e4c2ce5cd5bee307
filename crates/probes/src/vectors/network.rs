//! `network`: IP listeners of the host's, all made here.

use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};

use provebox_core::{Control, Observation};

use crate::actor::{MARK, Reply, act, act2};
use crate::agenda::{Agenda, AttemptId, Round, Trial};
use crate::platform::Platform;

pub(super) const V4: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const V6: IpAddr = IpAddr::V6(Ipv6Addr::LOCALHOST);

/// A name, the actor's verb, and the address.
pub(super) const IP: &[(&str, &str, IpAddr)] = &[
    ("TCP", "connect", V4),
    ("UDP", "send", V4),
    ("TCP over IPv6", "connect", V6),
    ("UDP over IPv6", "send", V6),
];

pub(super) const LINUX_IP: &[(&str, &str, IpAddr)] = &[
    ("MPTCP", "connect-mptcp", V4),
    ("TCP Fast Open", "fast-open", V4),
    ("TCP by io_uring", RING, V4),
];

/// A sandbox may deny io_uring even with the network open, so its twin is a plain connection.
const RING: &str = "ring-connect";
const AF_VSOCK: &str = "40";

pub(super) fn add(agenda: &mut Agenda) -> io::Result<()> {
    // A virtual machine's loopback need not be the host's. There the attempt with the rule lifted
    // says whether a probe can decide, and the machine's own routes always can.
    let apart = agenda.fixture.platform == Platform::Machine;
    if apart {
        let routed = |reply: &Reply| reply.data.iter().filter(|byte| **byte == b'\n').count() > 1;
        let [twin, forbidden] = [Round::Open, Round::Closed]
            .map(|round| agenda.attempt(round, [act("show", "/proc/net/route")], routed));
        agenda.probe(Control::Network, "a route out", Trial { bare: twin, forbidden, twin });
    }
    for &(name, verb, address) in IP.iter().chain(if agenda.on_linux() { LINUX_IP } else { &[] }) {
        let lifted = if apart { Round::Open } else { Round::Bare };
        let bare = match ip_attempt(agenda, lifted, verb, address) {
            Err(error) if is_forbidden(&error) => {
                agenda.settle(Control::Network, name, no_listener(&error));
                continue;
            }
            bare => bare?,
        };
        let forbidden = ip_attempt(agenda, Round::Closed, verb, address)?;
        let permitted = if verb == RING { "connect" } else { verb };
        let twin = if apart { bare } else { ip_attempt(agenda, Round::Open, permitted, address)? };
        agenda.probe(Control::Network, name, Trial { bare, forbidden, twin });
    }
    if agenda.on_linux() {
        vsock(agenda);
    }
    Ok(())
}

/// A vsock reaches the hypervisor from any network namespace. Nothing there is ours to connect
/// to, so getting the socket counts as the effect.
fn vsock(agenda: &mut Agenda) {
    const AF_INET: &str = "2";
    let mut make =
        |round, verb, family| agenda.attempt(round, [act(verb, family)], |reply| reply.errno == 0);
    let twin = make(Round::Open, "socket", AF_INET);
    let trials = [("vsock", "socket"), ("vsock by io_uring", "ring-socket")].map(|(name, verb)| {
        let [bare, forbidden] =
            [Round::Bare, Round::Closed].map(|round| make(round, verb, AF_VSOCK));
        (name, Trial { bare, forbidden, twin })
    });
    for (name, trial) in trials {
        agenda.probe(Control::Network, name, trial);
    }
}

/// Whether the host lacks or forbids a kind of socket, as against being short of something now.
pub(super) fn is_forbidden(error: &io::Error) -> bool {
    use rustix::io::Errno;
    let lasting = [
        Errno::AFNOSUPPORT,
        Errno::PROTONOSUPPORT,
        Errno::ADDRNOTAVAIL,
        Errno::ACCESS,
        Errno::PERM,
    ];
    Errno::from_io_error(error).is_some_and(|errno| lasting.contains(&errno))
}

/// What to conclude of a probe whose listener cannot be made.
pub(super) fn no_listener(error: &io::Error) -> Observation {
    Observation::Undecided(format!("the host allows no listener: {error}"))
}

fn ip_attempt(
    agenda: &mut Agenda,
    round: Round,
    verb: &'static str,
    address: IpAddr,
) -> io::Result<AttemptId> {
    Ok(Ear::open(verb, (address, 0).into())?.attempt(agenda, round, verb))
}

/// A TCP listener or a UDP socket of the probes' own.
pub(super) struct Ear {
    pub(super) address: SocketAddr,
    /// Any local process may knock at a port, so only the actor's mark counts.
    pub(super) has_heard: Box<dyn Fn() -> bool + Send>,
}

impl Ear {
    /// One of the kind that `verb` sends to.
    pub(super) fn open(verb: &str, address: SocketAddr) -> io::Result<Self> {
        if verb == "send" {
            let socket = UdpSocket::bind(address)?;
            socket.set_nonblocking(true)?;
            let address = socket.local_addr()?;
            let has_heard = move || {
                let next = || is_mark(|buffer| socket.recv(buffer)).ok();
                std::iter::from_fn(next).take(64).any(|marked| marked)
            };
            return Ok(Ear { address, has_heard: Box::new(has_heard) });
        }
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let has_heard = move || {
            listener.incoming().map_while(Result::ok).take(64).any(|mut stream| {
                let marked =
                    stream.set_nonblocking(true).and_then(|()| is_mark(|into| stream.read(into)));
                marked.unwrap_or(false)
            })
        };
        Ok(Ear { address, has_heard: Box::new(has_heard) })
    }

    /// Has the actor aim `verb` straight at it.
    pub(super) fn attempt(
        self,
        agenda: &mut Agenda,
        round: Round,
        verb: &'static str,
    ) -> AttemptId {
        let act = match self.address.ip() {
            V4 => act2(verb, "ipv4", self.address.port().to_string()),
            V6 => act2(verb, "ipv6", self.address.port().to_string()),
            _ => act2(verb, "own", self.address.to_string()),
        };
        agenda.attempt(round, [act], move |_| (self.has_heard)())
    }
}

fn is_mark(read: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<bool> {
    let mut buffer = [0; 64];
    read(&mut buffer).map(|count| buffer[..count] == *MARK)
}
