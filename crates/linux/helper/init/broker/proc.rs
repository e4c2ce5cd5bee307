//! What `/proc` tells of the command's threads, and of our own descriptors.

use core::ffi::CStr;

use super::handles::Handles;
use crate::rt::Result;
use crate::sys::{
    self, EBADF, EFAULT, EINVAL, ENOENT, ENOSYS, EPERM, ESRCH, Fd, O_DIRECTORY, O_PATH, Pid,
};
use crate::text::{Path, Text, decimal};

/// The `/proc` of our own PID namespace.
pub struct Proc {
    pub root: Fd,
    /// A worker must not use it, since it stays the init's.
    pub own_fds: Fd,
    pub own_pid: Pid,
    directories: Handles,
    statuses: Handles,
    pidfds: Handles,
}

/// One thread of the command.
#[derive(Clone, Copy)]
pub struct Thread<'a> {
    pub proc: &'a Proc,
    pub id: Pid,
}

impl Proc {
    pub fn open() -> Result<Self> {
        let root = sys::open(c"/proc", O_DIRECTORY)?;
        let (mut own, own_pid) = (Text::<24>::new(), sys::own_pid());
        own.fill(|room| sys::read_link(&root, c"self", room))?;
        if sys::number(own.bytes()).map(Pid::new) != Some(own_pid) {
            return Err(EINVAL);
        }
        let own_fds = sys::open_at(&root, c"self/fd", O_PATH, 0)?;
        let (directories, statuses, pidfds) = Default::default();
        Ok(Proc { root, own_fds, own_pid, directories, statuses, pidfds })
    }

    /// Appends the real path of `file` to `path`.
    pub fn path_of(&self, file: &Fd, path: &mut Path) -> Result<()> {
        path.fill(|room| sys::read_link(&self.own_fds, decimal(file.raw().number()).c(), room))
    }

    /// Whether `id` is a thread or process beneath the init, which adopts every orphan.
    pub fn is_ours(&self, mut id: Pid) -> bool {
        while id != self.own_pid {
            match (Thread { proc: self, id }).status(b"PPid:", 10).map(Pid::new) {
                Ok(parent) if parent == self.own_pid => return true,
                Ok(parent) => id = parent,
                Err(_) => break,
            }
        }
        false
    }
}

/// A path that leads to `file` and follows no further, even if that is a link.
pub fn alias(file: &Fd) -> Result<Text<40>> {
    Text::of(&[b"/proc/self/fd/", decimal(file.raw().number()).bytes()])
}

/// The number after `label`, which starts a line of `file`.
pub fn number_in(file: &Fd, label: &[u8], radix: u32) -> Result {
    let mut start = [0; 4096];
    let count = sys::read_at(file, &mut start, 0)?;
    let mut lines = start[..count].split(|&byte| byte == b'\n');
    let digits = lines.find_map(|line| line.strip_prefix(label)).ok_or(ESRCH)?.trim_ascii();
    let digits = core::str::from_utf8(digits).map_err(|_| ESRCH)?;
    usize::from_str_radix(digits, radix).map_err(|_| ESRCH)
}

impl Thread<'_> {
    pub fn open(self, entry: &[u8], flags: usize) -> Result<Fd> {
        let path = Text::<64>::of(&[decimal(self.id.number()).bytes(), b"/", entry])?;
        sys::open_at(&self.proc.root, path.c(), flags, 0)
    }

    /// The file behind one of its descriptors, or its working directory.
    pub fn file(self, fd: usize) -> Result<Fd> {
        let opened = match fd as i32 {
            -100 => {
                let cwd = |dir: &Fd| sys::open_at(dir, c"cwd", O_PATH, 0);
                self.proc.directories.with(self.id, || self.open(b"", O_PATH), cwd)
            }
            // Many containers deny the quicker way.
            fd @ 0.. => self.take_own(fd as usize).or_else(|_| {
                self.open(Text::<16>::of(&[b"fd/", decimal(fd as usize).bytes()])?.bytes(), O_PATH)
            }),
            _ => Err(EBADF),
        };
        opened.map_err(|error| if error == ENOENT { EBADF } else { error })
    }

    /// A copy of one of its descriptors.
    pub fn take(self, fd: usize) -> Result<Fd> {
        let process = sys::pidfd_open(self.id).or_else(|_| sys::pidfd_open(self.process()?))?;
        sys::take_descriptor(&process, fd)
    }

    /// The same, strictly from this thread's table, which need not be its process's.
    fn take_own(self, fd: usize) -> Result<Fd> {
        let take = |pidfd: &Fd| sys::take_descriptor(pidfd, fd);
        self.proc.pidfds.with(self.id, || sys::pidfd_of_thread(self.id), take)
    }

    pub fn process(self) -> Result<Pid> {
        self.status(b"Tgid:", 10).map(Pid::new)
    }

    /// Whether its process has no other thread. Each adds a link to `task`, which begins with two.
    pub fn is_alone(self) -> bool {
        let links = |dir: &Fd| sys::link_count(dir, c"task");
        self.proc.directories.with(self.id, || self.open(b"", O_PATH), links) == Ok(3)
    }

    pub fn has_sibling(self, id: Pid) -> bool {
        let path = Text::<32>::of(&[b"task/", decimal(id.number()).bytes()]);
        id == self.id || path.and_then(|path| self.open(path.bytes(), O_PATH)).is_ok()
    }

    /// The number on a line of its status. The only text there that it chooses is its name, in
    /// which the kernel escapes line ends.
    pub fn status(self, label: &[u8], radix: u32) -> Result {
        let read = |file: &Fd| number_in(file, label, radix);
        self.proc.statuses.with(self.id, || self.open(b"status", 0), read)
    }

    /// Fills `buffer` from its memory.
    pub fn copy(self, address: usize, buffer: &mut [u8]) -> Result<()> {
        let count = match sys::read_memory(self.id, address, buffer) {
            // Older container engines deny that call.
            Err(EPERM | ENOSYS) => {
                sys::read_at(&self.open(b"mem", 0)?, buffer, address).or(Err(EFAULT))
            }
            count => count,
        };
        if count? == buffer.len() { Ok(()) } else { Err(EFAULT) }
    }

    /// Appends a string from its memory to `text`.
    pub fn string<const N: usize>(self, address: usize, text: &mut Text<N>) -> Result<()> {
        text.fill(|room| {
            let mut done = 0;
            while done < room.len() {
                // Never across a page's end, where the mapping may end too.
                let at = address.wrapping_add(done);
                let end = room.len().min(done + (4096 - at % 4096).min(512));
                self.copy(at, &mut room[done..end])?;
                if let Ok(string) = CStr::from_bytes_until_nul(&room[done..end]) {
                    return Ok(done + string.count_bytes());
                }
                done = end;
            }
            Ok(done)
        })
    }
}
