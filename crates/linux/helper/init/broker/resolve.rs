//! Following a path as the kernel would for a thread of the command.
//!
//! The result is held by descriptors, so what is checked is what is then changed, whatever the
//! command does to its memory or its links meanwhile.

use super::proc::Thread;
use crate::rt::Result;
use crate::sys::{self, EACCES, EINVAL, ELOOP, ENOENT, Fd, O_DIRECTORY, O_NOFOLLOW, O_PATH};
use crate::text::{Name, Path, Text, decimal};

const MAX_LINKS: usize = 40;
const DIRECTORY: usize = O_PATH | O_DIRECTORY;

/// Where a path leads.
#[allow(clippy::large_enum_variant, reason = "there is no heap")]
pub enum Place {
    /// A name in a directory, which need not exist. It keeps a trailing slash, unless links were
    /// to be followed.
    Entry(Fd, Name),
    /// A file with no name of its own here, such as `..` or `/proc/self/fd/3`.
    Object(Fd),
}

impl Place {
    /// `dir` is the thread's descriptor that a relative path starts at.
    pub fn find(thread: Thread<'_>, dir: usize, path: &[u8], follow: bool) -> Result<Place> {
        let start = match path {
            [] => return Err(ENOENT),
            [b'/', ..] => None,
            _ => Some(thread.file(dir)?),
        };
        // Without links on the way, the kernel goes where it would go for the thread.
        let last = path.iter().rposition(|&byte| byte != b'/').unwrap_or(0);
        let cut = path[..last].iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1);
        if cut > 0 {
            let parent = Path::of(&[&path[..cut]])?;
            match sys::open_linkless(start.as_ref(), parent.c(), DIRECTORY) {
                Err(ELOOP) => {}
                parent => return walk(thread, parent?, &path[cut..], follow, &mut 0),
            }
        }
        walk(thread, start.map_or_else(root, Ok)?, path, follow, &mut 0)
    }

    /// The file itself, which must exist.
    pub fn into_object(self) -> Result<Fd> {
        match self {
            Place::Entry(dir, name) if name.bytes().ends_with(b"/") => {
                sys::open_linkless(Some(&dir), name.c(), DIRECTORY)
            }
            Place::Entry(dir, name) => sys::open_at(&dir, name.c(), O_PATH | O_NOFOLLOW, 0),
            Place::Object(file) => Ok(file),
        }
    }

    /// Appends its real path to `path`.
    pub fn real_path(&self, thread: Thread<'_>, path: &mut Path) -> Result<()> {
        let (Place::Entry(file, _) | Place::Object(file)) = self;
        thread.proc.path_of(file, path)?;
        let Place::Entry(_, name) = self else { return Ok(()) };
        path.push(if path.bytes() == b"/" { b"" } else { b"/" })?;
        path.push(name.bytes().strip_suffix(b"/").unwrap_or(name.bytes()))
    }
}

fn root() -> Result<Fd> {
    sys::open(c"/", DIRECTORY)
}

fn walk(
    thread: Thread<'_>,
    mut dir: Fd,
    mut rest: &[u8],
    follow: bool,
    links: &mut usize,
) -> Result<Place> {
    loop {
        let Some(start) = rest.iter().position(|&byte| byte != b'/') else {
            return Ok(Place::Object(dir));
        };
        let length = rest[start..].iter().take_while(|&&byte| byte != b'/').count();
        let mut name = Name::of(&[&rest[start..start + length]])?;
        rest = &rest[start + length..];
        let is_last = rest.iter().all(|&byte| byte == b'/');
        if matches!(name.bytes(), b"." | b"..") {
            dir = sys::open_at(&dir, name.c(), DIRECTORY, 0)?;
            continue;
        }
        if is_last && !follow {
            name.push(&rest[..rest.len().min(1)])?;
            return Ok(Place::Entry(dir, name));
        }
        match sys::read_link(&dir, name.c(), &mut [0]) {
            Ok(_) => {
                let target = through_link(thread, dir, &name, links)?;
                if rest.is_empty() {
                    return Ok(target);
                }
                dir = sys::open_at(&target.into_object()?, c".", DIRECTORY, 0)?;
            }
            Err(EINVAL | ENOENT) if rest.is_empty() => return Ok(Place::Entry(dir, name)),
            Err(EINVAL) => dir = sys::open_at(&dir, name.c(), DIRECTORY | O_NOFOLLOW, 0)?,
            Err(error) => return Err(error),
        }
    }
}

#[inline(never)]
fn through_link(thread: Thread<'_>, dir: Fd, name: &Name, links: &mut usize) -> Result<Place> {
    *links += 1;
    if *links > MAX_LINKS {
        return Err(ELOOP);
    }
    let mut text = Path::new();
    if sys::is_on_proc(&dir)? {
        thread.proc.path_of(&dir, &mut text)?;
        let beneath = text.bytes().strip_prefix(b"/proc/").unwrap_or(b"");
        let owner = beneath.split(|&byte| byte == b'/').next().filter(|id| !id.is_empty());
        if let Some(owner) = owner.and_then(sys::number).map(sys::Pid::new) {
            // The text of a link such as `/proc/PID/fd/3` does not say where it leads, so the kernel
            // must follow it. It would let us follow the init's own, which the command may not.
            if owner != thread.id && !thread.proc.is_ours(owner) {
                return Err(EACCES);
            }
            return sys::open_at(&dir, name.c(), O_PATH, 0).map(Place::Object);
        }
        if matches!(name.bytes(), b"self" | b"thread-self") {
            let own = Text::<24>::of(&[decimal(thread.id.number()).bytes()])?;
            return sys::open_at(&thread.proc.root, own.c(), DIRECTORY, 0).map(Place::Object);
        }
        text = Path::new();
    }
    text.fill(|room| sys::read_link(&dir, name.c(), room))?;
    let dir = if text.bytes().starts_with(b"/") { root()? } else { dir };
    walk(thread, dir, text.bytes(), true, links)
}
