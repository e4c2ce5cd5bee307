//! Connections inside the container, each carried on a channel.

use crate::channel::{Channel, send};
use crate::frame::{CONTROL, Header, IPV6, Kind, LAST_CHANNEL, MAX_PORTS};
use crate::rt::{self, Errno, Result};
use crate::sys::{
    self, AF_INET, AF_INET6, EAGAIN, EINPROGRESS, EINVAL, Fd, POLLIN, POLLOUT, RawFd, STDERR, Watch,
};

pub const CONNECTIONS: usize = (LAST_CHANNEL - CONTROL) as usize;

/// What a channel waits for before it carries anything.
enum Opening {
    Accept { listener: RawFd },
    Connect { fd: Fd, to: usize },
}

pub struct Network {
    listeners: [Option<Fd>; MAX_PORTS],
    slots: [(Channel, Option<Opening>); CONNECTIONS],
    /// How many slots have ever been used.
    used: usize,
}

impl Network {
    /// Listens on `ports`, which are decimal.
    pub fn listen(ports: rt::Strings) -> Result<Self> {
        sys::allow_many_files();
        let mut listeners = [const { None }; MAX_PORTS];
        for (listener, word) in listeners.iter_mut().zip(ports) {
            let port = word.to_str().ok().and_then(|text| text.parse().ok()).ok_or(EINVAL)?;
            *listener = Some(listen(port).inspect_err(|_| {
                let _ = sys::write(STDERR, b"the container may not listen on port ");
                let _ = sys::write(STDERR, word.to_bytes());
            })?);
        }
        let slots = core::array::from_fn(|index| (Channel::idle(number(index)), None));
        Ok(Network { listeners, slots, used: 0 })
    }

    /// Says what to wait for, and returns how many of `watches` that takes.
    pub fn watch(&self, watches: &mut [Watch]) -> usize {
        for ((channel, opening), watch) in self.slots[..self.used].iter().zip(watches) {
            *watch = match opening {
                Some(Opening::Accept { listener }) => Watch::new(Some(*listener), POLLIN),
                Some(Opening::Connect { fd, .. }) => Watch::new(Some(fd.raw()), POLLOUT),
                None => channel.watch(),
            };
        }
        self.used
    }

    /// Does what `watches` allow.
    pub fn step(&mut self, watches: &[Watch], is_over: bool) -> Result<()> {
        for (index, watch) in watches.iter().enumerate() {
            match &mut self.slots[index] {
                (channel, None) => channel.step(watch.seen())?,
                _ if watch.seen() != 0 => self.advance(index, is_over)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// For when the tree is gone, and no more connections can come.
    pub fn stop_waiting(&mut self) -> Result<()> {
        (0..self.used).try_for_each(|index| self.advance(index, true))
    }

    /// Takes a frame of the library's.
    pub fn receive(&mut self, header: Header, is_over: bool) -> Result<()> {
        let index = usize::from(header.channel - CONTROL - 1);
        let (channel, opening) = self.slots.get_mut(index).ok_or(EINVAL)?;
        self.used = self.used.max(index + 1);
        *opening = Some(match header.kind {
            Kind::Accept => {
                let listener = self.listeners.get(header.count).and_then(Option::as_ref);
                Opening::Accept { listener: listener.ok_or(EINVAL)?.raw() }
            }
            Kind::Dial => match sys::prompt_socket(family(header.count)) {
                Ok(fd) => Opening::Connect { fd, to: header.count },
                Err(error) => return opened(index, Err(error)),
            },
            Kind::Close => {
                *opening = None;
                channel.close();
                return send(header);
            }
            _ => return channel.receive(header),
        });
        self.advance(index, is_over)
    }

    /// Opens a channel that waits, if that can be done now.
    fn advance(&mut self, index: usize, is_over: bool) -> Result<()> {
        let (channel, opening) = &mut self.slots[index];
        let fd = match opening.take() {
            None => return Ok(()),
            Some(Opening::Accept { listener }) => match sys::accept(listener) {
                Err(EAGAIN) if !is_over => {
                    *opening = Some(Opening::Accept { listener });
                    return Ok(());
                }
                accepted => accepted,
            },
            // Asking again tells how the first try went.
            Some(Opening::Connect { fd, to }) => {
                match sys::connect(&fd, &loopback(family(to), to as u16)) {
                    Err(EINPROGRESS | sys::EALREADY) => {
                        *opening = Some(Opening::Connect { fd, to });
                        return Ok(());
                    }
                    connected => connected.and(Ok(fd)),
                }
            }
        };
        opened(index, fd.and_then(|fd| channel.open(fd, true, true)))
    }
}

fn listen(port: u16) -> Result<Fd> {
    let socket = sys::prompt_socket(AF_INET)?;
    sys::bind(&socket, &loopback(AF_INET, port))?;
    sys::listen(&socket, 4096).and(Ok(socket))
}

/// The family of the address in a `Dial` frame.
fn family(address: usize) -> u16 {
    if address & IPV6 != 0 { AF_INET6 } else { AF_INET }
}

/// A loopback address as a `struct sockaddr_in` or `sockaddr_in6`, with room for either.
fn loopback(family: u16, port: u16) -> [u8; 28] {
    let mut address = [0; 28];
    [address[0], address[1]] = family.to_le_bytes();
    [address[2], address[3]] = port.to_be_bytes();
    match family {
        AF_INET6 => address[23] = 1,
        _ => (address[4], address[7]) = (127, 1),
    }
    address
}

fn opened(index: usize, result: Result<()>) -> Result<()> {
    let count = result.err().map_or(0, |Errno(errno)| errno as usize);
    send(Header { kind: Kind::Opened, channel: number(index), count })
}

fn number(index: usize) -> u16 {
    CONTROL + 1 + index as u16
}
