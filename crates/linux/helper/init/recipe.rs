//! Reading the recipe, and reporting back.

use core::ffi::CStr;

use crate::rt::{self, Result};
use crate::sys::{self, EINVAL};
use crate::wire::{CONTROL_FD, RECORD_HEADER, REPORT_WORDS, report};

#[derive(Clone, Copy)]
pub struct Recipe {
    records: &'static [u8],
    first_index: u64,
}

pub struct Record {
    /// What a report of its failure names.
    pub index: u64,
    pub op: u64,
    pub x: u64,
    pub y: u64,
    pub a: &'static [u8],
    pub b: &'static [u8],
    /// The record from `a` on, so with its terminators.
    tail: &'static [u8],
}

impl Recipe {
    pub fn receive(first_index: u64) -> Result<Self> {
        let mut length = [0; 8];
        read_exactly(&mut length)?;
        let bytes = sys::allocate(usize::from_le_bytes(length))?;
        read_exactly(bytes)?;
        Ok(Recipe { records: bytes, first_index })
    }

    /// Gives each record to `step`. The first failure is reported, and ends the process.
    pub fn follow(self, mut step: impl FnMut(&Record) -> Result<()>) {
        let (mut rest, mut index) = (self.records, self.first_index);
        while !rest.is_empty() {
            if let Err(error) =
                take(&mut rest, index).ok_or(EINVAL).and_then(|record| step(&record))
            {
                fail(index, error);
            }
            index += 1;
        }
    }
}

impl Record {
    pub fn a(&self) -> &'static CStr {
        terminated(self.tail)
    }

    pub fn b(&self) -> &'static CStr {
        terminated(&self.tail[self.a.len() + 1..])
    }
}

/// The strings of a list, each of which has its own terminator.
pub fn strings(list: &[u8]) -> impl Iterator<Item = &CStr> + Clone {
    list.split_inclusive(|&byte| byte == 0).map(terminated)
}

pub fn terminated(bytes: &[u8]) -> &CStr {
    CStr::from_bytes_until_nul(bytes).unwrap_or(c"")
}

fn take(rest: &mut &'static [u8], index: u64) -> Option<Record> {
    let (header, tail) = rest.split_at_checked(RECORD_HEADER)?;
    let mut numbers = header.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes));
    let (op, x, y) = (numbers.next()?, numbers.next()?, numbers.next()?);
    let (a, after_a) = tail.split_at_checked(numbers.next()? as usize)?;
    let (b, after_b) = after_a.get(1..)?.split_at_checked(numbers.next()? as usize)?;
    *rest = after_b.get(1..)?;
    Some(Record { index, op, x, y, a, b, tail })
}

/// Fills `buffer` from the socket. Its end is an error.
pub fn read_exactly(mut buffer: &mut [u8]) -> Result<()> {
    while !buffer.is_empty() {
        match sys::read(CONTROL_FD, buffer)? {
            0 => return Err(EINVAL),
            count => buffer = &mut buffer[count..],
        }
    }
    Ok(())
}

/// Sends a report. If nobody listens any more, there is nobody to tell.
pub fn send(words: [u64; REPORT_WORDS]) {
    let _ = sys::write(CONTROL_FD, words.map(u64::to_le_bytes).as_flattened());
}

pub fn fail(index: u64, error: rt::Errno) -> ! {
    send([report::FAILED, index, error.0 as u64, 0, 0]);
    rt::exit(125)
}
