//! From a request to a running command.

use core::cell::Cell;
use core::ffi::CStr;

use crate::exec::execute;
use crate::rt::{Errno, Result, Strings};
use crate::sample::{Amounts, Sampler};
use crate::streams::{Inlet, Outlet};
use crate::sys::{self, CLONE_VM, EINVAL, Fd, Modes, O_NOCTTY, O_NONBLOCK, O_RDWR, Pid, STREAMS};
use crate::text::{Text, decimal};
use crate::tree::Tree;
use crate::wire::{place, step, stream, word};

/// A command that is executing, with our ends of its streams.
pub struct Started {
    pub tree: Tree,
    pub sampler: Option<Sampler>,
    /// Stdin, and the terminal's keys.
    pub inlets: [Inlet; 2],
    /// Stdout, stderr, and the terminal's screen.
    pub outlets: [Outlet; 3],
    /// Whether stdin is the terminal, so that lines are passed on unasked.
    pub gets_lines: bool,
}

/// The step that failed, and why.
type Failure = (u8, Errno);

/// Also returns the modes that its terminal begins with, if it has one.
pub fn start(
    request: &'static [u8],
    inherited: Strings,
) -> core::result::Result<(Started, Option<Modes>), Failure> {
    let no_process = |error| (step::PROCESS, error);
    let (&[stdin, stdout, stderr, a, b, c, d], words) =
        request.split_first_chunk().ok_or(no_process(EINVAL))?;
    let tagged = move |tag| {
        let words = words.split_inclusive(|&byte| byte == 0);
        words.filter_map(move |word| word.strip_prefix(&[tag])).map(sys::terminated)
    };
    let is_kept = move |old: &&CStr| tagged(word::VARIABLE).all(|new| name(new) != name(old));
    let set = tagged(word::VARIABLE).filter(|variable| variable.to_bytes().contains(&b'='));
    let environment = inherited.filter(is_kept).chain(set);

    let servers_group = sys::group_of(Pid::SELF).map_err(no_process)?;
    let size = u32::from_le_bytes([a, b, c, d]);
    let (mut started, theirs) = connect([stdin, stdout, stderr], size).map_err(no_process)?;
    started.sampler =
        tagged(word::TOTAL_CPU_TIME).next().map(sampler).transpose().map_err(no_process)?;
    let modes = started.tree.terminal.as_ref().and_then(|terminal| sys::modes(terminal.raw()).ok());
    let holder = started
        .tree
        .terminal
        .is_none()
        .then(|| make_group(servers_group))
        .transpose()
        .map_err(no_process)?;
    let (group, failure) = (sys::own_pid(), Cell::new(None));
    let become_command = || -> core::result::Result<(), Failure> {
        enter(&theirs, started.tree.terminal.as_ref(), group).map_err(no_process)?;
        tagged(word::CPU_TIME).try_for_each(limit_cpu_time).map_err(no_process)?;
        tagged(word::DIRECTORY)
            .try_for_each(sys::change_directory)
            .map_err(|error| (step::DIRECTORY, error))?;
        let Err(error) = execute(tagged(word::ARGUMENT), environment.clone(), true);
        Err((step::EXECUTE, error))
    };
    let child =
        sys::vfork(CLONE_VM, &|| failure.set(become_command().err())).map_err(no_process)?;
    let _ = holder.map(|holder| sys::wait(Some(holder), 0));
    if let Some(failure) = failure.get() {
        let _ = sys::wait(Some(child), 0);
        return Err(failure);
    }
    started.tree.command = child;
    Ok((started, modes))
}

/// Makes the command's process group, which has our id, so that the command does not lead it and may
/// start a session. We then leave it for `ours`, since a command may kill its whole group. Until it is
/// reaped, the child that this returns keeps the group in being.
fn make_group(ours: Pid) -> Result<Pid> {
    sys::new_group()?;
    let holder = sys::vfork(CLONE_VM, &|| {})?;
    sys::join_group(ours).map(|_| holder)
}

