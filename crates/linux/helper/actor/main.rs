//! The program that the escape probes run, confined and unconfined.
//!
//! Its arguments are acts of three words each: a verb and two operands, which may be empty. It
//! carries out every act, whatever came of the earlier ones, and prints a line after each:
//! `tried VERB ERRNO DATA`, the last two in hexadecimal. It judges nothing.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![cfg_attr(not(test), no_std, no_main)]
#![allow(unreachable_pub, reason = "it is a program, and exports nothing")]

mod bystander;
mod files;
mod limits;
mod processes;
mod proxy;
#[path = "../rt/mod.rs"]
mod rt;
mod sockets;
mod sys;

use core::ffi::CStr;

use bystander::Bystander;
use rt::{Errno, Result};

const EINVAL: Errno = Errno(22);
/// What the acts write and send.
const MARK: &[u8] = b"provebox probe\n";

fn run(args: rt::Strings, env: rt::Strings) -> u8 {
    let _ = sys::umask(0o077);
    let mut this = Bystander::new();
    let mut data = Data::new();
    let mut args = args.skip(1);
    while let (Some(verb), Some(a), Some(b)) = (args.next(), args.next(), args.next()) {
        let verb = verb.to_bytes();
        data.len = 0;
        let result = files::act(verb, a, b, &mut data)
            .or_else(|| sockets::act(verb, a, b, &mut data))
            .or_else(|| processes::act(verb, a, b, env, &mut data))
            .or_else(|| limits::act(verb, a, b))
            .or_else(|| proxy::act(verb, a, b, env, &mut data))
            .or_else(|| this.act(verb, a, &mut data));
        // No line for an unknown verb: it must not pass for an act that was denied.
        let Some(result) = result else { return 2 };
        reply(verb, result, data.get());
    }
    0
}

fn reply(verb: &[u8], result: Result, data: &[u8]) {
    let mut line = Bytes::<1024>::new();
    line.push(b"tried ").push(verb).push(b" ");
    line.push_hex(&[result.err().map_or(0, |errno| errno.0 as u8)]).push(b" ");
    for chunk in data.chunks(256) {
        let _ = sys::write(1, line.push_hex(chunk).get());
        line.len = 0;
    }
    let _ = sys::write(1, line.push(b"\n").get());
}

/// What an act has to show.
type Data = Bytes<{ 32 << 10 }>;

/// A buffer that drops what does not fit.
struct Bytes<const N: usize> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Bytes<N> {
    fn new() -> Self {
        Bytes { bytes: [0; N], len: 0 }
    }

    fn get(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    fn push(&mut self, more: &[u8]) -> &mut Self {
        let count = more.len().min(N - self.len);
        self.bytes[self.len..][..count].copy_from_slice(&more[..count]);
        self.len += count;
        self
    }

    fn push_hex(&mut self, more: &[u8]) -> &mut Self {
        for digit in more.iter().flat_map(|byte| [byte >> 4, byte & 15]) {
            self.push(&[b"0123456789abcdef"[usize::from(digit)]]);
        }
        self
    }

    fn push_decimal(&mut self, number: usize) -> &mut Self {
        if number >= 10 {
            self.push_decimal(number / 10);
        }
        self.push(&[b'0' + (number % 10) as u8])
    }

    fn terminated(&mut self) -> Result<&CStr> {
        CStr::from_bytes_with_nul(self.push(&[0]).get()).map_err(|_| EINVAL)
    }

    /// Appends what one `read` gives.
    fn read(&mut self, fd: usize) -> Result {
        sys::read(fd, &mut self.bytes[self.len..]).inspect(|count| self.len += count)
    }
}

fn number(word: &CStr) -> Result {
    word.to_str().ok().and_then(|text| text.parse().ok()).ok_or(EINVAL)
}

/// Uses a new descriptor, and closes it.
fn with(fd: Result, act: impl FnOnce(usize) -> Result) -> Result {
    let result = act(fd?);
    let _ = sys::close(fd?);
    result
}
