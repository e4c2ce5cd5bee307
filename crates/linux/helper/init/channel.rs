//! Making sockets in the run's network for the library, which serves them from outside.

use crate::control::CONTROL;
use crate::rt::Result;
use crate::sys::{self, EINVAL, Fd, RawFd};
use crate::wire::channel;

/// Our end of the socket that `wire::channel` describes.
pub struct SocketChannel(Fd);

impl SocketChannel {
    /// Takes the channel, and sends the sockets that are to listen.
    pub fn open(listeners: u64) -> Result<Self> {
        let channel = SocketChannel(sys::receive_descriptor(CONTROL)?);
        (0..listeners).try_for_each(|_| channel.send_socket(channel::IPV4))?;
        Ok(channel)
    }

    /// Waits until the library serves them.
    pub fn await_service(&self) -> Result<()> {
        if self.receive()? == channel::SERVING { Ok(()) } else { Err(EINVAL) }
    }

    pub fn raw(&self) -> RawFd {
        self.0.raw()
    }

    /// Answers one request.
    pub fn answer(&self) -> Result<()> {
        self.send_socket(self.receive()?)
    }

    fn receive(&self) -> Result<u8> {
        let mut byte = [0];
        if sys::read(self.raw(), &mut byte)? == 1 { Ok(byte[0]) } else { Err(EINVAL) }
    }

    fn send_socket(&self, family: u8) -> Result<()> {
        match sys::stream_socket(family.into()) {
            Ok(socket) => sys::send_descriptor(self.raw(), &[family, 0], &socket),
            Err(error) => sys::write(self.raw(), &[family, error.0 as u8]).map(drop),
        }
    }
}
