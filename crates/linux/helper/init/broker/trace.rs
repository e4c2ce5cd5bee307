//! Telling the library of denials.

use crate::control::{self, CONTROL};
use crate::sys;
use crate::wire::report;

/// Hashes of what has been reported. Once it is full, nothing more is.
pub struct Trace {
    seen: [u64; 1024],
    count: usize,
}

impl Trace {
    pub fn new() -> Self {
        Trace { seen: [0; 1024], count: 0 }
    }

    pub fn report(&mut self, kind: u64, target: &[u8]) {
        let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let hash = target.iter().fold(0xcbf2_9ce4_8422_2325 ^ kind, mix);
        if self.count == self.seen.len() || self.seen[..self.count].contains(&hash) {
            return;
        }
        self.seen[self.count] = hash;
        self.count += 1;
        control::send([report::DENIED, kind, target.len() as u64, 0, 0]);
        let _ = sys::write_all(CONTROL, target);
    }
}
