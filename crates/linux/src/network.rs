//! A plan's allowed hosts, ports and sockets, where no network namespace carries them.

use provebox_core::text::word;
use provebox_core::{Launch, Plan, Running, SpawnError};
use provebox_egress::Egress;
pub use provebox_egress::Proxy;

use crate::broker::Support;
use crate::landlock::ABI_SOCKET_FILES;

/// The proxy of a run that shares the host's network, if the run has one.
pub struct HostProxy(Option<(Egress, Proxy)>);

impl HostProxy {
    /// Starts one if `plan` allows a host and the run `shares` the host's network.
    pub fn start(plan: &Plan, launch: &Launch, shares: bool) -> Result<Self, SpawnError> {
        Ok(HostProxy(if shares {
            Egress::on_host(plan.routes(), launch.denials.clone())?
        } else {
            None
        }))
    }

    /// Where it listens, and how to log in.
    pub fn address(&self) -> Option<&Proxy> {
        self.0.as_ref().map(|(_, proxy)| proxy)
    }

    /// Keeps it serving for as long as `running` lasts.
    pub fn around(self, running: Box<dyn Running>) -> Box<dyn Running> {
        match self.0 {
            Some((egress, _)) => egress.around(running),
            None => running,
        }
    }
}

/// Refuses an allowed socket where neither Landlock nor the broker can tell it from the host's others.
pub fn check_sockets(plan: &Plan, abi: u32, broker: Support) -> Result<(), SpawnError> {
    let cause = match broker {
        Support::None(why) if !why.is_empty() => format!(" ({why})"),
        _ => String::new(),
    };
    match plan
        .allowed_sockets()
        .first()
        .filter(|_| abi < ABI_SOCKET_FILES && broker != Support::Full)
    {
        Some(socket) => Err(SpawnError::Unsupported(format!(
            "--allow-socket {} needs the broker or Linux 7.1, to open one socket and not all{cause}; \
             have its server listen on a TCP port, and use --allow-port",
            word(socket)
        ))),
        None => Ok(()),
    }
}
