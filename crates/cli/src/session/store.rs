//! Finding a session by its name, in a directory that is this user's alone.
//!
//! - `NAME.lock` is locked for as long as the session's process lives. It can be opened only for
//!   writing, which no sandboxed command may do in the state directory. So a client that shows it
//!   open has proved that it is this user and unconfined, even where a sandbox cannot guard sockets.
//! - `NAME.sock` is where that process listens.
//! - `NAME.ended` says why it ended by itself, until somebody has been told.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fmt};

use provebox::{Error, Registry};
use rustix::fs::OFlags;

use super::message::Connection;
use crate::print;

/// How long a session may take to start or to end. A first start runs the escape probes.
pub(super) const PATIENCE: Duration = Duration::from_secs(300);
/// How long the reason for an ending is kept if nobody asks.
const MEMORY: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name(String);

pub(super) struct Store(PathBuf);

pub(super) enum Found {
    Running(Connection),
    /// It is starting or ending.
    InFlux,
    /// It has ended, as this says, and its files have now been swept.
    Ended(String),
    Nothing,
}

pub(super) enum Claim {
    Ours(Lock),
    Taken(Connection),
}

/// The right to serve a name.
pub(super) struct Lock {
    pub(super) name: Name,
    store: Store,
    file: File,
}

impl std::str::FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        match (1..=64).contains(&text.len()) && text.bytes().all(is_plain) {
            true => Ok(Name(text.to_owned())),
            false => Err("a name has 1 to 64 letters, digits, dots, dashes or underscores"),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Found {
    pub(super) fn connection(self, name: &Name) -> Result<Connection, Error> {
        Err(Error::invalid(match self {
            Found::Running(connection) => return Ok(connection),
            Found::InFlux => format!("the session `{name}` is still starting or ending; try again"),
            Found::Ended(why) => format!("{why}; start it again with `provebox session start`"),
            Found::Nothing => format!(
                "there is no session `{name}`; see `provebox session list`, or start it with \
                 `provebox session start {name}`"
            ),
        }))
    }
}

impl Store {
    pub(super) fn open() -> Result<Self, Error> {
        Registry::empty().sessions_dir().map(Store)
    }

    /// The names that have any file.
    pub(super) fn names(&self) -> Result<BTreeSet<Name>, Error> {
        let paths = self.paths().map_err(|error| Error::failed(self.blame(error)))?;
        Ok(paths.iter().filter_map(|path| path.file_stem()?.to_str()?.parse().ok()).collect())
    }

