//! Reading and writing the caller's files, in ways that can be stopped and that take no more input
//! than the command does. Each `stop` is a pipe that closes when the thread is to stop.
#![allow(missing_docs, reason = "each item is described once, for Unix")]

use std::fs::File;
use std::io::{self, Read, Write};

/// The most bytes of a file on stdin that are copied, so that the command can seek in it.
pub const LARGEST_COPY: u64 = 256 << 20;

#[cfg(unix)]
pub use self::unix::*;
#[cfg(not(unix))]
pub use self::windows::*;

#[cfg(unix)]
mod unix {
    use std::io::Seek;
    use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};

    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::io::retry_on_intr;
    use rustix::net::RecvFlags;

    use super::*;

    /// A pipe that has room takes this much without blocking.
    const ATOMIC: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

    /// The command's input.
    pub struct Source {
        file: File,
        way: Way,
    }

    /// How to look at input without taking it.
    enum Way {
        Position,
        Socket,
        /// Through a pipe of our own.
        #[cfg(target_os = "linux")]
        Tee((File, File)),
        /// There is none, so input is taken as it comes.
        None,
    }

    impl Source {
        pub fn new(file: File) -> io::Result<Self> {
            let way = match file.metadata()?.file_type() {
                kind if kind.is_file() => Way::Position,
                kind if kind.is_socket() => Way::Socket,
                #[cfg(target_os = "linux")]
                kind if kind.is_fifo() => Way::Tee(crate::pipe()?),
                _ => Way::None,
            };
            Ok(Source { file, way })
        }

        /// Copies the next input to `chunk`. Returns 0 at its end, or after `stop`.
        pub fn peek(&mut self, chunk: &mut [u8], stop: &File) -> io::Result<usize> {
            while wait(&self.file, PollFlags::IN, stop)?.is_some() {
                match self.look(chunk) {
                    Err(error) if is_passing(&error) => {}
                    result => return result,
                }
            }
            Ok(0)
        }

        fn look(&mut self, chunk: &mut [u8]) -> io::Result<usize> {
            let mut file = &self.file;
            match &mut self.way {
                Way::Position => file.read_at(chunk, Seek::stream_position(&mut file)?),
                Way::Socket => {
                    Ok(rustix::net::recv(file, chunk, RecvFlags::PEEK | RecvFlags::DONTWAIT)?.0)
                }
                #[cfg(target_os = "linux")]
                Way::Tee((reader, writer)) => {
                    use rustix::pipe::{SpliceFlags, tee};
                    let count = tee(file, writer, chunk.len(), SpliceFlags::NONBLOCK)?;
                    reader.read_exact(&mut chunk[..count]).map(|()| count)
                }
                // Reading a terminal from the background would stop the whole caller.
                Way::None if is_in_background(file) => {
                    std::thread::sleep(std::time::Duration::from_millis(50));
                    Err(io::ErrorKind::WouldBlock.into())
                }
                Way::None => file.read(chunk),
            }
        }

        /// Takes as much of what was peeked at as `room` holds.
        pub fn consume(&mut self, room: &mut [u8]) -> io::Result<()> {
            match self.way {
                Way::None => Ok(()),
                Way::Position => self.file.seek_relative(room.len() as i64),
                // Another reader may have taken it, and waiting for more could take for ever.
                _ if rustix::io::ioctl_fionread(&self.file)? < room.len() as u64 => Ok(()),
                _ => self.file.read_exact(room),
            }
        }
    }

    pub fn write_all(mut file: &File, mut bytes: &[u8], stop: &File) -> io::Result<()> {
        while !bytes.is_empty() {
            match wait(file, PollFlags::OUT, stop)? {
                // Writing would raise SIGPIPE, which the caller may not ignore.
                Some(seen) if !seen.intersects(PollFlags::ERR | PollFlags::HUP) => {}
                _ => return Err(io::ErrorKind::BrokenPipe.into()),
            }
            match file.write(&bytes[..bytes.len().min(ATOMIC)]) {
                Err(error) if is_passing(&error) => {}
                written => bytes = &bytes[written?..],
            }
        }
        Ok(())
    }

    pub fn is_null(file: &File) -> bool {
        let both = file.metadata().ok().zip(std::fs::metadata("/dev/null").ok());
        both.is_some_and(|(it, null)| it.file_type().is_char_device() && it.rdev() == null.rdev())
    }

    pub fn is_same(a: &File, b: &File) -> bool {
        let identity = |file: &File| file.metadata().map(|file| (file.dev(), file.ino())).ok();
        identity(a).is_some_and(|a| Some(a) == identity(b))
    }

    /// What `file` is ready for, unless `stop` has closed.
    fn wait(file: &File, wanted: PollFlags, stop: &File) -> io::Result<Option<PollFlags>> {
        let mut fds = [PollFd::new(file, wanted), PollFd::new(stop, PollFlags::IN)];
        retry_on_intr(|| poll(&mut fds, None))?;
        Ok(fds[1].revents().is_empty().then(|| fds[0].revents()))
    }

    fn is_in_background(terminal: &File) -> bool {
        rustix::termios::tcgetpgrp(terminal).is_ok_and(|group| group != rustix::process::getpgrp())
    }

    fn is_passing(error: &io::Error) -> bool {
        matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
    }
}

/// Here input is taken as it comes, and a thread ends when its read or write does.
#[cfg(not(unix))]
mod windows {
    use super::*;

    pub struct Source(File);

    impl Source {
        pub fn new(file: File) -> io::Result<Self> {
            Ok(Source(file))
        }

        pub fn peek(&mut self, chunk: &mut [u8], _: &File) -> io::Result<usize> {
            self.0.read(chunk)
        }

        pub fn consume(&mut self, _: &mut [u8]) -> io::Result<()> {
            Ok(())
        }
    }

    pub fn write_all(mut file: &File, bytes: &[u8], _: &File) -> io::Result<()> {
        file.write_all(bytes)
    }

    pub fn is_null(_: &File) -> bool {
        false
    }

    pub fn is_same(_: &File, _: &File) -> bool {
        false
    }
}
