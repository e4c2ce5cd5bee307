//! The broker: answers the calls that the command's seccomp filter holds back.
//!
//! Another thread of the command can change a call's memory, links and descriptors at any moment.
//! So a call continues only where the kernel would itself deny the forbidden case, and what we saw
//! then decides nothing. Every other call is refused, or performed here on our own copy of its
//! arguments. We hold no capability, and are in a Landlock domain that has the plan's write grants.
//!
//! The init has one thread, which must stay free to end the tree. What may block is left to a
//! forked worker.

mod entries;
mod handles;
mod handover;
mod internet;
mod metadata;
mod objects;
mod open;
mod own;
mod places;
mod proc;
mod resolve;
mod settings;
mod signals;
mod sockets;
mod tables;
#[cfg(test)]
mod tests;
mod trace;
mod wire;
mod workers;

use core::cell::Cell;

use self::objects::Objects;
use self::own::{OwnFiles, OwnListeners};
use self::places::Places;
use self::proc::{Proc, Thread};
use self::settings::Proposal;
use self::trace::Trace;
use self::wire::{ARG, ARGS, act, flag, place};
use self::workers::Workers;
use crate::landlock::Ruleset;
use crate::rt::{self, Result};
use crate::sys::{self, EACCES, EAGAIN, ENOSYS, EPERM, Fd, O_PATH, Pid, RawFd, Target, WUNTRACED};

type Args = [usize; ARGS];

/// A limit that Linux no longer heeds, every child inherits, and nobody here can raise. Set to
/// zero, it marks the processes that have a Landlock layer of their own.
const RLIMIT_LOCKS: usize = 10;

/// What the recipe says of the broker.
pub struct Settings {
    flags: u64,
    reach: u64,
    places: Places,
    table: &'static [u8],
    /// Our own Landlock layer.
    layer: Option<Ruleset>,
    /// The number at which the command's process puts the listener, in the table that we share
    /// until it executes the program.
    listener: Fd,
    proc: Proc,
}

pub struct Broker {
    settings: Settings,
    /// The command's Landlock layer.
    confinement: Option<Ruleset>,
    /// Whether a call and its answer stay on one core. No signal then interrupts a call that we hold.
    shares_core: bool,
    umask: Cell<usize>,
    any_nested: Cell<bool>,
    /// Whether any such layer may have rules on ports.
    any_port_rules: Cell<bool>,
}

/// What the broker learns as the run goes on.
struct Memory {
    files: OwnFiles,
    listeners: OwnListeners,
    objects: Objects,
    proposal: Option<Proposal>,
    trace: Trace,
    workers: Workers,
}

/// A broker at work.
pub struct Duty<'a>(&'a Broker, &'a mut Memory);

/// One call that waits for its answer.
struct Call<'a> {
    broker: &'a Broker,
    memory: &'a mut Memory,
    id: u64,
    thread: Thread<'a>,
    places: Places,
}

enum Answer {
    /// The kernel decides.
    Continue,
    Done,
    Number(u64),
    /// A new descriptor, and the flags that it was asked for with.
    File(Fd, usize),
    /// A worker will answer.
    Later,
}

impl Settings {
    pub fn new(
        layer: Option<Ruleset>,
        flags: u64,
        reach: u64,
        places: &'static [u8],
        table: &'static [u8],
    ) -> Result<Self> {
        let (listener, proc) = (sys::open(c"/", O_PATH)?, Proc::open()?);
        Ok(Settings { flags, reach, places: Places(places), table, layer, listener, proc })
    }

    /// Enters our own domain. The command's then lies inside it, so we can look into the command.
    pub fn enter(&mut self) -> Result<()> {
        self.layer.take().map_or(Ok(()), |layer| layer.enforce())
    }

    /// Whether even opening a file to read it waits for us.
    pub fn opens_all(&self) -> bool {
        self.flags & flag::READS != 0
    }

