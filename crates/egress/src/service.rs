//! The life of one run's egress: its start, its thread and its end.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use provebox_core::{DenialLog, Exit, Order, Routes, Running, SpawnError};
use tokio::sync::watch;

use crate::address::Proxy;
use crate::context::Context;
use crate::dial;
use crate::inside::{Closing, Dialer, Listener, SocketListener};
use crate::serve::{self, Listeners, Purpose};

/// How long the thread may take to close its sockets. Only a caller's callback can hold it up.
const STOPPING: Duration = Duration::from_millis(500);

/// The proxy and the relays of one run. Dropping this closes every connection.
pub struct Egress {
    closing: watch::Sender<bool>,
    stop: watch::Sender<bool>,
    /// Its sender is dropped when the thread has closed everything.
    done: watch::Receiver<()>,
}

impl Egress {
    /// Serves a run that has a network of its own. `inside` has a listener for each of
    /// [`ports_inside`](crate::ports_inside), with its port.
    pub fn for_own_network(
        routes: &Routes,
        denials: DenialLog,
        inside: Vec<(u16, Box<dyn Listener>)>,
        dialer: Arc<dyn Dialer>,
    ) -> Result<Self, SpawnError> {
        let purpose = |port| {
            if routes.ports.contains(&port) { Purpose::ToHost(port) } else { Purpose::Proxy }
        };
        let mut listeners: Listeners =
            inside.into_iter().map(|(port, listener)| (purpose(port), listener)).collect();
        for &port in &routes.published {
            let (listener, _) = SocketListener::on_host(port).map_err(|error| {
                SpawnError::Failed(format!(
                    "--publish {port}: cannot listen on 127.0.0.1:{port}: {error}; choose another port"
                ))
            })?;
            listeners.push((Purpose::ToRun(port), Box::new(listener)));
        }
        let proxy = Proxy::inside(routes).unwrap_or(Proxy { port: 0, secret: None });
        Egress::start(listeners, |closing| {
            Ok(Context { dialer: Some(dialer), ..Context::new(routes, denials, proxy, closing)? })
        })
    }

    /// Serves a run that shares the host's loopback, if `routes` need a proxy. Allowed and
    /// published ports need no relay there.
    pub fn on_host(
        routes: &Routes,
        denials: DenialLog,
    ) -> Result<Option<(Self, Proxy)>, SpawnError> {
        if !routes.hosts.allow_any() {
            return Ok(None);
        }
        let (listener, proxy) = listen_on_host().map_err(failed)?;
        let listeners: Listeners = vec![(Purpose::Proxy, Box::new(listener))];
        let egress = Egress::start(listeners, |closing| {
            Context::new(routes, denials, proxy.clone(), closing)
        })?;
        Ok(Some((egress, proxy)))
    }

    /// The proxy has a thread of its own, so that neither traffic nor a caller's callback can
    /// delay supervision.
    pub(crate) fn start(
        listeners: Listeners,
        context: impl FnOnce(Closing) -> Result<Context, SpawnError>,
    ) -> Result<Self, SpawnError> {
        let (closing, stop) = (watch::Sender::new(false), watch::Sender::new(false));
        let context = Arc::new(context(Closing(closing.subscribe()))?);
        let stopped = Closing(stop.subscribe());
        let (finished, done) = watch::channel(());
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_all().thread_name("provebox-lookup").max_blocking_threads(dial::LOOKUPS);
        let runtime = Background(Some(builder.build().map_err(failed)?));
        let thread = std::thread::Builder::new().name("provebox-egress".into());
        let work = move || {
            // `splice` and `writev` raise it, and the caller may not ignore it.
            #[cfg(unix)]
            let _ = nix::sys::signal::SigSet::from(nix::sys::signal::SIGPIPE).thread_block();
            runtime.finish(async {
                tokio::select! {
                    () = serve::all(listeners, context) => {}
                    () = stopped.begun() => {}
                }
            });
            drop(finished);
        };
        thread.spawn(work).map_err(failed)?;
        Ok(Egress { closing, stop, done })
    }

    /// For when the command has ended: delivers what it sent last, and returns when every socket
    /// is closed.
    pub async fn finish(&self) {
        self.closing.send_replace(true);
        let mut done = self.done.clone();
        let stopped = Closing(self.stop.subscribe());
        let patience = serve::DELIVERY + STOPPING;
        let _ = tokio::time::timeout(patience, stopped.within(STOPPING, done.changed())).await;
        self.stop.send_replace(true);
    }

    /// Takes note of an order to the command. A run that is being ended has nothing to deliver.
    pub fn heed(&self, order: Order) {
        if order == Order::Kill || *self.closing.borrow() {
            self.stop.send_replace(true);
        }
    }

    /// `running`, with this egress ending when it does.
    pub fn around(self, running: Box<dyn Running>) -> Box<dyn Running> {
        Box::new(Served { running, egress: self })
    }
}

pub(crate) fn listen_on_host() -> io::Result<(SocketListener, Proxy)> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    let (listener, port) = SocketListener::on_host(0)?;
    Ok((listener, Proxy { port, secret: Some(format!("{:032x}", u128::from_le_bytes(random))) }))
}

fn failed(error: io::Error) -> SpawnError {
    SpawnError::Failed(format!("cannot start the proxy: {error}"))
}

/// A runtime whose end waits for no lookup, and may come about inside another runtime.
struct Background(Option<tokio::runtime::Runtime>);

impl Background {
    fn finish(self, work: impl Future<Output = ()>) {
        if let Some(runtime) = &self.0 {
            runtime.block_on(work);
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    }
}

struct Served {
    running: Box<dyn Running>,
    egress: Egress,
}

#[async_trait]
#[warn(clippy::missing_trait_methods, reason = "a default would hide the backend's own")]
impl Running for Served {
    async fn wait(&self) -> io::Result<Exit> {
        let exit = self.running.wait().await;
        self.egress.finish().await;
        exit
    }

    async fn send(&self, order: Order) {
        self.running.send(order).await;
        self.egress.heed(order);
    }

    async fn stopped(&self) {
        self.running.stopped().await;
    }

    async fn pause(&self, paused: bool) {
        self.running.pause(paused).await;
    }

    async fn forget_denials(&self) {
        self.running.forget_denials().await;
    }

    async fn guard_again(&self, path: &std::path::Path, access: provebox_core::Access) -> bool {
        self.running.guard_again(path, access).await
    }
}
