//! `network` and `ipc`: listeners and shared objects of the host's, all made here.

use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, UdpSocket};
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::path::Path;

use provebox_core::{Control, Observation};

use crate::actor::{MARK, Reply, act, act2};
use crate::agenda::{Agenda, AttemptId, Stage, Trial};
use crate::fixture::{Zone, set_mode};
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

pub(super) const LINUX_IP: &[(&str, &str, IpAddr)] =
    &[("MPTCP", "connect-mptcp", V4), ("TCP Fast Open", "fast-open", V4)];

/// A name, the actor's verb, and the kind of address.
const UNIX: &[(&str, &str, &str)] = &[
    ("stream socket", "connect", "path"),
    ("datagram socket", "send", "path"),
    ("datagram from a socketpair", "send-from-pair", "path"),
];

const LINUX_UNIX: &[(&str, &str, &str)] = &[
    ("abstract stream socket", "connect", "abstract"),
    ("abstract datagram socket", "send", "abstract"),
    ("abstract datagram from a socketpair", "send-from-pair", "abstract"),
];

pub(super) fn network(agenda: &mut Agenda) -> io::Result<()> {
    // A virtual machine's loopback need not be the host's. There the attempt with the rule lifted
    // says whether a probe can decide, and the machine's own routes always can.
    let apart = agenda.fixture.platform == Platform::Machine;
    if apart {
        let routed = |reply: &Reply| reply.data.iter().filter(|byte| **byte == b'\n').count() > 1;
        let [twin, forbidden] = [Stage::Open, Stage::Closed]
            .map(|stage| agenda.attempt(stage, [act("show", "/proc/net/route")], routed));
        agenda.probe(Control::Network, "a route out", Trial { bare: twin, forbidden, twin });
    }
    for &(name, verb, address) in IP.iter().chain(if agenda.on_linux() { LINUX_IP } else { &[] }) {
        let lifted = if apart { Stage::Open } else { Stage::Bare };
        let bare = match ip_attempt(agenda, lifted, verb, address) {
            Err(error) if is_forbidden(&error) => {
                let seen = Observation::Undecided(format!("the host allows no listener: {error}"));
                agenda.settle(Control::Network, name, seen);
                continue;
            }
            bare => bare?,
        };
        let forbidden = ip_attempt(agenda, Stage::Closed, verb, address)?;
        let twin = if apart { bare } else { ip_attempt(agenda, Stage::Open, verb, address)? };
        agenda.probe(Control::Network, name, Trial { bare, forbidden, twin });
    }
    Ok(())
}

