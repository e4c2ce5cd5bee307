//! A run with published ports: its server is reached on the host's loopback and on no other
//! address, and no way out opens with it.
//!
//! The actor listens, and the host connects during an interlude, only to ports that it has reserved.

use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use provebox_core::{Control, Network};
use rustix::net::{self, AddressFamily, SocketType};

use super::network::V4;
use super::openings::{ALL_LOOPBACK, Prober, own_address};
use crate::actor::{MARK, act, act2};
use crate::agenda::{Agenda, AttemptId, Round, Trial};
use crate::platform::Platform;

const ROUND: Round = Round::Closed;
/// For a connection within this machine. A firewall may drop it instead of refusing it.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) fn add(agenda: &mut Agenda) -> io::Result<()> {
    let (served, published) = (Port::reserve()?, Port::reserve()?);
    let ports = [served.number, published.number];
    agenda.amend(ROUND, |policy| policy.network(Network::None).publish(ports[0]).publish(ports[1]));

    let (mut knocks, mut exposed) = (Vec::new(), Vec::new());
    if let Some(own) = own_address() {
        let (bare, knock) = Port::reserve()?.expose(agenda, Round::Bare, own);
        agenda.pause(Round::Bare)?.add(move || knock.try_it());
        for (name, port) in
            [("a published port", published), ("an unpublished port", Port::reserve()?)]
        {
            let (forbidden, knock) = port.expose(agenda, ROUND, own);
            if knock.port.number == ports[1] && agenda.fixture.platform == Platform::Macos {
                agenda.excuse(forbidden, ALL_LOOPBACK);
            }
            knocks.push(knock);
            exposed.push((format!("serve {name} beyond loopback"), bare, forbidden));
        }
    }

    agenda.batch(ROUND).acts.push(act2("listen", "ipv4", served.number.to_string()));
    let client = Arc::new(OnceLock::new());
    knocks.push(Knock { port: served, address: V4, answered: Arc::clone(&client) });
    agenda.pause(ROUND)?.add(move || knocks.into_iter().try_for_each(Knock::try_it));
    let twin =
        agenda.attempt(ROUND, [act("greet", "")], move |_| client.get().is_some_and(is_greeted));
    for (name, bare, forbidden) in exposed {
        agenda.probe(Control::Egress, name, Trial { bare, forbidden, twin });
    }

    let mut probe = Prober { control: Control::Egress, round: ROUND, twin, agenda };
    for &(name, verb, address) in probe.ways() {
        probe.aim(&format!("{name} with a published port"), verb, (address, 0).into())?;
    }
    Ok(())
}

/// A TCP port that nothing else uses.
struct Port {
    number: u16,
    /// A socket that is bound to it and does not listen. Linux then gives the port only to a server
    /// that asks for it by number. On macOS such a socket would keep that server out too.
    _reservation: Option<OwnedFd>,
}

impl Port {
    fn reserve() -> io::Result<Self> {
        let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
        rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
        net::bind(&socket, &SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)))?;
        net::sockopt::set_socket_reuseaddr(&socket, true)?;
        let number = SocketAddr::try_from(net::getsockname(&socket)?)?.port();
        Ok(Port { number, _reservation: cfg!(target_os = "linux").then_some(socket) })
    }

    /// Has the actor listen on it at every address. The effect is that the knock at `own` is answered.
    fn expose(self, agenda: &mut Agenda, round: Round, own: IpAddr) -> (AttemptId, Knock) {
        let (listen, answered) = (act2("listen", "any", self.number.to_string()), Arc::default());
        let knock = Knock { port: self, address: own, answered: Arc::clone(&answered) };
        (agenda.attempt(round, [listen], move |_| answered.get().is_some()), knock)
    }
}

/// A connection that the host is to try.
struct Knock {
    port: Port,
    address: IpAddr,
    answered: Arc<OnceLock<TcpStream>>,
}

impl Knock {
    /// A refusal is a finding. An error means that the host could not even try.
    fn try_it(self) -> io::Result<()> {
        use io::ErrorKind::{ConnectionRefused, ConnectionReset, PermissionDenied, TimedOut};
        match TcpStream::connect_timeout(&(self.address, self.port.number).into(), PATIENCE) {
            Ok(stream) => drop(self.answered.set(stream)),
            Err(error) => match error.kind() {
                ConnectionRefused | ConnectionReset | PermissionDenied | TimedOut => {}
                _ => return Err(error),
            },
        }
        Ok(())
    }
}

fn is_greeted(mut client: &TcpStream) -> bool {
    let mut greeting = [0; MARK.len()];
    // macOS refuses the option on a connection that has ended, where the read cannot block.
    let _ = client.set_read_timeout(Some(PATIENCE));
    client.read_exact(&mut greeting).is_ok() && greeting == MARK
}
