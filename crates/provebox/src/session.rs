//! One sandbox that runs many commands.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::sync::Arc;

use provebox_core::{Entry, Error, Metadata, Overrides, Plan};

use crate::{Command, Sandbox, blocking, runtime};

/// The most bytes that [`Session::read`] returns.
const MAX_READ: u64 = 64 << 20;

/// A sandbox that lasts, from [`Sandbox::session`]. Its commands may run at the same time, and share
/// temp space, loopback, the proxy and background processes.
///
/// ```
/// use provebox::{Policy, Sandbox};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let session = Sandbox::new(Policy::workspace(".")).session().await?;
/// session.write("index.html", "hello").await?;
/// let _ = session.command("sh").args(["-c", "python3 -m http.server 8000 &"]).output().await;
/// let page = session.command("curl").arg("http://127.0.0.1:8000/").output().await;
/// session.stop().await?;
/// # Ok(())
/// # }
/// ```
///
/// Dropping it ends all that runs there, and so does the death of this process. To share it, put it
/// in an `Arc`.
///
/// # Files
///
/// The methods for files are performed inside the sandbox, so they can do exactly what a command can,
/// and fail with the same errors. A relative path starts where commands do.
#[derive(Debug)]
#[must_use = "dropping a session ends it"]
pub struct Session {
    sandbox: Sandbox,
    entrance: Entrance,
}

/// The way into a session. Unlike a [`Session`], it does not keep that running.
#[derive(Clone, Debug)]
pub(crate) struct Entrance {
    session: Arc<provebox_core::Session>,
    /// The process whose background thread serves it.
    owner: u32,
}

impl Entrance {
    pub(crate) fn get(&self) -> Result<&provebox_core::Session, Error> {
        if self.owner != std::process::id() {
            return Err(Error::invalid(
                "this session belongs to the process that opened it; open another after a fork",
            ));
        }
        Ok(&self.session)
    }
}

impl Sandbox {
    /// Opens a [`Session`]. The policy is resolved once, when this is first polled.
    pub async fn session(&self) -> Result<Session, Error> {
        let server = Overrides { is_session: true, ..Overrides::default() };
        let plan = provebox_core::resolve_for(&self.policy, &self.registry.host(), &server)?;
        let gate = self.registry.gate.clone();
        let session = Arc::new(runtime::run(async move { gate.open(&plan).await }).await?);
        let entrance = Entrance { session, owner: std::process::id() };
        Ok(Session { sandbox: self.clone(), entrance })
    }

    /// The blocking twin of [`session`](Sandbox::session).
    pub fn session_blocking(&self) -> Result<blocking::Session, Error> {
        pollster::block_on(self.session()).map(blocking::Session)
    }
}

impl Session {
    /// A command that runs `program` in this session. Its outcome comes when the program itself has
    /// exited; what that left in the background goes on. A timeout or a cancel ends its whole tree,
    /// and no other command's.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let entrance = Some(self.entrance.clone());
        Command::new(self.sandbox.clone(), entrance, program.as_ref().to_owned())
    }

    /// The policy as it was resolved.
    pub fn plan(&self) -> &Plan {
        self.entrance.session.plan()
    }

    /// The name of the backend that was selected.
    pub fn backend(&self) -> &str {
        self.entrance.session.backend()
    }

    /// The content of a regular file of up to 64 MiB. A larger one fails with
    /// [`FileTooLarge`](io::ErrorKind::FileTooLarge), and a FIFO or a device at once with
    /// [`InvalidInput`](io::ErrorKind::InvalidInput).
    pub async fn read(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        self.read_at_most(path, MAX_READ).await
    }

    /// Like [`read`](Session::read), with a cap of `most` bytes.
    pub async fn read_at_most(&self, path: impl AsRef<Path>, most: u64) -> io::Result<Vec<u8>> {
        self.perform(|session| session.read(path.as_ref(), most)).await
    }

    /// Makes or empties a regular file, and writes `content` to it.
    pub async fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> io::Result<()> {
        self.perform(|session| session.write(path.as_ref(), content.as_ref().to_vec())).await
    }

    /// The entries of a directory, sorted by name.
    pub async fn list(&self, path: impl AsRef<Path>) -> io::Result<Vec<Entry>> {
        self.perform(|session| session.list(path.as_ref())).await
    }

    /// Describes what `path` leads to. [`list`](Session::list) describes links themselves.
    pub async fn stat(&self, path: impl AsRef<Path>) -> io::Result<Metadata> {
        self.perform(|session| session.stat(path.as_ref())).await
    }

    /// Makes a directory, whose parent must exist.
    pub async fn create_dir(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.perform(|session| session.create_dir(path.as_ref())).await
    }

    /// Moves a file or a directory, and replaces a file at `to`.
    pub async fn rename(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
        self.perform(|session| session.rename(from.as_ref(), to.as_ref())).await
    }

    /// Removes a file, a link or an empty directory.
    pub async fn remove(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.perform(|session| session.remove(path.as_ref())).await
    }

    /// Ends all that runs there, and returns as [`ended`](Session::ended) does. Commands that are
    /// under way are [`Cancelled`](crate::Status::Cancelled), and later ones do not start.
    pub async fn stop(&self) -> Result<(), Error> {
        self.entrance.get()?.stop();
        self.ended().await
    }

    /// Waits until nothing of it is left. If something other than [`stop`](Session::stop) ended it,
    /// such as the limit on memory, the error says what.
    pub async fn ended(&self) -> Result<(), Error> {
        self.entrance.get()?.ended().await
    }

    /// Fails if it has ended, or must since the host has replaced a file that it is bound to.
    #[doc(hidden)]
    pub async fn verify(&self) -> Result<(), Error> {
        runtime::run(self.entrance.get()?.verify()).await
    }

    async fn perform<T, F>(&self, job: impl FnOnce(&provebox_core::Session) -> F) -> io::Result<T>
    where
        T: Send + 'static,
        F: Future<Output = io::Result<T>> + Send + 'static,
    {
        let job = job(self.entrance.get().map_err(io::Error::other)?);
        runtime::run(async { Ok(job.await) }).await.map_err(io::Error::other)?
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        match self.entrance.get() {
            Ok(session) => session.stop(),
            // A forked copy shares its descriptors with the owner, so it wakes nothing.
            Err(_) => std::mem::forget(self.entrance.clone()),
        }
    }
}
