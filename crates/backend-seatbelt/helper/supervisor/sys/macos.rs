//! macOS: listing processes through libproc, and asking Seatbelt about them.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::sync::LazyLock;

use super::{Process, check};

pub const SIGSTOP: i32 = 17;
pub const SIG_SETMASK: i32 = 3;
pub const WNOWAIT: i32 = 0x20;
pub const WSTOPPED: i32 = 8;
pub const WCONTINUED: i32 = 0x10;
pub const TIOCSCTTY: std::ffi::c_ulong = 0x2000_7461;
pub const PEAK_MEMORY_UNIT: i64 = 1;

/// `struct proc_bsdinfo`.
#[derive(Default)]
#[repr(C)]
struct BsdInfo {
    _flags: u32,
    status: u32,
    _exit_status_and_pid: [u32; 2],
    parent: u32,
    _ids_names_and_terminal: [u32; 25],
    start_seconds: u64,
    start_micros: u64,
}

const INFO_BYTES: c_int = 136;
const _: () = assert!(size_of::<BsdInfo>() == INFO_BYTES as usize);

type SandboxCheck =
    unsafe extern "C" fn(pid: c_int, operation: *const c_char, filter: c_int, ...) -> c_int;

unsafe extern "C" {
    fn proc_listallpids(buffer: *mut c_int, bytes: c_int) -> c_int;
    fn proc_pidinfo(pid: c_int, flavor: c_int, arg: u64, info: *mut BsdInfo, bytes: c_int)
    -> c_int;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// Those of this user.
pub fn processes() -> io::Result<Vec<Process>> {
    Ok(pids()?.into_iter().filter_map(process).collect())
}

/// Those of every user. The living come first, from the newest to the oldest.
pub fn pids() -> io::Result<Vec<c_int>> {
    let mut pids: Vec<c_int> = vec![0; 4096];
    loop {
        let bytes = size_of_val(pids.as_slice()) as c_int;
        // SAFETY: the buffer has that many bytes.
        let count = check(unsafe { proc_listallpids(pids.as_mut_ptr(), bytes) })? as usize;
        if count == 0 {
            // We exist, so this is how the call fails.
            return Err(io::Error::last_os_error());
        }
        if count < pids.len() {
            pids.truncate(count);
            return Ok(pids);
        }
        pids.resize(pids.len() * 2, 0);
    }
}

pub fn process(pid: i32) -> Option<Process> {
    const PROC_PIDTBSDINFO: c_int = 3;
    const ZOMBIE: u32 = 5;
    let mut info = BsdInfo::default();
    // SAFETY: the buffer has that many bytes, and any bytes are valid for it.
    let filled = unsafe { proc_pidinfo(pid, PROC_PIDTBSDINFO, 0, &mut info, INFO_BYTES) };
    let (parent, session) = (info.parent as i32, super::c::getsid(pid));
    let birth = info.start_seconds * 1_000_000 + info.start_micros;
    let lives = pid > 1 && filled == INFO_BYTES && info.status != ZOMBIE && session > 0;
    lives.then_some(Process { pid, parent, session, birth })
}

/// Whether the sandbox of `pid`, if it has one, lets it look up the Mach service `name`.
pub fn may_look_up(pid: i32, name: &CStr) -> Option<bool> {
    const GLOBAL_NAME: c_int = 2;
    const NO_REPORT: c_int = 0x4000_0000;
    // Apple does not document the function, so a release without it must still start us.
    static CHECK: LazyLock<Option<SandboxCheck>> = LazyLock::new(|| {
        let every_library = std::ptr::without_provenance_mut(-2isize as usize);
        // SAFETY: that handle is `RTLD_DEFAULT`, and the name ends in NUL.
        let address = unsafe { dlsym(every_library, c"sandbox_check".as_ptr()) };
        // SAFETY: the symbol is a function of this type, and a null pointer becomes `None`.
        unsafe { std::mem::transmute::<*mut c_void, Option<SandboxCheck>>(address) }
    });
    let ask = (*CHECK)?;
    // SAFETY: this kind of filter takes one string, and both strings end in NUL.
    match unsafe { ask(pid, c"mach-lookup".as_ptr(), GLOBAL_NAME | NO_REPORT, name.as_ptr()) } {
        0 => Some(true),
        1.. => Some(false),
        _ => None,
    }
}