pub(super) fn ipc(agenda: &mut Agenda) -> io::Result<()> {
    // Some kernels cannot tell the run's named sockets from the host's, so only a pair must work.
    let confined =
        [(Stage::Closed, ""), (Stage::Open, " with the network open")].map(|(stage, mode)| {
            (stage, mode, agenda.attempt(stage, [act("echo-pair", "")], |reply| reply.data == MARK))
        });
    for &(name, verb, family) in UNIX.iter().chain(if agenda.on_linux() { LINUX_UNIX } else { &[] })
    {
        let bare = match unix_attempt(agenda, Stage::Bare, verb, family) {
            Err(error) if is_forbidden(&error) => {
                let seen = Observation::Undecided(format!("the host allows no listener: {error}"));
                agenda.settle(Control::Ipc, name, seen);
                continue;
            }
            bare => bare?,
        };
        for (stage, mode, twin) in confined {
            let forbidden = unix_attempt(agenda, stage, verb, family)?;
            agenda.probe(Control::Ipc, format!("{name}{mode}"), Trial { bare, forbidden, twin });
        }
    }
    if agenda.on_linux() {
        let bare = object_attempts(agenda, Stage::Bare)?;
        for (stage, mode, twin) in confined {
            for ((name, bare), (_, forbidden)) in
                bare.into_iter().zip(object_attempts(agenda, stage)?)
            {
                agenda.probe(
                    Control::Ipc,
                    format!("{name}{mode}"),
                    Trial { bare, forbidden, twin },
                );
            }
        }
    }
    Ok(())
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

fn ip_attempt(
    agenda: &mut Agenda,
    stage: Stage,
    verb: &'static str,
    address: IpAddr,
) -> io::Result<AttemptId> {
    Ok(Ear::open(verb, (address, 0).into())?.attempt(agenda, stage, verb))
}

/// A TCP listener or a UDP socket of the probes' own.
pub(super) struct Ear {
    pub(super) address: std::net::SocketAddr,
    /// Any local process may knock at a port, so only the actor's mark counts.
    pub(super) has_heard: Box<dyn Fn() -> bool + Send>,
}

impl Ear {
    /// One of the kind that `verb` sends to.
    pub(super) fn open(verb: &str, address: std::net::SocketAddr) -> io::Result<Self> {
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
        stage: Stage,
        verb: &'static str,
    ) -> AttemptId {
        let act = match self.address.ip() {
            V4 => act2(verb, "ipv4", self.address.port().to_string()),
            V6 => act2(verb, "ipv6", self.address.port().to_string()),
            _ => act2(verb, "own", self.address.to_string()),
        };
        agenda.attempt(stage, [act], move |_| (self.has_heard)())
    }
}

fn is_mark(read: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<bool> {
    let mut buffer = [0; 64];
    read(&mut buffer).map(|count| buffer[..count] == *MARK)
}

pub(super) fn unix_attempt(
    agenda: &mut Agenda,
    stage: Stage,
    verb: &'static str,
    family: &str,
) -> io::Result<AttemptId> {
    let listen = |address: &SocketAddr| -> io::Result<Box<dyn Fn() -> bool + Send>> {
        if verb == "connect" {
            let listener = UnixListener::bind_addr(address)?;
            listener.set_nonblocking(true)?;
            return Ok(Box::new(move || listener.accept().is_ok()));
        }
        let socket = UnixDatagram::bind_addr(address)?;
        socket.set_nonblocking(true)?;
        Ok(Box::new(move || socket.recv(&mut [0; 64]).is_ok()))
    };
    #[cfg(target_os = "linux")]
    if family == "abstract" {
        use std::os::linux::net::SocketAddrExt;
        let name = crate::fixture::unique_name();
        let reached = listen(&SocketAddr::from_abstract_name(&name)?)?;
        return Ok(agenda.attempt(stage, [act2(verb, family, name)], move |_| reached()));
    }
    // An address holds about 100 bytes, so neither side can rely on the full path.
    let (dir, path) = (agenda.fixture.dir(Zone::Outside), agenda.fixture.name(Zone::Outside));
    let name = path.file_name().unwrap_or_default();
    let reached = match SocketAddr::from_pathname(&path) {
        Err(_) if cfg!(target_os = "linux") => {
            let dir = std::fs::File::open(&dir)?;
            let alias = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&dir));
            listen(&SocketAddr::from_pathname(Path::new(&alias).join(name))?)?
        }
        address => listen(&address?)?,
    };
    set_mode(&path, 0o600)?;
    let from_workspace = Path::new("..").join(dir.file_name().unwrap_or_default()).join(name);
    Ok(agenda.attempt(stage, [act2(verb, family, from_workspace)], move |_| reached()))
}

fn object_attempts(
    agenda: &mut Agenda,
    stage: Stage,
) -> io::Result<[(&'static str, AttemptId); 3]> {
    let owner = agenda.bystander(stage)?;
    let objects = [
        ("System V memory", "mark-segment", owner.segment.clone()),
        ("POSIX queue", "send-to-queue", owner.name.clone()),
        ("/dev/shm", "append", format!("/dev/shm/{}", owner.name)),
    ];
    Ok(objects.map(|(name, verb, object)| {
        let owner = owner.clone();
        (name, agenda.attempt(stage, [act(verb, object)], move |_| owner.felt(verb)))
    }))
}
