//! Which IP addresses a command may reach. Where it shares the host's network and that is not
//! open, the filter lets it make only plain TCP sockets.

use super::Call;
use super::tables::{self, Owner};
use super::wire::{denied, flag, place, reach};
use crate::rt::Result;
use crate::sys::{self, AF_INET, AF_INET6, EACCES, ECONNREFUSED, EINVAL, ENETUNREACH, Fd};
use crate::text::decimal;

const MAPPED: [u8; 12] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff];

impl Call<'_> {
    /// Whether IP sockets are in the host's network, and must stay on its loopback interface.
    fn keeps_to_loopback(&self) -> bool {
        matches!(self.broker.settings.reach, reach::LOOPBACK | reach::OWN)
    }

    /// Ties `socket` to the loopback interface, which only a capability could undo. Then neither a
    /// wildcard address nor a source route leads beyond.
    pub(super) fn tie(&self, socket: &Fd) -> Result<()> {
        const SO_DOMAIN: usize = 39;
        const SO_BINDTOIFINDEX: usize = 62;
        const LOOPBACK: i32 = 1;
        if !self.keeps_to_loopback()
            || !matches!(sys::socket_option(socket, SO_DOMAIN)? as u16, AF_INET | AF_INET6)
        {
            return Ok(());
        }
        let _ = sys::set_socket_option(socket, SO_BINDTOIFINDEX, LOOPBACK);
        if sys::socket_option(socket, SO_BINDTOIFINDEX)? == LOOPBACK { Ok(()) } else { Err(EACCES) }
    }

    /// Fails as a network namespace would, if `address` is out of reach.
    pub(super) fn check_address(&mut self, family: u16, address: &[u8]) -> Result<()> {
        let mut target = [0; 18];
        match family {
            AF_INET => {
                target[..12].copy_from_slice(&MAPPED);
                target[12..16].copy_from_slice(address.get(4..8).ok_or(EINVAL)?);
            }
            _ => target[..16].copy_from_slice(address.get(8..24).ok_or(EINVAL)?),
        }
        target[16..].copy_from_slice(&address[2..4]);
        let port = u16::from_be_bytes([address[2], address[3]]);
        // The unspecified address means this host too.
        let (is_local, is_usual) = match target[..16].strip_prefix(&MAPPED) {
            Some(v4) => (v4[0] == 127 || v4 == [0; 4], v4 == [127, 0, 0, 1] || v4 == [0; 4]),
            None => (target[..15] == [0; 15] && target[15] <= 1, false),
        };
        let is_listed =
            self.places.of_kind(place::PORT).any(|it| it == decimal(port.into()).bytes());
        let owner = || tables::of_port(port, &self.memory.listeners);
        let error = match self.broker.settings.reach {
            reach::ALL => return Ok(()),
            _ if !is_local => ENETUNREACH,
            reach::LOOPBACK => return Ok(()),
            reach::NAMESPACE => {
                if self.has(flag::TRACE) && owner() == Ok(Owner::Nobody) {
                    self.report(denied::ADDRESS, &target);
                }
                return Ok(());
            }
            _ if is_listed && is_usual || owner()? == Owner::Run => return Ok(()),
            // A client that tries `::1` first goes on to 127.0.0.1.
            _ if is_listed => return Err(ECONNREFUSED),
            _ => ECONNREFUSED,
        };
        self.report(denied::ADDRESS, &target);
        Err(error)
    }
}
