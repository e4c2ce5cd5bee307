//! The one call that neither nix nor rustix has.
#![allow(unsafe_code, reason = "this is the crate's `sys` module")]

/// The running kernel's Landlock ABI, or 0 if it has none or it is switched off.
pub(crate) fn landlock_abi() -> u32 {
    const ASK_FOR_VERSION: libc::c_uint = 1;
    let no_ruleset = std::ptr::null::<u8>();
    // SAFETY: with this flag the call wants a null pointer and a size of 0, and reads nothing.
    let abi = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, no_ruleset, 0usize, ASK_FOR_VERSION)
    };
    u32::try_from(abi).unwrap_or(0)
}
