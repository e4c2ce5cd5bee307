//! A plan's allowed hosts, ports and sockets, as parts of a recipe.

use provebox_core::text::word;
use provebox_core::{Launch, Plan, Running, SpawnError};
use provebox_egress::{Egress, Proxy};

use crate::Step;
use crate::broker::{Support, has_own_network};
use crate::landlock::ABI_SOCKET_FILES;

/// Has the library serve `plan`'s hosts and ports in the network namespace that `steps` run in.
pub fn open_gate(steps: &mut Vec<Step>, plan: &Plan) {
    if plan.routes().is_empty() || !has_own_network(plan) {
        return;
    }
    // As early as can be, so that the proxy starts while the init does the rest.
    let is_inside = |step: &Step| matches!(step, Step::EnterView | Step::CloseInherited);
    let first = steps.iter().rposition(is_inside).map_or(0, |index| index + 1);
    steps.insert(first, Step::OpenGate(Box::new(plan.routes().clone())));
    steps.push(Step::AwaitGate);
    if let Some(proxy) = Proxy::inside(plan.routes()) {
        announce(steps, plan, &proxy);
    }
}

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

    /// Where it listens.
    pub fn port(&self) -> Option<u16> {
        self.0.as_ref().map(|(_, proxy)| proxy.port)
    }

    /// Tells the command of it.
    pub fn announce(&self, steps: &mut [Step], plan: &Plan) {
        self.0.iter().for_each(|(_, proxy)| announce(steps, plan, proxy));
    }

    /// Keeps it serving for as long as `running` lasts.
    pub fn around(self, running: Box<dyn Running>) -> Box<dyn Running> {
        match self.0 {
            Some((egress, _)) => egress.around(running),
            None => running,
        }
    }
}

/// Tells the command of `proxy`.
pub fn announce(steps: &mut [Step], plan: &Plan, proxy: &Proxy) {
    for step in steps {
        if let Step::Environment(env) = step {
            proxy.announce(plan.routes(), env);
        }
    }
}

/// Refuses an allowed socket where neither Landlock nor the broker can tell it from the host's others.
pub fn check_sockets(plan: &Plan, abi: u32, broker: Support) -> Result<(), SpawnError> {
    match plan
        .allowed_sockets()
        .first()
        .filter(|_| abi < ABI_SOCKET_FILES && broker != Support::Full)
    {
        Some(socket) => Err(SpawnError::Unsupported(format!(
            "--allow-socket {} needs the broker or Linux 7.1, to open one socket and not all; \
             have its server listen on a TCP port, and use --allow-port",
            word(socket)
        ))),
        None => Ok(()),
    }
}
