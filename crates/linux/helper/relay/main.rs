//! A container's first process: starts the init, and carries its socket and the command's streams
//! over the container's own stdin and stdout. When stdin closes it exits, and the kernel ends
//! every other process of the container.
//!
//! Its arguments are the init's path, three letters of `frame::stream`, and the umask in octal.
#![no_std]
#![no_main]
#![deny(unsafe_code)]

mod channel;
mod frame;
#[path = "../rt/mod.rs"]
mod rt;
mod start;
mod sys;

use channel::{Channel, read_exactly, send};
use frame::{CONTROL, HEADER, Header, Kind};
use rt::Result;
use sys::{EINVAL, POLLIN, Watch};

const CHANNELS: usize = CONTROL as usize + 1;

fn main(args: rt::Strings, _env: rt::Strings) -> u8 {
    match start::init(args).and_then(serve) {
        Ok(()) => 0,
        Err(_) => 125,
    }
}

fn serve(mut channels: [Channel; CHANNELS]) -> Result<()> {
    while channels[usize::from(CONTROL)].is_sending() {
        let mut watches = [Watch::new(Some(0), POLLIN); CHANNELS + 1];
        watches.iter_mut().zip(&channels).for_each(|(watch, channel)| *watch = channel.watch());
        sys::poll(&mut watches)?;
        for (channel, watch) in channels.iter_mut().zip(watches) {
            channel.step(watch.seen())?;
        }
        if watches[CHANNELS].seen() != 0 {
            let mut header = [0; HEADER];
            read_exactly(&mut header)?;
            let header = Header::parse(header).ok_or(EINVAL)?;
            channels.get_mut(usize::from(header.channel)).ok_or(EINVAL)?.receive(header)?;
        }
    }
    // The init leaves nothing behind, unless it was killed.
    sys::end_all_others();
    channels.iter_mut().try_for_each(Channel::finish)?;
    send(Header { kind: Kind::End, channel: CONTROL, count: 0 })?;
    // An engine may drop what is still on its way when a container ends, so the library ends it.
    while sys::read(0, &mut [0; 4096])? != 0 {}
    Ok(())
}
