//! Standing between a command and a file of the caller's.
//!
//! A descriptor carries more than its mode: whoever holds it can change the file's metadata, or
//! open it again with other access. So a file that the plan does not let the command write is
//! never handed over. The command gets a pipe, and a thread copies.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use tokio::sync::oneshot;

use super::cap::Cap;
use super::stdio::pipe;
use crate::Plan;

const CHUNK: usize = 64 << 10;

/// A thread that copies one stream.
pub(crate) struct Relay {
    /// Closing it tells the thread that the tree is gone.
    stop: Option<File>,
    done: oneshot::Receiver<io::Result<()>>,
}

impl Relay {
    /// Feeds `file` to the returned pipe. What the command leaves unread is given back, so that
    /// a caller who shares the file's position loses nothing.
    pub(super) fn input(mut file: File) -> io::Result<(File, Relay)> {
        let (theirs, mut ours) = pipe()?;
        let mut unread = theirs.try_clone()?;
        let relay = Relay::start(move |stop| {
            // No larger than an atomic pipe write, so that a ready pipe never blocks.
            let mut chunk = [0; if cfg!(target_os = "linux") { 4096 } else { 512 }];
            while !is_closed(stop) && ready(&ours, true, stop)? && ready(&file, false, stop)? {
                match file.read(&mut chunk)? {
                    0 => break,
                    count => ours.write_all(&chunk[..count])?,
                }
            }
            drop(ours);
            io::copy(&mut &*stop, &mut io::sink())?;
            let left = drain(&mut unread, stop, |_| Ok(()))?;
            // A FIFO or device has no position to restore.
            let _ = file.seek_relative(-(left as i64));
            Ok(())
        })?;
        Ok((theirs, relay))
    }

    /// Copies what `cap` admits from the returned pipe to `file`.
    pub(super) fn output(mut file: File, mut cap: Cap) -> io::Result<(File, Relay)> {
        let (mut ours, theirs) = pipe()?;
        let relay = Relay::start(move |stop| {
            let copied = drain(&mut ours, stop, |chunk| file.write_all(cap.admit(chunk)));
            match copied.and_then(|_| file.write_all(&cap.rest())) {
                // Our end closes now, so the command sees the same broken pipe.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                result => result,
            }
        })?;
        Ok((theirs, relay))
    }

    pub(crate) fn start(
        copy: impl FnOnce(&File) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Relay> {
        let (stopped, stop) = pipe()?;
        let (report, done) = oneshot::channel();
        std::thread::Builder::new().name("provebox-relay".into()).spawn(move || {
            let _ = report.send(copy(&stopped));
        })?;
        Ok(Relay { stop: Some(stop), done })
    }

    /// Tells it that the tree is gone.
    pub(super) fn stop(&mut self) {
        self.stop = None;
    }

    /// Waits until all that the command wrote has been passed on.
    pub(crate) async fn finish(mut self) -> io::Result<()> {
        self.stop();
        self.ended().await
    }

    /// Waits for the thread, without telling it to stop.
    pub(crate) async fn ended(&mut self) -> io::Result<()> {
        (&mut self.done).await.map_err(io::Error::other)?
    }
}

/// Reads `pipe` until it closes, or is empty after `stop` has. Returns the number of bytes.
fn drain(
    pipe: &mut File,
    stop: &File,
    mut sink: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<u64> {
    let mut chunk = vec![0; CHUNK];
    let mut total = 0;
    while ready(pipe, false, stop)? {
        match pipe.read(&mut chunk)? {
            0 => break,
            count => {
                sink(&chunk[..count])?;
                total += count as u64;
            }
        }
    }
    Ok(total)
}

#[cfg(unix)]
pub(super) use unix::*;

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{FileTypeExt, MetadataExt};
    use std::path::PathBuf;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::io::retry_on_intr;

    use super::*;
    use crate::Access;

    /// Waits until `file` can be read or written (true), or else `stop` is closed (false).
    pub(super) fn ready(file: &File, write: bool, stop: &File) -> io::Result<bool> {
        let wanted = if write { PollFlags::OUT } else { PollFlags::IN };
        let mut fds = [PollFd::new(file, wanted), PollFd::new(stop, PollFlags::IN)];
        retry_on_intr(|| poll(&mut fds, None))?;
        Ok(!fds[0].revents().is_empty())
    }

    pub(in crate::run) fn is_closed(stop: &File) -> bool {
        poll(&mut [PollFd::new(stop, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }

    /// Whether holding `file` gives a command nothing that `plan` withholds.
    pub(in crate::run) fn is_safe(plan: &Plan, file: &File) -> io::Result<bool> {
        let metadata = file.metadata()?;
        let kind = metadata.file_type();
        if kind.is_dir() {
            return Err(io::Error::other("one is a directory; redirect from a file instead"));
        }
        if kind.is_char_device() {
            return Ok(crate::run::files::is_null(file));
        }
        Ok(match path_of(file).filter(|path| path.is_absolute()) {
            None => kind.is_fifo() || kind.is_socket(),
            Some(path) => {
                let is_this = |there: std::fs::Metadata| {
                    (there.dev(), there.ino()) == (metadata.dev(), metadata.ino())
                };
                plan.rule_for(&path).access == Access::Write
                    && path.symlink_metadata().is_ok_and(is_this)
            }
        })
    }

    #[cfg(target_vendor = "apple")]
    fn path_of(file: &File) -> Option<PathBuf> {
        use std::os::unix::ffi::OsStringExt;
        Some(std::ffi::OsString::from_vec(rustix::fs::getpath(file).ok()?.into_bytes()).into())
    }

    #[cfg(not(target_vendor = "apple"))]
    fn path_of(file: &File) -> Option<PathBuf> {
        std::fs::read_link(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file))).ok()
    }
}

#[cfg(not(unix))]
pub(super) use windows::*;

/// A command never holds a Windows handle itself, so only capped output is relayed, and that
/// pipe closes when the backend is done with it.
#[cfg(not(unix))]
mod windows {
    use super::*;

    pub(super) fn ready(_: &File, _: bool, _: &File) -> io::Result<bool> {
        Ok(true)
    }

    pub(super) fn is_closed(_: &File) -> bool {
        false
    }

    pub(in crate::run) fn is_safe(_: &Plan, _: &File) -> io::Result<bool> {
        Ok(true)
    }
}
