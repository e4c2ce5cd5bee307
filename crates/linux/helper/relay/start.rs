//! Starting the init, with a channel on each of its descriptors.

use crate::CHANNELS;
use crate::channel::Channel;
use crate::frame::{CONTROL, stream};
use crate::rt::{self, Result};
use crate::sys::{self, EINVAL};

pub fn init(args: &mut rt::Strings) -> Result<[Channel; CHANNELS]> {
    let (Some(init), Some(streams), Some(umask)) = (args.nth(1), args.next(), args.next()) else {
        return Err(EINVAL);
    };
    // No signal from inside its namespace reaches a first process that handles none.
    if !sys::is_first_process() {
        return Err(EINVAL);
    }
    sys::become_opaque()?;
    sys::reset_signals();
    sys::umask(umask.to_bytes().iter().fold(0, |mask, digit| mask << 3 | usize::from(digit & 7)));

    // This comes first, so that every descriptor of the init's is above those that it replaces.
    let [ours, control] = sys::socket_pair()?;
    let mut channels = core::array::from_fn(|number| Channel::idle(number as u16));
    channels[usize::from(CONTROL)] = Channel::new(CONTROL, ours, true, true)?;
    let mut theirs = [control; CHANNELS];
    let letters: [u8; 3] = streams.to_bytes().try_into().map_err(|_| EINVAL)?;
    for (number, letter) in letters.into_iter().enumerate() {
        theirs[number] = match (letter, number) {
            (stream::NULL, _) => sys::open_device(c"/dev/null")?,
            (stream::CONSOLE, _) => sys::open_device(c"/dev/console")?,
            (stream::SAME, 1..) => theirs[number - 1],
            (stream::PIPE, 0) => {
                let [reader, writer] = sys::pipe()?;
                sys::shrink_to_one_page(writer)?;
                channels[0] = Channel::new(0, writer, false, true)?;
                reader
            }
            (stream::PIPE, _) => {
                let [reader, writer] = sys::pipe()?;
                channels[number] = Channel::new(number as u16, reader, true, false)?;
                writer
            }
            _ => return Err(EINVAL),
        };
    }
    if sys::fork()? == 0 {
        if theirs.iter().enumerate().all(|(number, &fd)| sys::replace(number, fd).is_ok()) {
            sys::execute(init);
        }
        rt::exit(125);
    }
    theirs.into_iter().for_each(sys::close);
    Ok(channels)
}
