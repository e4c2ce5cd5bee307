//! Starting the supervisor, and being its other end.

mod messages;
mod process;
mod site;
#[path = "../../helper/supervisor/wire.rs"]
mod wire;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use provebox_core::{Exit, Launch, Order, Plan, Running, SpawnError};
use provebox_egress::Proxy;
use rustix::net::{SendFlags, Shutdown};
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio::sync::watch;

use self::process::Process;
pub(crate) use self::site::{Site, check_supervisor};
use self::wire::{Message, report};
use crate::render::Profile;

/// Starts `command` under `profile`. The site is removed once the tree is gone.
pub(crate) async fn start(
    sandbox_exec: &Path,
    profile: &Profile,
    plan: &Plan,
    proxy: Option<&Proxy>,
    command: Launch,
    site: Site,
) -> Result<Box<dyn Running>, SpawnError> {
    let failed = |error| SpawnError::Failed(format!("cannot start the supervisor: {error}"));
    let request = messages::request(sandbox_exec, profile, plan, proxy, &command, &site);
    let supervisor = Supervisor::spawn(site, command.stdio).await.map_err(failed)?;
    // If this fails the supervisor has ended, and the missing report says so.
    let _ = supervisor.write(&request).await;
    let first = supervisor.read().await;
    if first.as_ref().is_ok_and(|message| message.is(report::STARTED)) {
        return Ok(Box::new(supervisor));
    }
    supervisor.finish().await;
    Err(first.map_or_else(failed, |message| messages::failure(&message, sandbox_exec, plan)))
}

/// A running supervisor.
struct Supervisor {
    control: UnixStream,
    process: Mutex<Option<Process>>,
    paused: watch::Sender<bool>,
}

#[async_trait]
impl Running for Supervisor {
    async fn wait(&self) -> io::Result<Exit> {
        let mut report = self.read().await;
        while let Some(news) = report.as_ref().ok().filter(|news| news.is(report::PAUSED)) {
            self.paused.send_replace(news.number_at(0).is_ok_and(|paused| paused != 0));
            report = self.read().await;
        }
        self.finish().await;
        let silent = |error| io::Error::other(format!("the supervisor gave no report: {error}"));
        messages::exit(&report.map_err(silent)?)
    }

    async fn stopped(&self) {
        let _ = self.paused.subscribe().wait_for(|&paused| paused).await;
    }

    async fn pause(&self, paused: bool) {
        self.paused.send_modify(|is_paused| *is_paused &= paused);
        let _ = self.write(&messages::pause(paused).encode()).await;
    }

    async fn send(&self, order: Order) {
        // It fails only if the supervisor has ended.
        let _ = self.write(&messages::order(order).encode()).await;
    }
}

impl Supervisor {
    async fn spawn(site: Site, stdio: [File; 3]) -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        #[cfg(target_os = "macos")]
        rustix::net::sockopt::set_socket_nosigpipe(&ours, true)?;
        let control = UnixStream::from_std(ours)?;
        let null = File::options().write(true).open("/dev/null")?;
        let mut fds = vec![theirs.as_fd(), null.as_fd(), null.as_fd()];
        fds.extend(stdio.iter().map(AsFd::as_fd));
        Ok(Supervisor {
            control,
            paused: watch::Sender::default(),
            process: Mutex::new(Some(Process::spawn(site, &fds).await?)),
        })
    }

    async fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        // The caller may not ignore SIGPIPE.
        #[cfg(target_os = "linux")]
        let flags = SendFlags::NOSIGNAL;
        #[cfg(target_os = "macos")]
        let flags = SendFlags::empty();
        while !bytes.is_empty() {
            let send = || Ok(rustix::net::send(&self.control, bytes, flags)?);
            bytes = &bytes[self.control.async_io(Interest::WRITABLE, send).await?..];
        }
        Ok(())
    }

    async fn read(&self) -> io::Result<Message> {
        let mut length = [0; 4];
        self.fill(&mut length).await?;
        let mut body = vec![0; wire::body_length(length)?];
        self.fill(&mut body).await?;
        Message::decode(&body)
    }

    async fn fill(&self, mut buffer: &mut [u8]) -> io::Result<()> {
        while !buffer.is_empty() {
            let read = || Ok(rustix::io::read(&self.control, &mut *buffer)?);
            match self.control.async_io(Interest::READABLE, read).await? {
                0 => return Err(io::Error::other("it was killed")),
                count => buffer = &mut buffer[count..],
            }
        }
        Ok(())
    }

    /// Tells the supervisor that nobody listens, which makes it end the tree and itself. Closing
    /// would not do: a fork of the caller may hold a copy of our end.
    fn hang_up(&self) {
        let _ = rustix::net::shutdown(&self.control, Shutdown::Write);
    }

    async fn finish(&self) {
        self.hang_up();
        let process = self.process.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(process) = process {
            process.reap().await;
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.hang_up();
    }
}
