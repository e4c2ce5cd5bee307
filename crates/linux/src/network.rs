//! A plan's allowed hosts, ports and sockets, as parts of a recipe.

use provebox_core::text::word;
use provebox_core::{Plan, SpawnError};
use provebox_egress::Proxy;

use crate::Step;
use crate::landlock::ABI_SOCKET_FILES;

/// Has the library serve `plan`'s hosts and ports in the network namespace that `steps` run in.
pub fn open_gate(steps: &mut Vec<Step>, plan: &Plan) {
    if plan.routes().is_empty() {
        return;
    }
    // As early as can be, so that the proxy starts while the init does the rest.
    let is_inside = |step: &Step| matches!(step, Step::LoopbackUp | Step::CloseInherited);
    let first = steps.iter().rposition(is_inside).map_or(0, |index| index + 1);
    steps.insert(first, Step::OpenGate(Box::new(plan.routes().clone())));
    steps.push(Step::AwaitGate);
    if let Some(proxy) = Proxy::inside(plan.routes()) {
        announce(steps, plan, &proxy);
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

/// Refuses an allowed socket where Landlock cannot tell it from the host's others.
pub fn check_sockets(plan: &Plan, abi: u32) -> Result<(), SpawnError> {
    match plan.allowed_sockets().first().filter(|_| abi < ABI_SOCKET_FILES) {
        Some(socket) => Err(SpawnError::Unsupported(format!(
            "--allow-socket {} needs Linux 7.1 or later, which can open one socket and not all; \
             have its server listen on a TCP port, and use --allow-port",
            word(socket)
        ))),
        None => Ok(()),
    }
}
