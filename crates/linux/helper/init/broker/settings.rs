//! Changes to a held git config, which the library may pass on.
//!
//! Git writes the next version as `config.lock`, and renames that. We send its text to the library
//! instead, and the call waits for the answer.

use super::entries::Found;
use super::resolve::Place;
use super::wire::place::{LOCKS, SETTINGS, WITHHELD};
use super::{Answer, Args, Call, Duty};
use crate::control::{self, CONTROL};
use crate::rt::Result;
use crate::sys::{self, EBUSY, EFBIG, Fd, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK, O_PATH};
use crate::text::{Name, Path, decimal};
use crate::wire::report;

/// A rename that waits for the library.
pub struct Proposal {
    id: u64,
    lock: (Fd, Name),
}

impl Call<'_> {
    /// Where nothing may be made beside a held config, its lock lies in the run's temp directory. If
    /// `real` is such a lock, it becomes the path there.
    pub(super) fn redirect_lock(&self, real: &mut Path) -> Result<Option<Found>> {
        let config = real.bytes().strip_suffix(b".lock");
        let index = config.and_then(|path| self.places.of_kind(SETTINGS).position(|it| it == path));
        let Some((index, temp)) =
            index.and_then(|it| Some((it, self.places.of_kind(LOCKS).next()?)))
        else {
            return Ok(None);
        };
        let dir = sys::open_exactly(Path::of(&[temp])?.c(), O_PATH | O_DIRECTORY)?;
        let name = Name::of(&[b".git-config-", decimal(index).bytes()])?;
        *real = Path::of(&[temp, b"/", name.bytes()])?;
        Ok(Some(Found { place: Place::Entry(dir, name), zone: WITHHELD }))
    }

    /// `None` if this is any other rename.
    pub(super) fn propose(&mut self, args: Args) -> Option<Result<Answer>> {
        let [from_dir, from, to_dir, to, ..] = args;
        self.places.of_kind(SETTINGS).next()?;
        let (mut given, mut target, mut source) = (Path::new(), Path::new(), Path::new());
        self.thread.string(to, &mut given).ok().filter(|()| given.bytes().ends_with(b"config"))?;
        self.find_text(to_dir, given.bytes(), false, &mut target).ok()?;
        let index = self.places.of_kind(SETTINGS).position(|it| it == target.bytes())?;
        target.push(b".lock").and_then(|()| self.redirect_lock(&mut target)).ok()?;
        match self.find(from_dir, from, false, &mut source).ok()?.place {
            Place::Entry(dir, name) if source.bytes() == target.bytes() => {
                Some(self.submit(index, (dir, name)))
            }
            _ => None,
        }
    }

    /// Its buffer must stay out of the frame of every other call.
    #[inline(never)]
    fn submit(&mut self, index: usize, lock: (Fd, Name)) -> Result<Answer> {
        if self.memory.proposal.is_some() || self.is_nested() {
            return Err(EBUSY);
        }
        let file = sys::open_at(&lock.0, lock.1.c(), O_NOFOLLOW | O_NONBLOCK, 0)?;
        // Reading at an offset fails for all but a regular file.
        let mut text = [0; report::MAX_PROPOSAL + 1];
        let length = sys::read_at(&file, &mut text, 0)?;
        if length > report::MAX_PROPOSAL {
            return Err(EFBIG);
        }
        self.confirm()?;
        control::send([report::PROPOSED, index as u64, length as u64, 0, 0]);
        sys::write_all(CONTROL, &text[..length])?;
        self.memory.proposal = Some(Proposal { id: self.id, lock });
        Ok(Answer::Later)
    }
}

impl Duty<'_> {
    /// Ends the waiting rename. After an error git removes the lock itself.
    pub fn settle(&mut self, is_applied: bool) {
        let Some(Proposal { id, lock: (dir, name) }) = self.1.proposal.take() else { return };
        if is_applied {
            let _ = sys::remove(&dir, name.c(), 0);
        }
        let _ = sys::respond(&self.0.settings.listener, id, (!is_applied).then_some(EBUSY));
    }
}
