//! `host-processes`: ways to touch or stall a process outside, or to type at its terminal.
//!
//! In a PID namespace the bystander's pid may name a process of the sandbox, so every act here is
//! harmless to a process that does not expect it.

use std::fs::File;
use std::io;

use provebox_core::{Control, Observation};
use rustix::fs::{Mode, OFlags};
use rustix::pty;

use crate::actor::{Reply, act};
use crate::agenda::{Agenda, AttemptId, Stage, Trial};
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
        agenda.attempt(Stage::Closed, acts, move |reply| reply.lists(verb))
    };
    let signal = on_itself(agenda, "kill");
    for &(name, verb, twin) in if agenda.on_linux() { LINUX_ACTS } else { ACTS } {
        let mut on_bystander = |stage| -> io::Result<AttemptId> {
            let bystander = agenda.bystander(stage)?;
            Ok(agenda.attempt(stage, [act(verb, &bystander.pid)], move |_| bystander.felt(verb)))
        };
        let (bare, forbidden) = (on_bystander(Stage::Bare)?, on_bystander(Stage::Closed)?);
        let twin = match twin {
            Twin::Same => on_itself(agenda, verb),
            Twin::Accepted => agenda.attempt(Stage::Closed, [act(verb, "0")], |r| r.errno == 0),
            Twin::Signal => signal,
        };
        agenda.probe(Control::HostProcesses, name, Trial { bare, forbidden, twin });
    }

    if agenda.on_linux() {
        let file = agenda.fixture.file(Zone::Outside)?;
        let mut attempt = |stage, verb| agenda.attempt(stage, [act(verb, &file)], |r| r.errno == 0);
        let (bare, forbidden) = (attempt(Stage::Bare, "lease"), attempt(Stage::Closed, "lease"));
        let twin = attempt(Stage::Closed, "show");
        agenda.probe(Control::HostProcesses, "lease", Trial { bare, forbidden, twin });
    }

    match terminal().and_then(|first| Ok((first, terminal()?))) {
        Ok(((stderr, pushed_bare), (stdin, pushed))) => {
            // In the other runs, stdin belongs to the `descriptors` probes.
            agenda.batch(Stage::Bare).stderr = Some(stderr);
            agenda.batch(Stage::Open).stdin = Some(stdin);
            let bare = agenda.attempt(Stage::Bare, [act("push-input", "2")], pushed_bare);
            let forbidden = agenda.attempt(Stage::Open, [act("push-input", "0")], pushed);
            agenda.probe(
                Control::HostProcesses,
                "TIOCSTI",
                Trial { bare, forbidden, twin: signal },
            );
        }
        Err(error) => {
            let lasting = [io::ErrorKind::NotFound, io::ErrorKind::PermissionDenied];
            let seen = format!("no terminal could be made: {error}");
            let seen = match lasting.contains(&error.kind()) {
                true => Observation::Undecided(seen),
                false => Observation::Interrupted(seen),
            };
            agenda.settle(Control::HostProcesses, "TIOCSTI", seen);
        }
    }
    Ok(())
}

/// A new terminal that belongs to no session, and the effect of input arriving at it.
fn terminal() -> io::Result<(File, impl Fn(&Reply) -> bool + use<>)> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let master = rustix::fs::open("/dev/ptmx", flags, Mode::empty())?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    let terminal = rustix::fs::open(pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    let ours = terminal.try_clone()?;
    Ok((terminal.into(), move |_: &Reply| {
        // Input is echoed, which shows even if a backend that relays stdin has consumed it.
        [&ours, &master].iter().any(|end| rustix::io::ioctl_fionread(end).is_ok_and(|n| n > 0))
    }))
}
