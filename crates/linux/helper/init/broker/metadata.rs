//! Modes, owners, times, attributes and flags. Landlock controls none of them, so no call continues.

use super::proc::alias;
use super::wire::{act, denied};
use super::{Answer, Args, Call};
use crate::rt::Result;
use crate::sys::{self, E2BIG, EACCES, EINVAL, ENOTTY, Fd, O_NONBLOCK};
use crate::text::{Name, Path, decimal};

impl Call<'_> {
    pub(super) fn change_metadata(&mut self, act: i16, args: Args) -> Result<Answer> {
        let mut real = Path::new();
        let found = self.find_object(&args, &mut real)?;
        let path = real.bytes();
        let is_anonymous = !path.starts_with(b"/") || path.starts_with(b"/memfd:");
        let is_allowed = found.is_writable() || is_anonymous;
        let file = found.place.into_object()?;
        if !is_allowed && self.memory.files.find(&sys::status(&file)?).is_none() {
            self.report(denied::WRITE, path);
            return Err(EACCES);
        }
        let [_, _, _, first, second, third, fourth] = args;
        match act {
            act::CHMOD => {
                self.confirm()?;
                sys::set_mode(&self.thread.proc.own_fds, decimal(file.raw().number()).c(), first)
            }
            act::CHOWN => self.confirm().and_then(|()| sys::set_owner(&file, first, second)),
            act::TIMES => self.set_times(&file, first, second),
            act::SET_XATTR => self.set_attribute(&file, first, Some([second, third, fourth])),
            act::REMOVE_XATTR => self.set_attribute(&file, first, None),
            _ => self.set_flags(&file, first as u32, second),
        }?;
        Ok(Answer::Done)
    }

    fn set_times(&self, file: &Fd, address: usize, unit: usize) -> Result<()> {
        let mut bytes = [0; 32];
        if address != 0 {
            self.thread.copy(address, &mut bytes[..if unit == 0 { 16 } else { 32 }])?;
        }
        let [a, b, c, d] = core::array::from_fn(|at| i64::from_le_bytes(bytes.as_chunks().0[at]));
        let nanoseconds = |part: i64| part.checked_mul(unit as i64).ok_or(EINVAL);
        let times = if unit == 0 { [a, 0, b, 0] } else { [a, nanoseconds(b)?, c, nanoseconds(d)?] };
        self.confirm()?;
        sys::set_times(file, (address != 0).then_some(&times))
    }

    /// `value` is its address, its size and the call's flags. Without one it is removed.
    #[inline(never)]
    fn set_attribute(&self, file: &Fd, address: usize, value: Option<[usize; 3]>) -> Result<()> {
        let mut name = Name::new();
        self.thread.string(address, &mut name)?;
        let Some([address, size, flags]) = value else {
            return self.confirm().and_then(|()| sys::remove_attribute(alias(file)?.c(), name.c()));
        };
        let mut room = [0; 65536];
        let value = room.get_mut(..size).ok_or(E2BIG)?;
        self.thread.copy(address, value)?;
        self.confirm()?;
        sys::set_attribute(alias(file)?.c(), name.c(), value, flags)
    }

    fn set_flags(&self, file: &Fd, request: u32, address: usize) -> Result<()> {
        // To open anything else could wait, or wake a device.
        if !sys::status(file)?.is_plain() {
            return Err(ENOTTY);
        }
        let mut flags = [0; 32];
        // FS_IOC_SETFLAGS says 8 bytes and takes 4.
        let size = if request == sys::FS_IOC_SETFLAGS { 4 } else { 28 };
        self.thread.copy(address, &mut flags[..size])?;
        self.confirm()?;
        sys::set_file_flags(&sys::open(alias(file)?.c(), O_NONBLOCK)?, request, &flags)
    }
}
