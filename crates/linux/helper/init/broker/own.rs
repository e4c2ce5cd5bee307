//! What the run made itself, among things that it shares with the host.

use crate::rt::Result;
use crate::sys::{self, Fd, Status};

/// Socket files and terminals. Each is held open, so its number cannot pass to another's.
pub struct OwnFiles {
    held: [Option<(Fd, (u64, u64))>; 512],
    next: usize,
}

/// The latest sockets that listened. The kernel numbers sockets in sequence.
pub struct OwnListeners {
    inodes: &'static mut [usize],
    count: usize,
}

impl OwnFiles {
    pub fn new() -> Self {
        OwnFiles { held: [const { None }; 512], next: 0 }
    }

    pub fn add(&mut self, file: Fd, status: &Status) {
        let is_free = |slot: &Option<(Fd, _)>| slot.as_ref().is_none_or(|(file, _)| is_gone(file));
        let index = self.held.iter().position(is_free).unwrap_or(self.next);
        self.next = (index + 1) % self.held.len();
        self.held[index] = Some((file, status.identity));
    }

    /// A terminal's number is used again even while we hold the old one, which is then gone.
    pub fn find(&self, status: &Status) -> Option<&Fd> {
        let same = self.held.iter().flatten().filter(|(_, identity)| *identity == status.identity);
        same.map(|(file, _)| file).find(|file| !is_gone(file))
    }
}

fn is_gone(file: &Fd) -> bool {
    sys::status(file).is_ok_and(|status| status.links == 0)
}

impl OwnListeners {
    const ROOM: usize = 1 << 20;

    pub fn new() -> Self {
        OwnListeners { inodes: &mut [], count: 0 }
    }

    pub fn add(&mut self, status: &Status) -> Result<()> {
        if self.inodes.is_empty() {
            self.inodes = sys::allocate(Self::ROOM)?;
        }
        self.inodes[self.count % Self::ROOM] = status.identity.1 as usize;
        self.count += 1;
        Ok(())
    }

    pub fn has(&self, inode: usize) -> bool {
        self.inodes[..self.count.min(Self::ROOM)].iter().rev().any(|&own| own == inode)
    }
}
