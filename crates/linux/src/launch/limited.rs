//! Putting a command in its cgroups, and watching its memory.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use provebox_core::{Order, Running, SpawnError};
use rustix::net::sockopt::set_socket_passcred;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::process::Pid;
use tokio::io::Interest;

use super::Init;
use super::process::{Process, spawn_init};
use crate::cgroup::Cgroup;
use crate::limits::Allotment;

/// How soon the rest of a tree follows a process that ran out of memory. In v2 it is at once.
const WATCH: Duration = Duration::from_millis(25);

impl Init {
    /// Our half of `Confine::JoinCgroups`.
    pub(super) async fn join(&mut self, allotments: Vec<Allotment>) -> Result<(), SpawnError> {
        let failed = |error| SpawnError::Failed(format!("cannot limit the command: {error}"));
        let began = Instant::now();
        let command = self.identify().await.map_err(failed)?;
        let make = move || allotments.iter().map(|each| Cgroup::around(command, each)).collect();
        let made = tokio::task::spawn_blocking(make).await.map_err(io::Error::other);
        self.cgroups = made.and_then(|made: io::Result<_>| made).map_err(failed)?;
        self.joining = began.elapsed();
        self.write(&[0]).await.map_err(failed)
    }

    /// The id of the waiting process, which the kernel translates into our PID namespace.
    async fn identify(&self) -> io::Result<Pid> {
        set_socket_passcred(&self.control, true)?;
        self.write(&[0]).await?;
        let receive = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
            let (mut extras, mut byte) = (RecvAncillaryBuffer::new(&mut space), [0]);
            let into = &mut [IoSliceMut::new(&mut byte)];
            // At the end of the stream the credentials name no process, which `Pid` cannot hold.
            if rustix::net::recv(&self.control, &mut [0], RecvFlags::PEEK)?.1 == 0 {
                return Ok(None);
            }
            recvmsg(&self.control, into, &mut extras, RecvFlags::empty())?;
            Ok(extras.drain().find_map(|extra| match extra {
                RecvAncillaryMessage::ScmCredentials(sender) => Some(sender.pid),
                _ => None,
            }))
        };
        let sender = self.control.async_io(Interest::READABLE, receive).await?;
        set_socket_passcred(&self.control, false)?;
        sender.ok_or(io::Error::other("its process ended"))
    }

    pub(super) fn ran_out_of_memory(&self) -> bool {
        self.cgroups.iter().any(Cgroup::ran_out)
    }

    /// Waits for `ending`. If any process runs out of memory meanwhile, the whole tree is ended.
    pub(super) async fn watching_memory<T>(&self, ending: impl Future<Output = T>) -> T {
        if !self.cgroups.iter().any(Cgroup::limits_memory) {
            return ending.await;
        }
        let watch = async {
            while !self.ran_out_of_memory() {
                tokio::time::sleep(WATCH).await;
            }
            self.send(Order::Kill).await;
            std::future::pending().await
        };
        tokio::select! {
            ended = ending => ended,
            never = watch => never,
        }
    }
}

/// A process that does nothing until this is dropped or we die: an init that gets no recipe.
pub(crate) struct Idler {
    socket: UnixStream,
    _process: Process,
}

impl Idler {
    pub(crate) fn start() -> io::Result<(Self, Pid)> {
        let (socket, theirs) = UnixStream::pair()?;
        let process = spawn_init(&[theirs.as_fd(); 4]).map_err(io::Error::other)?;
        let pid = process.id().ok_or(io::ErrorKind::NotFound)?;
        Ok((Idler { socket, _process: process }, pid))
    }
}

impl Drop for Idler {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
    }
}
