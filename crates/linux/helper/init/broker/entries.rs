//! Making, moving and removing names.

use super::proc::alias;
use super::resolve::Place;
use super::wire::place::{CLOSED, GRANTED, SHARED_MEMORY, WITHHELD};
use super::wire::{act, denied, flag};
use super::{Answer, Args, Call};
use crate::rt::Result;
use crate::sys::{
    self, AT_EMPTY_PATH, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, EACCES, EBUSY, EINVAL, ENOENT,
    EXDEV, Fd, O_DIRECTORY, O_NOFOLLOW, O_PATH,
};
use crate::text::{Name, Path};

/// Where a call's path leads, and the zone that is in.
pub struct Found {
    pub place: Place,
    pub zone: u8,
}

impl Found {
    pub fn is_writable(&self) -> bool {
        matches!(self.zone, GRANTED | WITHHELD)
    }

    pub fn exists(&self) -> bool {
        let Place::Entry(dir, name) = &self.place else { return true };
        sys::open_at(dir, name.c(), O_PATH | O_NOFOLLOW, 0).is_ok()
    }

    fn entry(&self) -> Result<(&Fd, &Name)> {
        match &self.place {
            Place::Entry(dir, name) => Ok((dir, name)),
            Place::Object(_) => Err(EINVAL),
        }
    }
}