    /// In the command's process.
    pub fn install_filter(&self, program: &[u8]) -> Result<()> {
        sys::replace(self.listener.raw(), sys::install_filter_and_listen(program)?.raw())?;
        sys::close_on_exec(self.listener.raw()).map(drop)
    }

    /// The act for a call, and its arguments.
    fn decode(&self, number: usize, given: [usize; 6]) -> Option<(i16, Args)> {
        let mut rows = self.table.as_chunks::<2>().0.chunks_exact(2 + ARGS);
        let row = rows.find(|row| usize::from(u16::from_le_bytes(row[0])) == number)?;
        let arg = |index: usize| match i16::from_le_bytes(row[2 + index]) {
            source @ ARG.. => given[(source - ARG) as usize],
            constant => constant as usize,
        };
        Some((i16::from_le_bytes(row[1]), core::array::from_fn(arg)))
    }
}

impl Broker {
    /// Call it once the command has started, so that the command keeps its own limit on open files.
    pub fn start(settings: Settings, confinement: Option<Ruleset>) -> Self {
        sys::allow_many_files();
        Broker {
            shares_core: sys::wake_on_same_core(&settings.listener).is_ok(),
            settings,
            confinement,
            umask: Cell::new(!0),
            any_nested: Cell::new(false),
            any_port_rules: Cell::new(false),
        }
    }

    /// Its memory is on the stack, which a run with no broker should not have to touch.
    #[inline(never)]
    pub fn attend(&self, watch: impl FnOnce(Duty<'_>) -> Result<()>) -> Result<()> {
        let (files, listeners) = (OwnFiles::new(), OwnListeners::new());
        let (objects, trace, workers) = (Objects::new(), Trace::new(), Workers::new());
        watch(Duty(self, &mut Memory { files, listeners, objects, proposal: None, trace, workers }))
    }
}

impl Duty<'_> {
    pub fn listener(&self) -> RawFd {
        self.0.settings.listener.raw()
    }

    /// How many microseconds may pass before [`tend`](Duty::tend) is due.
    pub fn patience(&self) -> Option<u64> {
        self.1.workers.patience()
    }

    pub fn workers(&self) -> u64 {
        self.1.workers.count() as u64
    }

    pub fn forget_denials(&mut self) {
        self.1.trace = Trace::new();
    }

    pub fn tend(&mut self) {
        self.1.workers.check(&self.0.settings.listener, &self.0.settings.proc);
    }

    /// Answers one call, unless its thread has been interrupted since.
    #[inline(never)]
    pub fn serve(&mut self) {
        let Duty(broker, memory) = self;
        let Settings { listener, proc, places, .. } = &broker.settings;

        let Ok(sys::Notice { id, thread, number, args }) = sys::receive(listener) else { return };
        let mut call =
            Call { broker, memory, id, thread: Thread { proc, id: thread }, places: *places };
        let decoded = broker.settings.decode(number, args).ok_or(ENOSYS);
        let answer = decoded.and_then(|(act, args)| call.decide(act, args));
        call.answer(answer);
    }
}

