//! Opening and truncating files.

use super::entries::Found;
use super::proc::alias;
use super::resolve::Place;
use super::wire::place::{DEVICE, GRANTED, HIDDEN, WITHHELD};
use super::wire::{denied, flag};
use super::{Answer, Args, Call};
use crate::rt::Result;
use crate::sys::{
    self, EACCES, EAGAIN, EFBIG, EINVAL, Fd, O_NOCTTY, O_NOFOLLOW, O_NONBLOCK, O_PATH, O_WRONLY,
};
use crate::text::{Path, Text, decimal};

const O_ACCMODE: usize = 3;
const O_CREAT: usize = 0o100;
const O_EXCL: usize = 0o200;
const O_TRUNC: usize = 0o1000;
const O_TMPFILE: usize = 0o20_000_000;

impl Call<'_> {
    pub(super) fn open(&mut self, [dir, path, flags, mode, ..]: Args) -> Result<Answer> {
        let mut flags = flags as u32 as usize;
        if flags & O_PATH != 0 {
            return Ok(Answer::Continue);
        }
        let changes = flags & (O_ACCMODE | O_TRUNC) != 0;
        // Calls that the kernel would let through, so that we must answer them whatever we see.
        // Access mode 3 asks Landlock for no right, and is enough to control a terminal.
        let is_ours = match flags & O_ACCMODE {
            0 => flags & O_TRUNC != 0 && !self.has(flag::KERNEL_TRUNCATES) || self.has(flag::READS),
            mode => mode == 3,
        };

        let is_exclusive = flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL;
        let mut real = Path::new();
        let found = match self.find(dir, path, flags & O_NOFOLLOW == 0 && !is_exclusive, &mut real)
        {
            Err(error) if is_ours => return Err(error),
            Err(_) if changes || flags & O_CREAT != 0 => {
                return self.lost(denied::WRITE, dir, path);
            }
            Err(_) => return Ok(Answer::Continue),
            Ok(found) => found,
        };
        if self.is_nested() {
            return if is_ours { Err(EACCES) } else { Ok(Answer::Continue) };
        }
        if self.has(flag::TERMINALS) && !is_ours && !found.is_writable() {
            match real.bytes() {
                b"/dev/ptmx" | b"/dev/pts/ptmx" => return self.open_master(flags),
                path if path.starts_with(b"/dev/pts/") => return self.open_terminal(found, flags),
                _ => {}
            }
        }
        // Not an anonymous pipe or the like, which has no path and is open already.
        if !found.is_writable() && found.zone != DEVICE && real.bytes().starts_with(b"/") {
            let is_denied = changes || flags & O_CREAT != 0 && !found.exists();
            if is_denied {
                let is_sound = || match flags & O_CREAT {
                    0 => found.exists(),
                    _ => !is_exclusive || !found.exists(),
                };
                self.forbidden(denied::WRITE, &real, is_sound)?;
            }
            if is_ours && (is_denied || found.zone == HIDDEN) {
                return Err(EACCES);
            }
            if is_ours && is_exclusive {
                return Err(sys::EEXIST);
            }
            flags &= !O_CREAT;
        }
        if found.zone != WITHHELD && !is_ours {
            return Ok(Answer::Continue);
        }
        if flags & (O_CREAT | O_TMPFILE) != 0 {
            self.confirm_with_umask()
        } else {
            self.confirm()
        }?;
        let file = match &found.place {
            // The kernel follows a link that has a slash after it, whatever the flags say.
            Place::Entry(dir, name) if flags & O_CREAT != 0 && !name.bytes().ends_with(b"/") => {
                // A file that we make can neither block nor be a link.
                match sys::open_at(dir, name.c(), flags | O_EXCL, mode) {
                    Err(sys::EEXIST) if !is_exclusive => found.place.into_object()?,
                    file => return Ok(Answer::File(file?, flags)),
                }
            }
            _ => found.place.into_object()?,
        };
        self.reopen(&file, flags, mode)
    }

    /// Opens without waiting. A worker does that: for a lease, or a FIFO, whose lock another
    /// process can hold for as long as it likes.
    fn reopen(&mut self, file: &Fd, flags: usize, mode: usize) -> Result<Answer> {
        // Our own memory is there.
        if flags & O_ACCMODE != 0 && sys::is_on_proc(file)? {
            return Err(EACCES);
        }
        let path = alias(file)?;
        let open =
            |extra| sys::open_at(file, path.c(), flags & !O_NOFOLLOW | O_NOCTTY | extra, mode);
        match if sys::status(file)?.is_fifo() { Err(EAGAIN) } else { open(O_NONBLOCK) } {
            Err(EAGAIN) => self.defer(|| Ok(Answer::File(open(0)?, flags))),
            opened => {
                let opened = opened?;
                sys::set_status_flags(&opened, flags)?;
                Ok(Answer::File(opened, flags))
            }
        }
    }

    /// A grant on `/dev/pts` would open the user's other terminals, so we note which are the run's.
    fn open_master(&mut self, flags: usize) -> Result<Answer> {
        let master = sys::open(c"/dev/ptmx", flags & (O_ACCMODE | O_NONBLOCK) | O_NOCTTY)?;
        let path =
            Text::<32>::of(&[b"/dev/pts/", decimal(sys::terminal_number(&master)?).bytes()])?;
        let terminal = sys::open_exactly(path.c(), O_PATH)?;
        let status = sys::status(&terminal)?;
        self.memory.files.add(terminal, &status);
        Ok(Answer::File(master, flags))
    }

    fn open_terminal(&mut self, found: Found, flags: usize) -> Result<Answer> {
        let status = found.place.into_object().and_then(|file| sys::status(&file));
        let Some(own) = status.ok().and_then(|status| self.memory.files.find(&status)) else {
            return Ok(Answer::Continue);
        };
        self.reopen(&sys::open(alias(own)?.c(), O_PATH)?, flags, 0)
    }

    pub(super) fn truncate(&mut self, args: Args) -> Result<Answer> {
        const RLIMIT_FSIZE: usize = 1;
        let (kernel_decides, length) = (self.has(flag::KERNEL_TRUNCATES), args[3]);
        let mut real = Path::new();
        let found = match self.find_object(&args, &mut real) {
            Err(_) if kernel_decides => return Ok(Answer::Continue),
            found => found?,
        };
        if !found.is_writable() {
            self.report(denied::WRITE, real.bytes());
            return Err(EACCES);
        }
        if kernel_decides && (found.zone == GRANTED || self.is_nested()) {
            return Ok(Answer::Continue);
        }
        if (length as isize) < 0 {
            return Err(EINVAL);
        }
        if length as u64 > sys::limit_of(self.thread.id, RLIMIT_FSIZE)?[0] {
            return Err(EFBIG);
        }
        let object = found.place.into_object()?;
        if !sys::status(&object)?.is_plain() {
            return Err(EINVAL);
        }
        self.confirm()?;
        let file = sys::open(alias(&object)?.c(), O_WRONLY | O_NONBLOCK | O_NOCTTY)?;
        sys::set_length(&file, length).map(|()| Answer::Done)
    }
}
