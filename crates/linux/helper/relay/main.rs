//! A container's first process: starts the init, and carries its socket and the command's streams
//! over the container's own stdin and stdout. When stdin closes it exits, and the kernel ends
//! every other process of the container.
//!
//! Its arguments are the init's path, three letters of `frame::stream`, and the umask in octal. If
//! it is to carry connections too, then `--` and the loopback ports to listen on.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![cfg_attr(not(test), no_std, no_main)]
#![allow(unreachable_pub, reason = "it is a program, and exports nothing")]
#![deny(unsafe_code)]

mod channel;
mod frame;
mod network;
#[path = "../rt/mod.rs"]
mod rt;
mod start;
#[path = "../sys/mod.rs"]
mod sys;

use channel::{Channel, send};
use frame::{CONTROL, HEADER, Header, Kind};
use network::{CONNECTIONS, Network};
use rt::Result;
use start::Started;
use sys::{EINVAL, POLLIN, SIGKILL, STDIN, Target, Watch};

const CHANNELS: usize = CONTROL as usize + 1;

/// How many of the library's frames are taken between two looks at the other descriptors.
const BURST: usize = 256;

fn run(mut args: rt::Strings, _env: rt::Strings) -> u8 {
    let served = start::init(&mut args).and_then(|started| match args.next() {
        Some(_) => serve_with_network(started, args),
        None => serve(started, None, &mut [Watch::new(None, 0); CHANNELS + 1]),
    });
    if served.is_ok() { 0 } else { 125 }
}

/// Its tables are large, so they must stay out of the frames of a run that needs none. The command
/// cannot start before we carry its recipe, so the ports are ready in time.
#[inline(never)]
fn serve_with_network(started: Started, ports: rt::Strings) -> Result<()> {
    let mut watches = [Watch::new(None, 0); CHANNELS + 1 + CONNECTIONS];
    serve(started, Some(&mut Network::listen(ports)?), &mut watches)
}

fn serve(
    (channels, input): Started,
    network: Option<&mut Network>,
    watches: &mut [Watch],
) -> Result<()> {
    let mut relay = Relay { channels, network, is_over: false };
    while relay.channels[usize::from(CONTROL)].is_sending() {
        relay.turn(watches)?;
    }
    // The init leaves nothing behind, unless it was killed.
    sys::kill(Target::Namespace, SIGKILL);
    while sys::wait(None, 0).is_ok() {}
    relay.channels.iter_mut().try_for_each(Channel::finish)?;
    if let Some(file) = input {
        let position = (sys::position(&file)? as u64).to_le_bytes();
        send(Header { kind: Kind::Data, channel: 0, count: position.len() })?;
        sys::write_all(sys::STDOUT, &position)?;
    }
    if let Some(network) = &mut relay.network {
        relay.is_over = true;
        network.stop_waiting()?;
        send(Header { kind: Kind::Close, channel: CONTROL, count: 0 })?;
    }
    while relay.network.is_some() {
        relay.turn(watches)?;
    }
    send(Header { kind: Kind::End, channel: CONTROL, count: 0 })?;
    // An engine may drop what is still on its way when a container ends, so the library ends it.
    while sys::read(STDIN, &mut [0; 4096])? != 0 {}
    Ok(())
}

struct Relay<'a> {
    channels: [Channel; CHANNELS],
    network: Option<&'a mut Network>,
    /// Whether the tree is gone.
    is_over: bool,
}

impl Relay<'_> {
    /// Waits until something can be done, and does it.
    fn turn(&mut self, watches: &mut [Watch]) -> Result<()> {
        watches
            .iter_mut()
            .zip(&self.channels)
            .for_each(|(watch, channel)| *watch = channel.watch());
        watches[CHANNELS] = Watch::new(Some(STDIN), POLLIN);
        let more =
            self.network.as_ref().map_or(0, |network| network.watch(&mut watches[CHANNELS + 1..]));
        let watches = &mut watches[..CHANNELS + 1 + more];
        sys::poll(watches, None)?;
        for (channel, watch) in self.channels.iter_mut().zip(&*watches) {
            channel.step(watch.seen())?;
        }
        if let Some(network) = &mut self.network {
            network.step(&watches[CHANNELS + 1..], self.is_over)?;
        }
        if watches[CHANNELS].seen() != 0 {
            self.take_frame()?;
            for _ in (1..BURST).take_while(|_| more > 0 && sys::unread(STDIN) > 0) {
                self.take_frame()?;
            }
        }
        Ok(())
    }

    fn take_frame(&mut self) -> Result<()> {
        let mut header = [0; HEADER];
        sys::read_exactly(STDIN, &mut header)?;
        let header = Header::parse(header).ok_or(EINVAL)?;
        match (self.channels.get_mut(usize::from(header.channel)), &mut self.network) {
            (Some(_), network) if header.kind == Kind::Close => *network = None,
            (Some(channel), _) => channel.receive(header)?,
            (None, Some(network)) => network.receive(header, self.is_over)?,
            // One that was on its way when the connections were given up.
            (None, None) if header.kind == Kind::Data => {
                Channel::idle(header.channel).receive(header)?
            }
            (None, None) => {}
        }
        Ok(())
    }
}