    /// Waits up to `patience` for a session that is starting or ending.
    pub(super) fn find(&self, name: &Name, patience: Duration) -> Result<Found, Error> {
        let deadline = Instant::now() + patience;
        loop {
            match self.look(name).map_err(|error| self.failure(name, error))? {
                Found::InFlux if Instant::now() < deadline => {}
                found => return Ok(found),
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Takes `name`, unless a session has it.
    pub(super) fn claim(&self, name: &Name) -> Result<Claim, Error> {
        self.forget_old_endings();
        loop {
            match self.find(name, PATIENCE)? {
                Found::Ended(why) => print::complain(format_args!("{why}; starting a new one")),
                Found::Nothing => {}
                found => return found.connection(name).map(Claim::Taken),
            }
            let lock = self.lock_file(name, true).and_then(|file| self.lock(name, file));
            if let Some(lock) = lock.map_err(|error| self.failure(name, error))? {
                return Ok(Claim::Ours(lock));
            }
        }
    }

    fn look(&self, name: &Name) -> io::Result<Found> {
        let Some(key) = unless_missing(self.lock_file(name, false))? else {
            let why = unless_missing(fs::read_to_string(self.path(name, "ended")))?;
            return match why {
                None => Ok(Found::Nothing),
                Some(why) => self.remove(name, "ended").map(|()| Found::Ended(why)),
            };
        };
        match self.by_short_path(name, |path| UnixStream::connect(path)) {
            Ok(socket) => {
                return Ok(Found::Running(Connection { name: name.clone(), socket, key }));
            }
            Err(error)
                if [ErrorKind::NotFound, ErrorKind::ConnectionRefused].contains(&error.kind()) => {}
            Err(error) => return Err(error),
        }
        let Some(lock) = self.lock(name, key)? else { return Ok(Found::InFlux) };
        // With no socket, it was never ready.
        let had_socket = self.path(name, "sock").exists();
        let why = format!("the session `{name}` has ended, since its process was killed");
        lock.release(None)?;
        Ok(if had_socket { Found::Ended(why) } else { Found::Nothing })
    }

    fn lock_file(&self, name: &Name, create: bool) -> io::Result<File> {
        File::options().write(true).create(create).mode(0o200).open(self.path(name, "lock"))
    }

    /// `None` if another process has it, or has removed it since we opened it.
    fn lock(&self, name: &Name, file: File) -> io::Result<Option<Lock>> {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        let lock = Lock { name: name.clone(), store: Store(self.0.clone()), file };
        Ok(lock.is_in_place().then_some(lock))
    }

    /// A socket's path may have only about 100 bytes, so a longer one is used from its directory.
    fn by_short_path<T>(
        &self,
        name: &Name,
        open: impl Fn(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        let path = self.path(name, "sock");
        if path.as_os_str().len() < 100 {
            return open(&path);
        }
        let before = env::current_dir();
        env::set_current_dir(&self.0)?;
        let opened = open(format!("{name}.sock").as_ref());
        before.map_or(Ok(()), env::set_current_dir).and(opened)
    }

    fn forget_old_endings(&self) {
        let age = |path: &Path| path.metadata().ok()?.modified().ok()?.elapsed().ok();
        for path in self.paths().unwrap_or_default() {
            if path.extension() == Some("ended".as_ref()) && age(&path) > Some(MEMORY) {
                let _ = fs::remove_file(path);
            }
        }
    }

    fn paths(&self) -> io::Result<Vec<PathBuf>> {
        fs::read_dir(&self.0)?.map(|entry| Ok(entry?.path())).collect()
    }

    fn path(&self, name: &Name, kind: &str) -> PathBuf {
        self.0.join(format!("{name}.{kind}"))
    }

    fn remove(&self, name: &Name, kind: &str) -> io::Result<()> {
        unless_missing(fs::remove_file(self.path(name, kind))).map(drop)
    }

    fn blame(&self, error: io::Error) -> String {
        format!("{:?}: {error}", self.0)
    }

    fn failure(&self, name: &Name, error: io::Error) -> Error {
        Error::broken(format!(
            "cannot reach the session `{name}` in {}; only its user can, from outside any sandbox",
            self.blame(error)
        ))
    }
}

impl Lock {
    pub(super) fn listen(&self) -> io::Result<UnixListener> {
        self.store.remove(&self.name, "sock")?;
        self.store.by_short_path(&self.name, |path| UnixListener::bind(path))
    }

    /// Whether `key` is this lock's file, open for writing.
    pub(super) fn fits(&self, key: &File) -> bool {
        let is_writable =
            rustix::fs::fcntl_getfl(key).is_ok_and(|it| it & OFlags::ACCMODE == OFlags::WRONLY);
        is_writable && self.is(key.metadata())
    }

    /// Whether clients can still find it.
    pub(super) fn is_in_place(&self) -> bool {
        self.is(self.store.path(&self.name, "lock").metadata())
    }

    /// Turns new clients away. They wait for [`release`](Lock::release).
    pub(super) fn close(&self) -> io::Result<()> {
        if self.is_in_place() { self.store.remove(&self.name, "sock") } else { Ok(()) }
    }

    /// Frees the name, and leaves `why` for whoever looks for it next.
    pub(super) fn release(&self, why: Option<&str>) -> io::Result<()> {
        if !self.is_in_place() {
            return Ok(());
        }
        let told = why.map_or(Ok(()), |why| fs::write(self.store.path(&self.name, "ended"), why));
        self.close().and(self.store.remove(&self.name, "lock")).and(told)
    }

    fn is(&self, other: io::Result<fs::Metadata>) -> bool {
        let both = other.ok().zip(self.file.metadata().ok());
        both.is_some_and(|(a, b)| (a.dev(), a.ino()) == (b.dev(), b.ino()))
    }
}

impl AsFd for Lock {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
