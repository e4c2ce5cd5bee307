//! Where the command under examination runs, which decides the actor and what it tries.

use provebox_core::Backend;

const MACOS_ACTOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/actor"));
const MACOS_SERVER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/server"));

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Platform {
    /// On this host's Linux kernel.
    Linux,
    /// On this Mac.
    Macos,
    /// On Linux in a virtual machine, which shares only files with this Mac.
    Machine,
}

impl Platform {
    /// There is none on a host that has no actor.
    pub(crate) fn of(backend: &dyn Backend) -> Option<Self> {
        let platform = match std::env::consts::OS {
            "linux" => Platform::Linux,
            "macos" if backend.runs_images() => Platform::Machine,
            "macos" => Platform::Macos,
            _ => return None,
        };
        Some(platform).filter(|platform| !platform.host().actor().is_empty())
    }

    /// Where the unconfined attempts are made.
    pub(crate) fn host(self) -> Self {
        if self == Platform::Linux { self } else { Platform::Macos }
    }

    /// The actor's executable. It is empty if this build could not make it.
    pub(crate) fn actor(self) -> &'static [u8] {
        if self == Platform::Macos { MACOS_ACTOR } else { provebox_linux::ACTOR }
    }

    /// The executable of a session's server. It is empty if this build could not make it.
    pub(crate) fn server(self) -> &'static [u8] {
        if self == Platform::Macos { MACOS_SERVER } else { provebox_linux::SERVER }
    }
}
