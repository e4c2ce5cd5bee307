//! Linux, where the supervisor runs only in tests. It gets no help that macOS would not give.

use std::ffi::CStr;
use std::{fs, io};

use super::Process;

pub const SIGSTOP: i32 = 19;
pub const SIG_SETMASK: i32 = 2;
pub const WNOWAIT: i32 = 0x0100_0000;
pub const WSTOPPED: i32 = 2;
pub const WCONTINUED: i32 = 8;
pub const TIOCSCTTY: std::ffi::c_ulong = 0x540e;
pub const PEAK_MEMORY_UNIT: i64 = 1024;

pub fn processes() -> io::Result<Vec<Process>> {
    let pids =
        fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    Ok(pids.filter_map(process).collect())
}

fn process(pid: i32) -> Option<Process> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before this may hold any byte.
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    let fields: Vec<_> = str::from_utf8(after_name).ok()?.split_whitespace().collect();
    let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
    let (parent, session, birth) = (number(1)? as i32, number(3)? as i32, number(19)?);
    (!matches!(fields[0], "Z" | "X")).then_some(Process { pid, parent, session, birth })
}

/// There is no Seatbelt to ask.
pub fn may_look_up(_: i32, _: &CStr) -> Option<bool> {
    None
}
