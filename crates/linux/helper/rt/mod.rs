//! The least that a program needs to run on Linux with no libc.
//!
//! The program defines `fn run(args: Strings, env: Strings) -> u8` at its root.
#![allow(unsafe_code, reason = "this is the helpers' `sys` layer")]

#[cfg(not(test))]
mod mem;
pub mod nr;

use core::arch::asm;
use core::ffi::{CStr, c_char};

/// An error number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

/// The result of a system call.
pub type Result<T = usize> = core::result::Result<T, Errno>;

/// The arguments or the environment.
#[derive(Clone, Copy)]
pub struct Strings(*const *const c_char);

impl Iterator for Strings {
    type Item = &'static CStr;

    fn next(&mut self) -> Option<&'static CStr> {
        // SAFETY: the kernel ends the array with a null pointer, and we never step past that.
        let string = unsafe { *self.0 };
        if string.is_null() {
            return None;
        }
        self.0 = self.0.wrapping_add(1);
        // SAFETY: the kernel put a terminated string there, on a stack that outlives `main`.
        Some(unsafe { CStr::from_ptr(string) })
    }
}

#[cfg(all(target_arch = "x86_64", not(test)))]
core::arch::global_asm!(".globl _start", "_start:", "mov rdi, rsp", "and rsp, -16", "call {}", sym start);
#[cfg(all(target_arch = "aarch64", not(test)))]
core::arch::global_asm!(".globl _start", "_start:", "mov x0, sp", "bl {}", sym start);

/// `stack` holds the argument count, the arguments, a null, and the environment.
#[cfg_attr(test, expect(dead_code, reason = "the test harness has its own"))]
extern "C" fn start(stack: *const usize) -> ! {
    let args = Strings(stack.wrapping_add(1).cast());
    let env = Strings(args.0.wrapping_add(args.count() + 1));
    exit(crate::run(args, env))
}

#[cfg(not(test))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    exit(125)
}

/// Ends the process.
pub fn exit(code: u8) -> ! {
    loop {
        // SAFETY: it takes no pointer.
        let _ = unsafe { syscall(nr::EXIT_GROUP, [code.into()]) };
    }
}

/// Makes system call `number`. Missing arguments are zero.
///
/// # Safety
///
/// Each argument that the call takes as a pointer must be valid for what the call does with it,
/// and the call must not change memory that Rust relies on.
pub unsafe fn syscall<const N: usize>(number: usize, args: [usize; N]) -> Result {
    let arg = |index: usize| args.get(index).copied().unwrap_or(0);
    let result: usize;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the caller vouches for the arguments; the kernel clobbers only rcx and r11.
    unsafe {
        asm!("syscall", inlateout("rax") number => result, in("rdi") arg(0), in("rsi") arg(1),
            in("rdx") arg(2), in("r10") arg(3), in("r8") arg(4), in("r9") arg(5),
            lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the caller vouches for the arguments; the kernel changes only x0.
    unsafe {
        asm!("svc 0", in("x8") number, inlateout("x0") arg(0) => result, in("x1") arg(1),
            in("x2") arg(2), in("x3") arg(3), in("x4") arg(4), in("x5") arg(5), options(nostack));
    }
    checked(result)
}

/// What a system call's raw `result` means.
pub fn checked(result: usize) -> Result {
    match result as isize {
        error @ -4095..0 => Err(Errno(-error as i32)),
        _ => Ok(result),
    }
}
