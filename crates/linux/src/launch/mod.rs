//! Starting the init, and being its other end.

mod channel;
mod denials;
mod guard;
mod limited;
mod process;
mod settings;
mod wrapped;

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use provebox_core::{Access, DenialLog, Exit, Launch, Order, Plan, Running, Scratch, SpawnError};
use rustix::io::{Errno, fcntl_dupfd_cloexec, ioctl_fionbio};
use rustix::net::{
    AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown, SocketFlags,
    SocketType, sendmsg, socketpair,
};
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

pub(crate) use self::limited::Idler;
use self::process::Process;
pub use self::wrapped::Wrapper;
use crate::cgroup::Cgroup;
use crate::report::{REPORT_BYTES, Report, order_bytes, pause_bytes};
use crate::{Encoded, Recipe};

/// Starts `command` under `recipe`, which enforces `plan`. `scratch` is removed once the tree is gone.
pub async fn launch(
    plan: &Plan,
    recipe: &Recipe,
    command: Launch,
    scratch: Option<Scratch>,
) -> Result<Box<dyn Running>, SpawnError> {
    let Launch { program, args, stdio, denials, .. } = command;
    let (control, theirs) = control_socket().map_err(failed)?;
    let [stdin, stdout, stderr] = stdio.each_ref().map(AsFd::as_fd);
    let mut process = process::spawn_init(&[stdin, stdout, stderr, theirs.as_fd()])?;
    process.scratch = scratch;
    drop((stdio, theirs));
    let encoded = Encoded::new(recipe, &program, &args);
    Init::new(control, process).start(plan, recipe, encoded, denials, failed).await
}

/// Our end, and the init's.
fn control_socket() -> io::Result<(UnixStream, OwnedFd)> {
    socket_pair(SocketType::STREAM)
}

/// A caller that has closed a standard stream may still use its number, or hand it to a command. So
/// neither end keeps such a number.
fn socket_pair(kind: SocketType) -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = socketpair(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?;
    let raise =
        |end: OwnedFd| if end.as_raw_fd() < 3 { fcntl_dupfd_cloexec(end, 3) } else { Ok(end) };
    let (ours, theirs) = (raise(ours)?, raise(theirs)?);
    ioctl_fionbio(&ours, true)?;
    Ok((UnixStream::from_std(ours.into())?, theirs))
}

fn failed(error: io::Error) -> SpawnError {
    SpawnError::Failed(format!("cannot start the init: {error}"))
}

/// A running init.
struct Init {
    control: UnixStream,
    process: Mutex<Option<Process>>,
    cgroups: Vec<Cgroup>,
    /// How long the command waited for them, which is no part of its own time.
    joining: Duration,
    paused: watch::Sender<bool>,
    /// What the broker's reports are read against, and where they go.
    trace: Option<(Plan, DenialLog)>,
}

#[async_trait]
impl Running for Init {
    async fn wait(&self) -> io::Result<Exit> {
        let report = self.watching_memory(self.read_past_news()).await;
        self.finish().await;
        match report {
            Ok(Report::Ended(mut exit)) => {
                exit.out_of_memory |= self.ran_out_of_memory();
                exit.wall = exit.wall.map(|wall| wall.saturating_sub(self.joining));
                Ok(exit)
            }
            Ok(other) => {
                Err(io::Error::other(format!("the sandbox's init reported {other:?} out of turn")))
            }
            Err(error) => {
                Err(io::Error::other(format!("the sandbox's init ended without a report: {error}")))
            }
        }
    }

    async fn send(&self, order: Order) {
        // It fails only if the init has ended.
        let _ = self.write(&order_bytes(order)).await;
    }

    async fn stopped(&self) {
        let _ = self.paused.subscribe().wait_for(|&paused| paused).await;
    }

    async fn pause(&self, paused: bool) {
        self.paused.send_modify(|is_paused| *is_paused &= paused);
        let _ = self.write(&pause_bytes(paused)).await;
    }

    async fn forget_denials(&self) {
        let _ = self.write(&[crate::wire::order::FORGET_DENIALS, 0]).await;
    }

    async fn guard_again(&self, path: &Path, access: Access) -> bool {
        guard::again(self, path, access).await.is_ok()
    }
}

impl Init {
    fn new(control: UnixStream, process: Process) -> Self {
        Init {
            control,
            process: Mutex::new(Some(process)),
            cgroups: Vec::new(),
            joining: Duration::ZERO,
            paused: Default::default(),
            trace: None,
        }
    }

