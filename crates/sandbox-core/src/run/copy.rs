//! A sealed copy of a file on stdin.
//!
//! The file itself cannot be handed over, and a pipe has no size and cannot seek. The copy starts where
//! the caller stands, so a command can neither see what was read before it nor rewind the caller.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::AsRawFd;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create, sendfile};

use super::files::LARGEST_COPY;
use super::{Input, relay};
use crate::Plan;

/// Dropping it moves the original to where the command left the copy.
pub(super) struct Copied {
    original: File,
    copy: File,
    /// What part of the original it holds.
    part: Range<u64>,
}

/// Puts a copy in the place of `input`, if that needs one and can have one. Otherwise it is relayed.
pub(super) async fn replace(plan: &Plan, input: &mut Input) -> Option<Copied> {
    let Input::File(file) = input else { return None };
    // The kernel's own files claim to be empty, and reading one may block.
    let end = file.metadata().ok().filter(|it| it.is_file())?.len();
    let start = file.stream_position().ok()?;
    if !(1..=LARGEST_COPY).contains(&end.saturating_sub(start))
        || relay::is_safe(plan, file).ok()?
    {
        return None;
    }
    let original = file.try_clone().ok()?;
    let copied =
        tokio::task::spawn_blocking(move || copy(original, start..end)).await.ok()?.ok()?;
    *input = Input::Bare(copied.copy.try_clone().ok()?);
    Some(copied)
}

fn copy(original: File, part: Range<u64>) -> io::Result<Copied> {
    let sealed = memfd_create("stdin", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    let mut done = part.start;
    while let left @ 1.. = (part.end - done) as usize {
        if sendfile(&sealed, &original, Some(&mut done), left)? == 0 {
            break;
        }
    }
    fcntl_add_seals(&sealed, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
    // Before Linux 6.7, a sealed file that is open for writing cannot be mapped.
    let copy = File::open(format!("/proc/self/fd/{}", sealed.as_raw_fd()))?;
    Ok(Copied { original, copy, part: part.start..done })
}

impl Drop for Copied {
    fn drop(&mut self) {
        if let Ok(position) = self.copy.stream_position() {
            let position = self.part.start.saturating_add(position).min(self.part.end);
            let _ = self.original.seek(SeekFrom::Start(position));
        }
    }
}