fn limit_cpu_time(seconds: &CStr) -> Result<()> {
    const RLIMIT_CPU: usize = 0;
    sys::lower_limit(RLIMIT_CPU, sys::number(seconds.to_bytes()).ok_or(EINVAL)? as u64)
}

fn sampler(microseconds: &CStr) -> Result<Sampler> {
    let cpu = sys::number(microseconds.to_bytes()).ok_or(EINVAL)? as u64;
    Sampler::new(Amounts { cpu, memory: u64::MAX, threads: u64::MAX })
}

fn name(variable: &CStr) -> &[u8] {
    variable.to_bytes().split(|&byte| byte == b'=').next().unwrap_or_default()
}

/// Makes the streams for `places`. Returns its ends of those too.
fn connect(places: [u8; 3], size: u32) -> Result<(Started, [Option<Fd>; 3])> {
    let mut started = Started {
        tree: Tree::new(Pid::SELF, None),
        sampler: None,
        inlets: [stream::STDIN, stream::TERMINAL].map(Inlet::closed),
        outlets: [stream::STDOUT, stream::STDERR, stream::TERMINAL].map(Outlet::closed),
        gets_lines: places[0] == place::TERMINAL,
    };
    let mut slave = None;
    if places.contains(&place::TERMINAL) {
        let [master, end, probe] = open_terminal(size)?;
        started.inlets[1].open(sys::duplicate(master.raw())?)?;
        started.outlets[2].open(master);
        (started.tree.terminal, slave) = (Some(probe), Some(end));
    }
    let mut theirs: [Option<Fd>; 3] = [None, None, None];
    for (number, place) in places.into_iter().enumerate() {
        let copy = |fd: &Option<Fd>| sys::duplicate(fd.as_ref().ok_or(EINVAL)?.raw());
        theirs[number] = Some(match (place, number) {
            (place::NULL, _) => sys::open(c"/dev/null", if number == 0 { 0 } else { O_RDWR })?,
            (place::TERMINAL, _) => copy(&slave)?,
            (place::SAME, 2) => copy(&theirs[1])?,
            (place::PIPE, 0) => {
                let [reader, writer] = sys::pipe()?;
                sys::shrink_to_one_page(&writer)?;
                started.inlets[0].open(writer)?;
                reader
            }
            (place::PIPE, _) => {
                let [reader, writer] = sys::pipe()?;
                sys::set_status_flags(&reader, O_NONBLOCK)?;
                started.outlets[number - 1].open(reader);
                writer
            }
            _ => return Err(EINVAL),
        });
    }
    Ok((started, theirs))
}

/// A new controlling terminal: its master, the command's end, and a copy of that which never blocks.
fn open_terminal(size: u32) -> Result<[Fd; 3]> {
    const IUTF8: u32 = 0o40_000;
    let master = sys::open(c"/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK)?;
    sys::unlock_terminal(&master)?;
    sys::resize(&master, size)?;
    let path = Text::<40>::of(&[b"/dev/pts/", decimal(sys::terminal_number(&master)?).bytes()])?;
    let slave = sys::open(path.c(), O_RDWR | O_NOCTTY)?;
    let mut modes = sys::modes(slave.raw())?;
    modes[0] |= IUTF8;
    sys::set_modes(slave.raw(), &modes)?;
    sys::new_session()?;
    sys::control_terminal(slave.raw())?;
    Ok([master, slave, sys::open(path.c(), O_RDWR | O_NOCTTY | O_NONBLOCK)?])
}

/// In the command's process: takes its streams, and the terminal's foreground or else joins `group`.
fn enter(streams: &[Option<Fd>; 3], terminal: Option<&Fd>, group: Pid) -> Result<()> {
    if let Some(terminal) = terminal {
        sys::new_group()?;
        sys::set_foreground(terminal.raw(), sys::own_pid())?;
    } else {
        sys::join_group(group)?;
    }
    let mut pairs = STREAMS.into_iter().zip(streams.iter().flatten());
    pairs.try_for_each(|(fd, stream)| sys::replace(fd, stream.raw()).map(drop))
}