impl Call<'_> {
    fn decide(&mut self, act: i16, args: Args) -> Result<Answer> {
        match act {
            act::OPEN => self.open(args),
            act::TRUNCATE => self.truncate(args),
            act::MKDIR | act::MKNOD | act::SYMLINK | act::UNLINK => self.change_entry(act, args),
            act::RENAME => self.propose(args).unwrap_or_else(|| self.rename(args)),
            act::PROPOSE => self.propose(args).unwrap_or(Ok(Answer::Continue)),
            act::LINK => self.link(args),
            act::CHMOD..=act::SET_FLAGS => self.change_metadata(act, args),
            act::BIND => self.bind(args),
            act::LISTEN => self.listen(args),
            act::CONNECT => self.connect(args),
            act::KILL => self.kill(args),
            act::KILL_THREAD => self.kill_thread(args),
            act::KILL_BY_FD => self.kill_by_fd(args),
            act::OWN_THREAD if self.thread.has_sibling(Pid::new(args[0])) => Ok(Answer::Continue),
            act::GET_OBJECT => self.memory.objects.get(args),
            act::USE_OBJECT => self.memory.objects.admit(args),
            act::INTERFACES => sys::routing_socket().map(|socket| Answer::File(socket, 0)),
            act::NEST => {
                self.broker.any_nested.set(true);
                sys::set_limit_of(self.thread.id, RLIMIT_LOCKS, [0, 0]).map(|()| Answer::Continue)
            }
            act::RULESET => {
                let mut handled = [0; 16];
                self.thread.copy(args[0], &mut handled[..args[1].min(16)])?;
                self.broker.any_port_rules.update(|any| any || handled[8..] != [0; 8]);
                Ok(Answer::Continue)
            }
            _ => Err(EPERM),
        }
    }

    /// If it fails, the thread no longer waits.
    fn answer(&self, answer: Result<Answer>) {
        let listener = &self.broker.settings.listener;
        let _ = match answer {
            Ok(Answer::Continue) => sys::let_continue(listener, self.id),
            Ok(Answer::Done) => sys::respond(listener, self.id, None),
            Ok(Answer::Number(number)) => sys::respond_with_number(listener, self.id, number),
            Ok(Answer::File(file, flags)) => {
                return self
                    .answer(self.hand_over(file, flags).map(|fd| Answer::Number(fd as u64)));
            }
            Ok(Answer::Later) => Ok(()),
            Err(error) => sys::respond(listener, self.id, Some(error)),
        };
    }

    fn has(&self, flag: u64) -> bool {
        self.broker.settings.flags & flag != 0
    }

    /// Whether the thread has a Landlock layer that we would get around by acting for it.
    fn is_nested(&self) -> bool {
        self.broker.any_nested.get()
            && !sys::limit_of(self.thread.id, RLIMIT_LOCKS).is_ok_and(|[_, most]| most != 0)
    }

    /// The last step before we act: all that we read was this thread's, since it still waits.
    fn confirm(&self) -> Result<()> {
        sys::is_waiting(&self.broker.settings.listener, self.id)
    }

    /// The same, before we make a file.
    fn confirm_with_umask(&self) -> Result<()> {
        let mask = self.thread.status(b"Umask:", 8)?;
        if self.broker.umask.replace(mask) != mask {
            sys::umask(mask);
        }
        self.confirm()
    }

    /// Leaves `work`, which may block, to a worker.
    fn defer(&mut self, work: impl FnOnce() -> Result<Answer>) -> Result<Answer> {
        if self.memory.workers.fork(&self.broker.settings.listener, self.id, self.thread.id)? {
            self.answer(workers::until_dismissed(work));
            rt::exit(0);
        }
        Ok(Answer::Later)
    }

    /// Does `work`, which must not block, with no more access to files than the command has.
    fn confined(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        // Our own Landlock layer is then as strict as the command's. Before ABI 2 we have none,
        // and where a grant is withheld ours is wider, so a worker enters the command's instead.
        if self.has(flag::KERNEL_MOVES) && self.places.of_kind(place::WITHHELD).next().is_none() {
            return work();
        }
        let layer = self.broker.confinement.as_ref().ok_or(EACCES)?;
        let Some(worker) = sys::fork(0)? else {
            rt::exit(layer.enforce().and_then(|()| work()).err().map_or(0, |error| error.0 as u8));
        };
        match sys::wait(Some(worker), WUNTRACED)?.ok_or(EAGAIN)?.1 {
            0 => Ok(()),
            status if status & 0xff == 0 => Err(rt::Errno((status >> 8) as i32)),
            status => {
                // Stopped, by a command that can signal it.
                if status & 0xff == 0x7f {
                    sys::kill(Target::Process(worker), sys::SIGKILL);
                }
                Err(EAGAIN)
            }
        }
    }

    fn report(&mut self, kind: u64, target: &[u8]) {
        if self.has(flag::TRACE) {
            self.memory.trace.report(kind, target);
        }
    }
}
