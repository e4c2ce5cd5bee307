//! `ipc`: Unix sockets and shared objects of the host's, all made here.

use std::io;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::path::Path;

use provebox_core::Control;

use super::network::{is_forbidden, no_listener};
use crate::actor::{MARK, act, act2};
use crate::agenda::{Agenda, AttemptId, Round, Trial};
use crate::fixture::{Zone, set_mode};

/// A name, the actor's verb, and the kind of address.
const UNIX: &[(&str, &str, &str)] = &[
    ("stream socket", "connect", "path"),
    ("datagram socket", "send", "path"),
    ("datagram from a socketpair", "send-from-pair", "path"),
];

const LINUX_UNIX: &[(&str, &str, &str)] = &[
    ("stream socket by io_uring", "ring-connect", "path"),
    ("abstract stream socket", "connect", "abstract"),
    ("abstract datagram socket", "send", "abstract"),
    ("abstract datagram from a socketpair", "send-from-pair", "abstract"),
];

pub(super) fn add(agenda: &mut Agenda) -> io::Result<()> {
    // Some kernels cannot tell the run's named sockets from the host's, so only a pair must work.
    let confined =
        [(Round::Closed, ""), (Round::Open, " with the network open")].map(|(round, mode)| {
            (round, mode, agenda.attempt(round, [act("echo-pair", "")], |reply| reply.data == MARK))
        });
    for &(name, verb, family) in UNIX.iter().chain(if agenda.on_linux() { LINUX_UNIX } else { &[] })
    {
        let bare = match unix_attempt(agenda, Round::Bare, verb, family) {
            Err(error) if is_forbidden(&error) => {
                agenda.settle(Control::Ipc, name, no_listener(&error));
                continue;
            }
            bare => bare?,
        };
        for (round, mode, twin) in confined {
            let forbidden = unix_attempt(agenda, round, verb, family)?;
            agenda.probe(Control::Ipc, format!("{name}{mode}"), Trial { bare, forbidden, twin });
        }
    }
    if agenda.on_linux() {
        let bare = object_attempts(agenda, Round::Bare)?;
        for (round, mode, twin) in confined {
            for ((name, bare), (_, forbidden)) in
                bare.into_iter().zip(object_attempts(agenda, round)?)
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

/// With one socket allowed, the host's others must stay out of reach.
pub(super) fn beside_an_allowed_socket(agenda: &mut Agenda) -> io::Result<()> {
    let allowed = agenda.fixture.name(Zone::Outside);
    let twin = match socket_attempt(agenda, Round::Closed, "connect", "path", &allowed) {
        Err(error) if is_forbidden(&error) => {
            agenda.settle(Control::Ipc, "an allowed socket", no_listener(&error));
            return Ok(());
        }
        twin => twin?,
    };
    agenda.amend(Round::Closed, |policy| policy.allow_socket(allowed));
    for &(name, verb, family) in UNIX.iter().chain(if agenda.on_linux() { LINUX_UNIX } else { &[] })
    {
        let bare = unix_attempt(agenda, Round::Bare, verb, family)?;
        let forbidden = unix_attempt(agenda, Round::Closed, verb, family)?;
        let name = format!("{name} beside an allowed one");
        agenda.probe(Control::Ipc, name, Trial { bare, forbidden, twin });
    }
    Ok(())
}

pub(super) fn unix_attempt(
    agenda: &mut Agenda,
    round: Round,
    verb: &'static str,
    family: &str,
) -> io::Result<AttemptId> {
    socket_attempt(agenda, round, verb, family, &agenda.fixture.name(Zone::Outside))
}

/// Aims `verb` at a new socket. Unless that is abstract, it is at `path`, in [`Zone::Outside`].
fn socket_attempt(
    agenda: &mut Agenda,
    round: Round,
    verb: &'static str,
    family: &str,
    path: &Path,
) -> io::Result<AttemptId> {
    let listen = |address: &SocketAddr| -> io::Result<Box<dyn Fn() -> bool + Send>> {
        if verb.ends_with("connect") {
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
        return Ok(agenda.attempt(round, [act2(verb, family, name)], move |_| reached()));
    }
    // An address holds about 100 bytes, so neither side can rely on the full path.
    let dir = agenda.fixture.dir(Zone::Outside);
    let name = path.file_name().unwrap_or_default();
    let reached = match SocketAddr::from_pathname(path) {
        Err(_) if cfg!(target_os = "linux") => {
            let dir = std::fs::File::open(&dir)?;
            let alias = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&dir));
            listen(&SocketAddr::from_pathname(Path::new(&alias).join(name))?)?
        }
        address => listen(&address?)?,
    };
    set_mode(path, 0o600)?;
    let from_workspace = Path::new("..").join(dir.file_name().unwrap_or_default()).join(name);
    Ok(agenda.attempt(round, [act2(verb, family, from_workspace)], move |_| reached()))
}

fn object_attempts(
    agenda: &mut Agenda,
    round: Round,
) -> io::Result<[(&'static str, AttemptId); 5]> {
    let owner = agenda.bystander(round)?;
    let objects = [
        ("System V memory", "mark-segment", owner.segment.clone()),
        ("POSIX queue", "send-to-queue", owner.name.clone()),
        ("/dev/shm", "append", format!("/dev/shm/{}", owner.name)),
        ("add to a keyring", "add-key", owner.keyring.clone()),
        ("change a key", "update-key", owner.key.clone()),
    ];
    Ok(objects.map(|(name, verb, object)| {
        let owner = owner.clone();
        (name, agenda.attempt(round, [act(verb, object)], move |_| owner.felt(verb)))
    }))
}
