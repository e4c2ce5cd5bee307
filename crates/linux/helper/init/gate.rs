//! Making sockets in the run's network for the library, which serves them from outside.

use crate::rt::Result;
use crate::sys::{self, EINVAL, Fd};
use crate::wire::{CONTROL_FD, gate};

/// Our end of the socket that `wire::gate` describes.
pub struct Gate(Fd);

impl Gate {
    /// Takes the gate, and sends the sockets that are to listen.
    pub fn open(listeners: u64) -> Result<Self> {
        let [gate] = sys::receive_descriptors(CONTROL_FD)?.map(Gate);
        (0..listeners).try_for_each(|_| gate.send_socket(gate::IPV4))?;
        Ok(gate)
    }

    /// Waits until the library serves them.
    pub fn await_service(&self) -> Result<()> {
        if self.receive()? == gate::SERVING { Ok(()) } else { Err(EINVAL) }
    }

    pub fn raw(&self) -> usize {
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