impl Call<'_> {
    /// Follows the string at `address` from the thread's descriptor `dir`, and fills in `real`.
    pub(super) fn find(
        &mut self,
        dir: usize,
        address: usize,
        follow: bool,
        real: &mut Path,
    ) -> Result<Found> {
        let mut path = Path::new();
        self.thread.string(address, &mut path)?;
        self.find_text(dir, path.bytes(), follow, real)
    }

    pub(super) fn find_text(
        &mut self,
        dir: usize,
        path: &[u8],
        follow: bool,
        real: &mut Path,
    ) -> Result<Found> {
        if let Some(name) = path.strip_prefix(b"/dev/shm/")
            && let Some(private) = self.places.of_kind(SHARED_MEMORY).next()
            && !(name.contains(&b'/') || matches!(name, b"" | b"." | b".."))
        {
            let dir = sys::open_exactly(Path::of(&[private])?.c(), O_PATH | O_DIRECTORY)?;
            real.push(path)?;
            return Ok(Found { place: Place::Entry(dir, Name::of(&[name])?), zone: WITHHELD });
        }
        let place = Place::find(self.thread, dir, path, follow)?;
        place.real_path(self.thread, real)?;
        let lock = self.redirect_lock(real)?;
        Ok(lock.unwrap_or_else(|| Found { place, zone: self.places.zone(real.bytes()) }))
    }

    /// Like [`find`](Call::find), for the file itself. See `wire::act` for `object`.
    pub(super) fn find_object(&mut self, object: &[usize], real: &mut Path) -> Result<Found> {
        let (dir, address, flags) = (object[0], object[1], object[2]);
        let mut path = Path::new();
        if address != 0 {
            self.thread.string(address, &mut path)?;
        } else if (dir as i32) < 0 {
            return Err(sys::EBADF);
        }
        if address == 0 || path.bytes().is_empty() && flags & AT_EMPTY_PATH != 0 {
            let place = Place::Object(self.thread.file(dir)?);
            place.real_path(self.thread, real)?;
            return Ok(Found { place, zone: self.places.zone(real.bytes()) });
        }
        let follow = flags & AT_SYMLINK_NOFOLLOW == 0 || path.bytes().ends_with(b"/");
        let Found { place, zone } = self.find_text(dir, path.bytes(), follow, real)?;
        Ok(Found { place: Place::Object(place.into_object()?), zone })
    }

    /// Lets the kernel fail a call whose path we could not follow. A view may have left it out.
    pub(super) fn lost(&mut self, kind: u64, dir: usize, address: usize) -> Result<Answer> {
        if self.has(flag::TRACE) {
            let (mut given, mut path) = (Path::new(), Path::new());
            let whole = self.thread.string(address, &mut given).and_then(|()| {
                if !given.bytes().starts_with(b"/") {
                    self.thread.proc.path_of(&self.thread.file(dir)?, &mut path)?;
                    path.push(b"/")?;
                }
                path.push(given.bytes())
            });
            if whole.is_ok() {
                self.report(kind | denied::UNSEEN, path.bytes());
            }
        }
        Ok(Answer::Continue)
    }

    /// Lets the kernel deny a change. It is reported if the call was otherwise sound.
    pub(super) fn forbidden(
        &mut self,
        kind: u64,
        real: &Path,
        is_sound: impl Fn() -> bool,
    ) -> Result<Answer> {
        if self.has(flag::TRACE) && is_sound() {
            self.report(kind, real.bytes());
        }
        Ok(Answer::Continue)
    }

    pub(super) fn change_entry(&mut self, act: i16, [dir, path, arg, ..]: Args) -> Result<Answer> {
        let kind = if act == act::MKDIR { denied::DIRECTORY } else { denied::ENTRY };
        let mut real = Path::new();
        let Ok(mut found) = self.find(dir, path, false, &mut real) else {
            return self.lost(kind, dir, path);
        };
        // A link on the way to a guard would lead around it.
        if matches!(act, act::SYMLINK | act::UNLINK) && self.places.is_fixed(real.bytes()) {
            let is_on_the_way = self.is_on_the_way(&real);
            found.zone = if act == act::UNLINK && is_on_the_way { found.zone } else { CLOSED };
        }
        if !found.is_writable() {
            return self.forbidden(kind, &real, || found.exists() == (act == act::UNLINK));
        }
        let Ok((dir, name)) = found.entry() else { return Ok(Answer::Continue) };
        // The stand-in for `/dev/shm` is flat, and programs should learn that at once.
        let is_redirected =
            real.bytes().starts_with(b"/dev/shm/") && self.places.zone(real.bytes()) != found.zone;
        if found.zone == GRANTED || is_redirected && act != act::UNLINK || self.is_nested() {
            return Ok(Answer::Continue);
        }
        match act {
            act::MKDIR => {
                self.confirm_with_umask().and_then(|()| sys::make_directory(dir, name.c(), arg))
            }
            act::MKNOD => {
                self.confirm_with_umask().and_then(|()| sys::make_file(dir, name.c(), arg))
            }
            act::SYMLINK => {
                let mut text = Path::new();
                self.thread.string(arg, &mut text)?;
                self.confirm().and_then(|()| sys::make_link(dir, name.c(), text.c()))
            }
            _ => self.confirm().and_then(|()| sys::remove(dir, name.c(), arg)),
        }?;
        Ok(Answer::Done)
    }

    /// Whether `real`, which is fixed, only leads to zones. Then removing it fails while one exists.
    fn is_on_the_way(&self, real: &Path) -> bool {
        let mut roots = self.places.of_kind(GRANTED).chain(self.places.of_kind(WITHHELD));
        !roots.any(|root| root == real.bytes())
    }

    pub(super) fn rename(
        &mut self,
        [from_dir, from, to_dir, to, flags, ..]: Args,
    ) -> Result<Answer> {
        let (mut source, mut target) = (Path::new(), Path::new());
        let Ok(from) = self.find(from_dir, from, false, &mut source) else {
            return Ok(Answer::Continue);
        };
        let Ok(to) = self.find(to_dir, to, false, &mut target) else {
            return self.lost(denied::ENTRY, to_dir, to);
        };
        for (found, real) in [(&from, &source), (&to, &target)] {
            if !found.is_writable() {
                return self.forbidden(denied::ENTRY, real, || from.exists());
            }
        }
        let (Ok((from_dir, from_name)), Ok((to_dir, to_name))) = (from.entry(), to.entry()) else {
            return Ok(Answer::Continue);
        };
        if self.places.is_fixed(source.bytes()) {
            return Err(if from.exists() { EBUSY } else { ENOENT });
        }
        // On this error `mv` copies instead, and each name in the copy is checked.
        if self.places.is_fixed(target.bytes()) {
            return Err(if from.exists() { EXDEV } else { ENOENT });
        }
        if self.kernel_moves(&from, &to) {
            return Ok(Answer::Continue);
        }
        self.confirm()?;
        sys::rename((from_dir, from_name.c()), (to_dir, to_name.c()), flags).map(|()| Answer::Done)
    }

    pub(super) fn link(&mut self, [from_dir, from, to_dir, to, flags, ..]: Args) -> Result<Answer> {
        let follow = if flags & AT_SYMLINK_FOLLOW == 0 { AT_SYMLINK_NOFOLLOW } else { 0 };
        let object = [from_dir, from, flags & AT_EMPTY_PATH | follow];
        let (mut source, mut target) = (Path::new(), Path::new());
        let Ok(from) = self.find_object(&object, &mut source) else { return Ok(Answer::Continue) };
        let Ok(to) = self.find(to_dir, to, false, &mut target) else {
            return self.lost(denied::ENTRY, to_dir, to);
        };
        if !to.is_writable() {
            return self.forbidden(denied::ENTRY, &target, || !to.exists());
        }
        // A new name would make the file writable. Tools copy instead on this error.
        if !from.is_writable() {
            return Err(EXDEV);
        }
        let (Place::Object(file), Ok((dir, name))) = (&from.place, to.entry()) else {
            return Ok(Answer::Continue);
        };
        if self.kernel_moves(&from, &to) {
            return Ok(Answer::Continue);
        }
        // The file may be a symbolic link.
        if self.places.is_fixed(target.bytes()) && !to.exists() {
            return Err(EACCES);
        }
        self.confirm()?;
        sys::hard_link(alias(file)?.c(), dir, name.c()).map(|()| Answer::Done)
    }

    fn kernel_moves(&self, from: &Found, to: &Found) -> bool {
        (from.zone, to.zone) == (GRANTED, GRANTED) && self.has(flag::KERNEL_MOVES)
            || self.is_nested()
    }
}
