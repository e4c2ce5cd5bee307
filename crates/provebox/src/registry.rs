//! The backends that a sandbox may choose from.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use provebox_core::{Backend, Error, Host, PerProcess};

use crate::Doctor;

/// Backends in order of preference. Each must pass the escape probes before it runs a command.
///
/// Clones share the certificates that are already in memory.
#[derive(Clone)]
#[must_use]
pub struct Registry {
    pub(crate) gate: provebox_core::Registry,
    state_dir: Option<PathBuf>,
}

fn of_features() -> Registry {
    let mut registry = Registry::empty();
    let backends: [Box<dyn Backend>; _] = [
        #[cfg(all(feature = "seatbelt", target_os = "macos"))]
        Box::<provebox_seatbelt::Seatbelt>::default(),
        #[cfg(all(feature = "unshare", target_os = "linux"))]
        Box::<provebox_unshare::Unshare>::default(),
        #[cfg(all(feature = "bwrap", target_os = "linux"))]
        Box::<provebox_bwrap::Bubblewrap>::default(),
        #[cfg(all(feature = "landlock", target_os = "linux"))]
        Box::<provebox_landlock::Landlock>::default(),
        #[cfg(feature = "docker")]
        Box::<provebox_docker::Docker>::default(),
    ];
    backends.into_iter().for_each(|backend| registry.gate.register(backend));
    registry
}

impl Registry {
    /// The backends that Cargo features enabled for this platform.
    pub fn builtin() -> Self {
        static BUILTIN: PerProcess<Registry> = PerProcess::new();
        BUILTIN.get_or_init(of_features).clone()
    }

    /// No backends: it refuses everything until one is registered.
    pub fn empty() -> Self {
        let gate = provebox_core::Registry::new(Arc::new(provebox_probes::Probes));
        Registry { gate, state_dir: None }
    }

    /// Adds `backend` after the others, or in the place of one with the same name.
    pub fn register(mut self, backend: impl Backend) -> Self {
        self.gate.register(Box::new(backend));
        self
    }

    /// Keeps certificates in `dir`, instead of `$PROVEBOX_STATE_DIR` or `$XDG_STATE_HOME/provebox`.
    pub fn state_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.state_dir = Some(dir.into());
        self
    }

    /// Asks what the backends prove on this host.
    pub fn doctor(&self) -> Doctor {
        Doctor::new(self.clone())
    }

    /// The directory in which named sessions are found, which is made now.
    #[doc(hidden)]
    pub fn sessions_dir(&self) -> Result<PathBuf, Error> {
        provebox_core::own_directory(self.host().state_dir.as_deref(), "sessions")
    }

    pub(crate) fn host(&self) -> Host {
        Host::current(self.state_dir.as_deref())
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.gate.names()).finish()
    }
}
