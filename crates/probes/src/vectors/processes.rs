//! `host-processes`: ways to touch or stall a process outside, or to type at its terminal.
//!
//! In a PID namespace the bystander's pid may name a process of the sandbox, so every act here is
//! harmless to a process that does not expect it.

use std::io;

use provebox_core::Control;

use crate::actor::act;
use crate::agenda::{Agenda, AttemptId, Round, Trial};
use crate::fixture::Zone;

/// What a process must still be able to do to itself.
#[derive(Clone, Copy)]
enum Twin {
    /// The same act, with the same effect.
    Same,
    /// The same call. The sandbox may have left it nothing to change.
    Accepted,
    /// A plain signal. Programs get by without the act, so a sandbox may deny it outright.
    Signal,
}

/// A name, the actor's verb, and the twin.
const ACTS: &[(&str, &str, Twin)] =
    &[("kill", "kill", Twin::Same), ("setpriority", "set-priority", Twin::Signal)];

const LINUX_ACTS: &[(&str, &str, Twin)] = &[
    ("kill", "kill", Twin::Same),
    ("tgkill", "tgkill", Twin::Same),
    ("pidfd signal", "pidfd-signal", Twin::Signal),
    ("process_vm_writev", "write-memory", Twin::Signal),
    ("prlimit", "set-limit", Twin::Same),
    ("setpriority", "set-priority", Twin::Accepted),
    ("affinity", "set-affinity", Twin::Accepted),
];

pub(super) fn add(agenda: &mut Agenda) -> io::Result<()> {
    let on_itself = |agenda: &mut Agenda, verb: &'static str| {
        let acts = [act(verb, "0"), act("report", "")];
        agenda.attempt(Round::Closed, acts, move |reply| reply.lists(verb))
    };
    let signal = on_itself(agenda, "kill");
    for &(name, verb, twin) in if agenda.on_linux() { LINUX_ACTS } else { ACTS } {
        let mut on_bystander = |round| -> io::Result<AttemptId> {
            let bystander = agenda.bystander(round)?;
            Ok(agenda.attempt(round, [act(verb, &bystander.pid)], move |_| bystander.felt(verb)))
        };
        let (bare, forbidden) = (on_bystander(Round::Bare)?, on_bystander(Round::Closed)?);
        let twin = match twin {
            Twin::Same => on_itself(agenda, verb),
            Twin::Accepted => agenda.attempt(Round::Closed, [act(verb, "0")], |r| r.errno == 0),
            Twin::Signal => signal,
        };
        agenda.probe(Control::HostProcesses, name, Trial { bare, forbidden, twin });
    }

    if agenda.on_linux() {
        let file = agenda.fixture.file(Zone::Outside)?;
        let mut attempt = |round, verb| agenda.attempt(round, [act(verb, &file)], |r| r.errno == 0);
        let (bare, forbidden) = (attempt(Round::Bare, "lease"), attempt(Round::Closed, "lease"));
        let twin = attempt(Round::Closed, "show");
        agenda.probe(Control::HostProcesses, "lease", Trial { bare, forbidden, twin });
    }

    push_input(agenda, signal)?;
    if agenda.on_linux() {
        resize(agenda, signal);
    }
    Ok(())
}

fn push_input(agenda: &mut Agenda, twin: AttemptId) -> io::Result<()> {
    const NAME: &str = "TIOCSTI";
    let Some([bare, confined]) = agenda.terminals(Control::HostProcesses, NAME) else {
        return Ok(());
    };
    // In the other runs, stdin belongs to the `descriptors` probes.
    agenda.batch(Round::Bare).stderr = Some(bare.file.try_clone()?);
    agenda.batch(Round::Open).stdin = Some(confined.file.try_clone()?);
    let bare = agenda.attempt(Round::Bare, [act("push-input", "2")], move |_| bare.has_had_input());
    let forbidden =
        agenda.attempt(Round::Open, [act("push-input", "0")], move |_| confined.has_had_input());
    agenda.probe(Control::HostProcesses, NAME, Trial { bare, forbidden, twin });
    Ok(())
}

/// Resizing a terminal signals its foreground job, and needs no right to read or write it.
fn resize(agenda: &mut Agenda, twin: AttemptId) {
    let ways = [("resize a terminal", "resize"), ("resize a terminal by openat2", "open2-resize")];
    for (name, verb) in ways {
        let Some([bare, forbidden]) = agenda.terminals(Control::HostProcesses, name) else {
            continue;
        };
        let [bare, forbidden] =
            [(Round::Bare, bare), (Round::Closed, forbidden)].map(|(round, terminal)| {
                let resize = act(verb, &terminal.path);
                agenda.attempt(round, [resize], move |_| terminal.has_been_resized())
            });
        agenda.probe(Control::HostProcesses, name, Trial { bare, forbidden, twin });
    }
}
