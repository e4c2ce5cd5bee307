//! The routines that compiled code expects from libc. Volatile access keeps the optimiser from
//! turning each loop back into a call to itself.

fn load(base: *const u8, offset: usize) -> u8 {
    // SAFETY: only the routines below call this, within the ranges that their callers vouch for.
    unsafe { base.wrapping_add(offset).read_volatile() }
}

fn store(base: *mut u8, offset: usize, byte: u8) {
    // SAFETY: as for `load`.
    unsafe { base.wrapping_add(offset).write_volatile(byte) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, count: usize) -> *mut u8 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the caller vouches for both ranges, and the ABI keeps the direction flag clear.
    unsafe {
        core::arch::asm!("rep movsb", inout("rdi") to => _, inout("rsi") from => _,
            inout("rcx") count => _, options(nostack, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    (0..count).for_each(|at| store(to, at, load(from, at)));
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, count: usize) -> *mut u8 {
    let backwards = to.cast_const() > from;
    for step in 0..count {
        let at = if backwards { count - 1 - step } else { step };
        store(to, at, load(from, at));
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, byte: i32, count: usize) -> *mut u8 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as for `memcpy`.
    unsafe {
        core::arch::asm!("rep stosb", inout("rdi") to => _, in("eax") byte,
            inout("rcx") count => _, options(nostack, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    (0..count).for_each(|at| store(to, at, byte as u8));
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(a: *const u8, b: *const u8, count: usize) -> i32 {
    let difference = |at| i32::from(load(a, at)) - i32::from(load(b, at));
    (0..count).map(difference).find(|&difference| difference != 0).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bcmp(a: *const u8, b: *const u8, count: usize) -> i32 {
    (0..count).any(|at| load(a, at) != load(b, at)).into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strlen(string: *const u8) -> usize {
    (0..usize::MAX).take_while(|&at| load(string, at) != 0).count()
}

/// The precompiled `core` names it, though nothing unwinds here.
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}
