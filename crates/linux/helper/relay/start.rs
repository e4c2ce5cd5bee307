//! Starting the init, with a channel on each of its descriptors.

use crate::CHANNELS;
use crate::channel::Channel;
use crate::frame::{CONTROL, stream};
use crate::rt::{self, Result};
use crate::sys::{self, EINVAL, Fd, O_NOCTTY, O_RDWR, Pid, Pointers, RawFd};

/// The channels, and stdin if that is a file.
pub type Started = ([Channel; CHANNELS], Option<Fd>);

pub fn init(args: &mut rt::Strings) -> Result<Started> {
    let (Some(init), Some(streams), Some(umask)) = (args.nth(1), args.next(), args.next()) else {
        return Err(EINVAL);
    };
    // No signal from inside its namespace reaches a first process that handles none.
    if sys::own_pid() != Pid::FIRST {
        return Err(EINVAL);
    }
    sys::become_opaque()?;
    // The command would otherwise ignore a signal that the engine was started to ignore.
    sys::reset_signals(1..=64);
    sys::umask(umask.to_bytes().iter().fold(0, |mask, digit| mask << 3 | usize::from(digit & 7)));

    // This comes first, so that every descriptor of the init's is above those that it replaces.
    let [ours, control] = sys::socket_pair()?;
    let mut channels = core::array::from_fn(|number| Channel::idle(number as u16));
    channels[usize::from(CONTROL)] = Channel::new(CONTROL, ours, true, true)?;
    let mut theirs: [Option<Fd>; CHANNELS] = [None, None, None, Some(control)];
    let letters: [u8; 3] = streams.to_bytes().try_into().map_err(|_| EINVAL)?;
    for (number, letter) in letters.into_iter().enumerate() {
        theirs[number] = Some(match (letter, number) {
            (stream::NULL, _) => sys::open(c"/dev/null", O_RDWR | O_NOCTTY)?,
            (stream::CONSOLE, _) => sys::open(c"/dev/console", O_RDWR | O_NOCTTY)?,
            (stream::FILE, 0) => sys::open(stream::INPUT, 0)?,
            (stream::SAME, 1..) => {
                sys::duplicate(theirs[number - 1].as_ref().ok_or(EINVAL)?.raw())?
            }
            (stream::PIPE, 0) => {
                let [reader, writer] = sys::pipe()?;
                sys::shrink_to_one_page(&writer)?;
                channels[0] = Channel::new(0, writer, false, true)?;
                reader
            }
            (stream::PIPE, _) => {
                let [reader, writer] = sys::pipe()?;
                channels[number] = Channel::new(number as u16, reader, true, false)?;
                writer
            }
            _ => return Err(EINVAL),
        });
    }
    let (argv, no_variables) = (Pointers::new([init].into_iter())?, Pointers::new([].into_iter())?);
    if sys::fork(0)?.is_none() {
        let mut fds = theirs.iter().flatten().enumerate();
        if fds.all(|(number, fd)| sys::replace(RawFd::new(number), fd.raw()).is_ok()) {
            sys::execute(init, &argv, &no_variables);
        }
        rt::exit(125);
    }
    Ok((channels, theirs[0].take().filter(|_| letters[0] == stream::FILE)))
}
