//! One descriptor inside the container, and its traffic with the library.

use crate::frame::{CONTROL, HEADER, Header, Kind, WINDOW};
use crate::rt::Result;
use crate::sys::{
    self, EAGAIN, EINVAL, Fd, O_NONBLOCK, POLLERR, POLLIN, POLLOUT, STDIN, STDOUT, Watch,
};

const CHUNK: usize = 64 << 10;

pub struct Channel {
    number: u16,
    /// It never blocks.
    fd: Option<Fd>,
    /// How much more may be sent, while the descriptor is being read.
    credit: Option<usize>,
    inbox: Option<Inbox>,
    /// The memory of an earlier inbox, for the next.
    spare: Option<&'static mut [u8]>,
}

/// What the library sent for the descriptor.
struct Inbox {
    bytes: &'static mut [u8],
    written: usize,
    filled: usize,
    /// Written, and not yet reported as taken.
    owed: usize,
    ended: bool,
}

impl Channel {
    /// A channel that carries nothing.
    pub fn idle(number: u16) -> Self {
        Channel { number, fd: None, credit: None, inbox: None, spare: None }
    }

    pub fn new(number: u16, fd: Fd, sends: bool, receives: bool) -> Result<Self> {
        let mut channel = Channel::idle(number);
        channel.open(fd, sends, receives).map(|()| channel)
    }

    pub fn open(&mut self, fd: Fd, sends: bool, receives: bool) -> Result<()> {
        sys::set_status_flags(self.fd.insert(fd), O_NONBLOCK)?;
        if receives {
            let bytes = self.spare.take().map_or_else(|| sys::allocate(WINDOW), Ok)?;
            self.inbox = Some(Inbox { bytes, written: 0, filled: 0, owed: 0, ended: false });
        }
        self.credit = sends.then_some(WINDOW);
        Ok(())
    }

    /// Makes it idle, whatever it still holds.
    pub fn close(&mut self) {
        self.credit = None;
        self.drop_inbox();
    }

    fn drop_inbox(&mut self) {
        if let Some(inbox) = self.inbox.take() {
            self.spare = Some(inbox.bytes);
        }
        self.close_if_idle();
    }

    pub fn is_sending(&self) -> bool {
        self.credit.is_some()
    }

    pub fn watch(&self) -> Watch {
        let has_work = |inbox: &Inbox| inbox.filled > 0 || inbox.ended;
        let reads = if self.credit.is_some_and(|credit| credit > 0) { POLLIN } else { 0 };
        let writes = if self.inbox.as_ref().is_some_and(has_work) { POLLOUT } else { 0 };
        Watch::new(self.fd.as_ref().map(Fd::raw).filter(|_| reads | writes != 0), reads | writes)
    }

    /// Does what the events `seen` allow.
    pub fn step(&mut self, seen: u16) -> Result<()> {
        if seen & POLLERR != 0 {
            self.stop_receiving()?;
        } else if seen & POLLOUT != 0 {
            self.deliver()?;
        }
        match self.credit {
            Some(credit @ 1..) if seen & !POLLOUT != 0 => self.forward(credit).map(drop),
            _ => Ok(()),
        }
    }

    /// Takes a frame of the library's.
    pub fn receive(&mut self, Header { kind, count, .. }: Header) -> Result<()> {
        match (kind, &mut self.inbox) {
            (Kind::Data, Some(inbox)) => {
                inbox.bytes.copy_within(inbox.written..inbox.filled, 0);
                let start = inbox.filled - inbox.written;
                (inbox.written, inbox.filled) = (0, start + count);
                sys::read_exactly(STDIN, inbox.bytes.get_mut(start..start + count).ok_or(EINVAL)?)?;
            }
            (Kind::Data, None) => {
                for done in (0..count).step_by(CHUNK) {
                    sys::read_exactly(STDIN, &mut [0; CHUNK][..CHUNK.min(count - done)])?;
                }
            }
            (Kind::End, Some(inbox)) => inbox.ended = true,
            (Kind::End, None) => {}
            (Kind::Taken, _) => self.credit = self.credit.map(|credit| credit + count),
            (Kind::Gone, _) => {
                self.credit = None;
                self.close_if_idle();
            }
            _ => return Err(EINVAL),
        }
        Ok(())
    }

    /// Sends what is left once the tree is gone. A pipe holds little, so this needs no credit.
    pub fn finish(&mut self) -> Result<()> {
        self.stop_receiving()?;
        while self.is_sending() && self.forward(CHUNK)? {}
        Ok(())
    }

    /// Sends up to `most` bytes, and tells whether there were any.
    fn forward(&mut self, most: usize) -> Result<bool> {
        let mut frame = [0; HEADER + CHUNK];
        match sys::read(
            self.fd.as_ref().ok_or(EINVAL)?.raw(),
            &mut frame[HEADER..][..most.min(CHUNK)],
        ) {
            Err(EAGAIN) => Ok(false),
            Ok(0) | Err(_) => {
                self.credit = None;
                self.close_if_idle();
                if self.number != CONTROL {
                    self.say(Kind::End, 0)?;
                }
                Ok(false)
            }
            Ok(count) => {
                self.credit = self.credit.map(|credit| credit.saturating_sub(count));
                let header = Header { kind: Kind::Data, channel: self.number, count };
                frame[..HEADER].copy_from_slice(&header.bytes());
                sys::write_all(STDOUT, &frame[..HEADER + count]).map(|()| true)
            }
        }
    }

    /// Called when the descriptor has room. The pipe on stdin has room only when it is empty, so
    /// there "taken" means that the command has read it.
    fn deliver(&mut self) -> Result<()> {
        let (Some(fd), Some(inbox)) = (&self.fd, &mut self.inbox) else { return Ok(()) };
        if inbox.written < inbox.filled {
            match sys::write(fd.raw(), &inbox.bytes[inbox.written..inbox.filled]) {
                Ok(count) => {
                    (inbox.written, inbox.owed) = (inbox.written + count, inbox.owed + count)
                }
                Err(EAGAIN) => {}
                Err(_) => return self.stop_receiving(),
            }
            return Ok(());
        }
        let (owed, ended) = (inbox.owed, inbox.ended);
        (inbox.written, inbox.filled, inbox.owed) = (0, 0, 0);
        if ended {
            if self.number > CONTROL {
                sys::stop_sending(fd);
            }
            self.drop_inbox();
        }
        self.say(Kind::Taken, owed)
    }

    fn stop_receiving(&mut self) -> Result<()> {
        let (Some(fd), Some(inbox)) = (&self.fd, &self.inbox) else { return Ok(()) };
        self.say(Kind::Taken, inbox.owed.saturating_sub(sys::unread(fd.raw())))?;
        self.drop_inbox();
        self.say(Kind::Gone, 0)
    }

    fn close_if_idle(&mut self) {
        if self.credit.is_none() && self.inbox.is_none() {
            self.fd = None;
        }
    }

    fn say(&self, kind: Kind, count: usize) -> Result<()> {
        send(Header { kind, channel: self.number, count })
    }
}

pub fn send(header: Header) -> Result<()> {
    sys::write_all(STDOUT, &header.bytes())
}
