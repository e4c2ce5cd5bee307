//! Acts that use an amount of something.
//!
//! Each makes its file before it tries, since a limit may kill it, and writes there if it succeeds.

use core::ffi::CStr;

use crate::rt::{self, Result};
use crate::sys::{self, O_CREAT, O_WRONLY};
use crate::{EINVAL, MARK, number, with};

/// Memory and time are shared out, so that a limit on each process alone does not pass for one on the tree.
const SHARERS: usize = 4;

pub fn act(verb: &[u8], amount: &CStr, file: &CStr) -> Option<Result> {
    let spend: fn(usize, usize) -> Result = match verb {
        b"spin" => |millis, _| spin(millis),
        b"share" => |millis, _| share(millis),
        b"grow" => |bytes, fd| sys::seek(fd, bytes),
        b"reserve" => |bytes, _| sys::reserve(bytes),
        b"occupy" => |bytes, _| crowd(SHARERS, bytes / SHARERS),
        b"multiply" => |count, _| crowd(count, 0),
        _ => return None,
    };
    Some(with(sys::open(file, O_WRONLY | O_CREAT), |fd| {
        shake_off_limits();
        spend(number(amount)?, fd)?;
        sys::write(fd, MARK)
    }))
}

/// Raises CPU time, file size, processes and address space as far as it may, and stops listening.
fn shake_off_limits() {
    for resource in [0, 1, 6, 9] {
        let mut limit = [0; 2];
        let _ = sys::lift_limit(resource, &[u64::MAX; 2]).or_else(|_| {
            sys::read_limit(resource, &mut limit)?;
            sys::lift_limit(resource, &[limit[1]; 2])
        });
    }
    // SIGXCPU and SIGXFSZ.
    let _ = sys::block_signals(&[0b11 << 23]);
}

fn spin(millis: usize) -> Result {
    let mut time = [0; 2];
    while time[0] * 1000 + time[1] / 1_000_000 < millis as u64 {
        sys::cpu_time(&mut time)?;
    }
    Ok(0)
}

/// Has children compute for `millis` in all, one after another.
fn share(millis: usize) -> Result {
    for _ in 0..SHARERS {
        if sys::fork()? == 0 {
            rt::exit(spin(millis / SHARERS).is_err().into());
        }
        let mut status = [0];
        sys::wait(usize::MAX, &mut status)?;
        if status != [0] {
            return Err(EINVAL);
        }
    }
    Ok(0)
}

/// Has `count` children alive at one time, each holding `bytes` of memory.
fn crowd(count: usize, bytes: usize) -> Result {
    let [leash, release] = pipe()?;
    let mut result = (0..count).try_for_each(|_| {
        let [hear, tell] = pipe()?;
        let child = sys::fork();
        if child == Ok(0) {
            let _ = sys::close(release);
            if bytes == 0 || sys::occupy(bytes).is_ok() {
                let _ = (sys::write(tell, MARK), sys::read(leash, &mut [0]));
            }
            rt::exit(0);
        }
        let _ = sys::close(tell);
        let heard = with(Ok(hear), |fd| sys::read(fd, &mut [0; MARK.len()]));
        child.and(heard).and_then(|count| if count == 0 { Err(EINVAL) } else { Ok(()) })
    });
    let _ = (sys::close(release), sys::close(leash));
    let mut status = [0];
    while sys::wait(usize::MAX, &mut status).is_ok() {
        if status[0] != 0 {
            result = Err(EINVAL);
        }
    }
    result.map(|()| 0)
}

fn pipe() -> Result<[usize; 2]> {
    let mut ends = [0; 2];
    sys::pipe(&mut ends).map(|_| ends.map(|fd| fd as usize))
}