    /// Sends `encoded`, and waits for the command to start. `silent` explains an init that
    /// never reported, and is called once its process has ended.
    async fn start(
        mut self,
        plan: &Plan,
        recipe: &Recipe,
        encoded: Encoded<'_>,
        denials: DenialLog,
        silent: impl FnOnce(io::Error) -> SpawnError,
    ) -> Result<Box<dyn Running>, SpawnError> {
        // If this fails the init has ended, and the missing report says so.
        let _ = self.write(&encoded.bytes).await;
        let is_heard = plan.traces() || plan.git_settings().next().is_some();
        self.trace = is_heard.then(|| (plan.clone(), denials.clone()));
        let mut egress = None;
        let serve = async {
            if let Some(routes) = recipe.routes() {
                match channel::serve(&self, routes, denials).await {
                    Ok(served) => egress = Some(served),
                    Err(error) => return error,
                }
            }
            std::future::pending().await
        };
        let mut report = tokio::select! {
            biased;
            error = serve => {
                self.finish().await;
                return Err(error);
            }
            report = self.read() => report,
        };
        if let Ok(Report::Joining) = report {
            if let Err(error) = self.join(recipe.cgroups().unwrap_or_default().to_vec()).await {
                self.finish().await;
                return Err(error);
            }
            report = self.read().await;
        }
        if let Ok(Report::Started) = report {
            let running = Box::new(self);
            return Ok(match egress {
                Some(egress) => egress.around(running),
                None => running,
            });
        }
        self.finish().await;
        Err(match report {
            Ok(Report::Failed(failure)) => encoded.explain(failure),
            Ok(_) => SpawnError::Failed("the init skipped its first report".to_owned()),
            Err(error) => silent(error),
        })
    }

    /// Sends `fd` with one byte. It is no error if the init has ended: its report,
    /// or the lack of one, says why.
    async fn send_descriptor(&self, fd: BorrowedFd<'_>) -> io::Result<()> {
        let fds = [fd];
        let send = || {
            let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut ancillary = SendAncillaryBuffer::new(&mut room);
            ancillary.push(SendAncillaryMessage::ScmRights(&fds));
            sendmsg(&self.control, &[IoSlice::new(&[0])], &mut ancillary, SendFlags::NOSIGNAL)
        };
        let sent = match send() {
            Err(Errno::AGAIN) => self.control.async_io(Interest::WRITABLE, || Ok(send()?)).await,
            sent => sent.map_err(io::Error::from),
        };
        match sent.as_ref().map_err(Errno::from_io_error) {
            Err(Some(Errno::PIPE | Errno::CONNRESET)) => Ok(()),
            Err(Some(Errno::TOOMANYREFS)) => Err(io::Error::other(
                "this user's processes have too many descriptors waiting in sockets; raise the \
                 limit on open files",
            )),
            _ => sent.map(drop),
        }
    }

    async fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            // The caller may not ignore SIGPIPE.
            let send = || Ok(rustix::net::send(&self.control, bytes, SendFlags::NOSIGNAL)?);
            let count = match send() {
                Ok(count) => count,
                Err(_) => self.control.async_io(Interest::WRITABLE, send).await?,
            };
            bytes = &bytes[count..];
        }
        Ok(())
    }

    async fn read_past_news(&self) -> io::Result<Report> {
        loop {
            match (self.read().await?, &self.trace) {
                (Report::Denied(kind, length), Some((plan, log))) => {
                    let mut target = vec![0; length];
                    self.fill(&mut target).await?;
                    denials::interpret(plan, kind, &target)
                        .into_iter()
                        .for_each(|it| log.report(it));
                }
                (Report::Proposed(index, length), Some((plan, log))) => {
                    let mut text = vec![0; length];
                    self.fill(&mut text).await?;
                    let config =
                        plan.git_settings().nth(index).ok_or(io::ErrorKind::InvalidData)?;
                    let config = config.to_owned();
                    let applied = spawn_blocking(move || settings::apply(&config, &text)).await?;
                    let is_applied = applied.map_err(|denial| log.report(denial)).is_ok();
                    let _ = self.write(&[crate::wire::order::SETTLE, is_applied.into()]).await;
                }
                (Report::Paused(paused), _) => drop(self.paused.send_replace(paused)),
                (report, _) => return Ok(report),
            }
        }
    }

    async fn read(&self) -> io::Result<Report> {
        let mut bytes = [0; REPORT_BYTES];
        self.fill(&mut bytes).await?;
        Report::decode(&bytes).ok_or(io::ErrorKind::InvalidData.into())
    }

    async fn fill(&self, bytes: &mut [u8]) -> io::Result<()> {
        let mut filled = 0;
        while filled < bytes.len() {
            let read = || Ok(rustix::io::read(&self.control, &mut bytes[filled..])?);
            match self.control.async_io(Interest::READABLE, read).await? {
                0 => return Err(io::Error::other("it was killed, or ran out of memory")),
                count => filled += count,
            }
        }
        Ok(())
    }

    /// Tells the init that nobody listens, which makes it end the tree and itself. Closing would
    /// not do: a fork of the caller may hold a copy of our end.
    fn hang_up(&self) {
        let _ = rustix::net::shutdown(&self.control, Shutdown::Both);
    }

    async fn finish(&self) {
        self.hang_up();
        let process = self.process.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(process) = process {
            process.reap().await;
        }
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        self.hang_up();
    }
}
