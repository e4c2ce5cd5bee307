//! What the connections of one run share, and the bounds on them.

use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use provebox_core::{DenialLog, Routes, SpawnError};

use crate::address::Proxy;
#[cfg(feature = "tls")]
use crate::authority::Authority;
use crate::budget::Share;
use crate::inside::{Closing, Dialer};
use crate::judge::Answers;
use crate::upstream::Upstreams;
use crate::vault::Vault;

/// How long after the command's end a request may take that it has left behind.
pub(crate) const AFTERTHOUGHT: Duration = Duration::from_millis(500);
/// How many connections of one run are read at once. Each takes buffers, so more wait their turn.
#[cfg(feature = "tls")]
const INSPECTED: usize = 256;

/// All that one run's connections share.
pub(crate) struct Context {
    pub(crate) routes: Routes,
    pub(crate) proxy: Proxy,
    pub(crate) denials: DenialLog,
    pub(crate) upstreams: Upstreams,
    pub(crate) answers: Answers,
    pub(crate) vault: Vault,
    /// There is one if any host has a secret or a rule on requests.
    #[cfg(feature = "tls")]
    pub(crate) authority: Option<Authority>,
    #[cfg(feature = "tls")]
    pub(crate) inspected: tokio::sync::Semaphore,
    pub(crate) resolver: Resolver,
    /// There is none if the run shares the host's loopback.
    pub(crate) dialer: Option<Arc<dyn Dialer>>,
    pub(crate) bounds: Bounds,
    pub(crate) closing: Closing,
    #[cfg(target_os = "linux")]
    pub(crate) pipes: crate::splice::Pipes,
}

impl Context {
    pub(crate) fn new(
        routes: &Routes,
        denials: DenialLog,
        proxy: Proxy,
        closing: Closing,
    ) -> Result<Self, SpawnError> {
        let inspection = Some(&routes.inspection).filter(|it| !it.is_empty());
        if inspection.is_some() && !cfg!(feature = "tls") {
            let why = "secrets and rules on requests need provebox's Cargo feature `secrets`";
            return Err(SpawnError::Unsupported(why.into()));
        }
        Ok(Context {
            vault: Vault::new(&routes.inspection.secrets),
            #[cfg(feature = "tls")]
            authority: inspection.map(Authority::new).transpose().map_err(SpawnError::Failed)?,
            #[cfg(feature = "tls")]
            inspected: tokio::sync::Semaphore::new(INSPECTED),
            upstreams: Upstreams::parse(&routes.upstream).map_err(SpawnError::Failed)?,
            routes: routes.clone(),
            answers: Default::default(),
            resolver: Arc::new(system_resolver),
            dialer: None,
            bounds: Bounds::current(),
            #[cfg(target_os = "linux")]
            pipes: Default::default(),
            proxy,
            denials,
            closing,
        })
    }

    #[cfg(feature = "tls")]
    pub(crate) fn authority(&self) -> io::Result<&Authority> {
        self.authority.as_ref().ok_or_else(|| io::ErrorKind::Unsupported.into())
    }
}

/// What keeps a command from using up the caller.
pub(crate) struct Bounds {
    /// More connections than this allows wait in the kernel's queue.
    pub(crate) share: Share,
    /// For the head of a request.
    pub(crate) head: Duration,
    /// For a connection through the proxy that carries nothing.
    pub(crate) idle: Duration,
}

impl Bounds {
    pub(crate) fn current() -> Self {
        Bounds {
            share: Share::of_process(),
            head: Duration::from_secs(60),
            idle: Duration::from_secs(30 * 60),
        }
    }
}

pub(crate) type Lookup = Pin<Box<dyn Future<Output = io::Result<Vec<IpAddr>>> + Send>>;
pub(crate) type Resolver = Arc<dyn Fn(String) -> Lookup + Send + Sync>;

fn system_resolver(name: String) -> Lookup {
    Box::pin(async { Ok(tokio::net::lookup_host((name, 0)).await?.map(|at| at.ip()).collect()) })
}
