//! Starting a container, and being the other end of the init inside.

mod container;
mod link;
mod network;
mod stage;
mod streams;

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use provebox_core::{Exit, Launch, Order, Plan, Running, Signal, SpawnError};
use provebox_egress::Egress;
use provebox_linux::frame::{CONTROL, Kind, WINDOW};
use provebox_linux::report::{REPORT_BYTES, Report, order_bytes, pause_bytes};
use provebox_linux::{Arrange, Encoded, Prepare};
use tokio::sync::watch;
use tokio::time::sleep;

use self::container::{Container, End};
use self::link::{Channel, Event, Link, Sender};
use self::streams::Streams;
use crate::engine::Engine;
use crate::host;
use crate::render::{Particulars, Rendering};

/// How long the init may take to obey a kill before the engine is asked. Where Landlock does not
/// scope signals, a command can stop the init.
const OBEDIENCE: Duration = Duration::from_secs(3);
/// How long a reader may take over the last output of a command that was told to end.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) async fn start(
    engine: Engine,
    plan: &Plan,
    mut rendering: Rendering,
    Launch { program, args, stdio, denials, .. }: Launch,
) -> Result<Box<dyn Running>, SpawnError> {
    for step in &mut rendering.recipe.arrange {
        pin(step, &engine, plan)?;
    }
    let (stage, umask, has_input) = stage::build(plan, &rendering.layout, &stdio[0]).await?;
    let has_console = rendering.recipe.prepare.contains(&Prepare::TakeTerminal);
    let mut link = Link::new();
    let egress = network::serve(plan.routes(), denials, link.lines())?;
    let mut control = Control { channel: link.open(CONTROL), received: Vec::new(), egress };
    let streams = Streams::start(stdio, has_console, has_input, &mut link).map_err(|error| {
        SpawnError::Failed(format!("cannot carry the command's streams: {error}"))
    })?;
    let owner = host::user().uid;
    let spec = rendering.spec(&Particulars {
        stage: stage.path(),
        owner,
        streams: streams.letters,
        umask,
    })?;
    let container = Container::start(engine, spec, stage, link);

    let encoded = Encoded::new(&rendering.recipe, &program, &args);
    control.write(&encoded.bytes).await;
    match control.report().await {
        Some(Report::Started) => Ok(Box::new(Run {
            sender: control.channel.sender.clone(),
            orders: watch::Sender::default(),
            paused: watch::Sender::default(),
            egress: control.egress.clone(),
            parts: Mutex::new(Some((control, streams, container))),
        })),
        report => Err(match (report, container.remove().await.fault) {
            (Some(Report::Failed(failure)), _) => encoded.explain(failure),
            (_, Some(fault)) => fault,
            _ => SpawnError::Failed("the init did not start in the container".to_owned()),
        }),
    }
}

/// Says which file a `Verify` step must find. In a virtual machine files have other numbers, so
/// there it checks only that the mount is in its place.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn pin(step: &mut Arrange, engine: &Engine, plan: &Plan) -> Result<(), SpawnError> {
    match step {
        Arrange::Verify { identity, .. } if !engine.is_native => *identity = None,
        #[cfg(target_os = "linux")]
        Arrange::Verify { path, identity: Some(identity) } => {
            // An engine outside our container would mount another's terminal of the same name.
            let terminal =
                plan.terminal().filter(|_| path.as_os_str() == provebox_linux::view::CONSOLE);
            let stand_in = plan.stand_ins().find_map(|(at, source)| (at == path).then_some(source));
            let path = terminal.or(stand_in).unwrap_or(path);
            let name = provebox_core::text::word(path);
            let failed = |error| SpawnError::Failed(format!("cannot open {name}: {error}"));
            *identity = provebox_linux::host::pin(path).map_err(failed)?.1;
        }
        _ => {}
    }
    Ok(())
}

/// The init's socket.
struct Control {
    channel: Channel,
    received: Vec<u8>,
    egress: Option<Arc<Egress>>,
}

impl Control {
    /// If this fails the init has ended, and the missing report says so.
    async fn write(&mut self, mut bytes: &[u8]) {
        let mut credit = WINDOW;
        loop {
            let (now, later) = bytes.split_at(bytes.len().min(credit));
            self.channel.sender.data(now);
            (bytes, credit) = (later, credit - now.len());
            if bytes.is_empty() {
                return;
            }
            let Some(taken) = self.next().await else { return };
            credit += taken;
        }
    }

    async fn report(&mut self) -> Option<Report> {
        while self.received.len() < REPORT_BYTES {
            self.next().await?;
        }
        let report = Report::decode(self.received.first_chunk()?);
        self.received.drain(..REPORT_BYTES);
        report
    }

    /// Takes one event, and returns the credit that it brings.
    async fn next(&mut self) -> Option<usize> {
        match self.channel.events.recv().await? {
            Event::Taken(count) => return Some(count),
            Event::Data(bytes) => {
                self.channel.sender.say(Kind::Taken, bytes.len());
                self.received.extend(bytes);
            }
            Event::Close => {
                if let Some(egress) = &self.egress {
                    egress.finish().await;
                }
                self.channel.sender.say(Kind::Close, 0);
            }
            Event::End | Event::Gone | Event::Opened(_) => {}
        }
        Some(0)
    }
}

/// A command in its container.
struct Run {
    sender: Sender,
    orders: watch::Sender<Orders>,
    paused: watch::Sender<bool>,
    egress: Option<Arc<Egress>>,
    parts: Mutex<Option<(Control, Streams, Container)>>,
}

/// Which orders have been given.
#[derive(Clone, Copy, Default)]
struct Orders {
    any: bool,
    end: bool,
    kill: bool,
}

#[async_trait]
impl Running for Run {
    async fn wait(&self) -> io::Result<Exit> {
        let parts = self.parts.lock().unwrap_or_else(PoisonError::into_inner).take();
        let (mut control, streams, container) =
            parts.ok_or(io::Error::other("it was waited for twice"))?;
        let mut orders = self.orders.subscribe();
        let mut report = None;
        let listen = async {
            report = control.report().await;
            while let Some(Report::Paused(paused)) = report {
                self.paused.send_replace(paused);
                report = control.report().await;
            }
            // The rest of the output comes before the channel ends.
            while control.next().await.is_some() {}
        };
        let disobeyed = async {
            let _ = orders.wait_for(|orders| orders.kill).await;
            sleep(OBEDIENCE).await;
        };
        let mut ran_out = container.ran_out.clone();
        let watch_memory = async {
            if ran_out.wait_for(|ran_out| *ran_out).await.is_ok() {
                self.send(Order::Kill).await;
            }
            std::future::pending().await
        };
        let forced = tokio::select! {
            never = watch_memory => never,
            () = listen => false,
            () = disobeyed => true,
        };
        let given = *orders.borrow_and_update();
        let End { fault, removal } = container.remove().await;
        let out_of_memory = *ran_out.borrow();
        let mut exit = match (report, fault, removal) {
            (Some(Report::Ended(exit)), None, _) => exit,
            // The kernel may have picked the relay or the init.
            (.., Ok(())) if out_of_memory => Exit::signal(Signal::Kill.number()),
            (_, Some(fault), Ok(())) => return Err(io::Error::other(fault.to_string())),
            (.., Err(why)) => {
                return Err(io::Error::other(format!(
                    "the engine did not confirm that the container is gone: {why}"
                )));
            }
            _ if forced => Exit::signal(Signal::Kill.number()),
            _ => {
                return Err(io::Error::other(
                    "the sandbox's init ended without a report: it was killed, or ran out of memory",
                ));
            }
        };

        exit.out_of_memory |= out_of_memory;

        // With no relay between them, a stalled reader would have kept the command from ending.
        let impatience = async {
            if !(given.end || given.any && exit.signal.is_some()) {
                let _ = orders.changed().await;
            }
            sleep(LINGER).await;
        };
        tokio::select! {
            result = streams.finish() => result.map_err(|error| {
                io::Error::other(format!("output was lost: {error}"))
            })?,
            () = impatience => {}
        }
        Ok(exit)
    }

    async fn stopped(&self) {
        let _ = self.paused.subscribe().wait_for(|&paused| paused).await;
    }

    async fn pause(&self, paused: bool) {
        self.paused.send_modify(|is_paused| *is_paused &= paused);
        self.sender.data(&pause_bytes(paused));
    }

    async fn send(&self, order: Order) {
        self.sender.data(&order_bytes(order));
        self.egress.iter().for_each(|egress| egress.heed(order));
        self.orders.send_modify(|orders| {
            orders.any = true;
            orders.end |= !matches!(order, Order::Signal(_));
            orders.kill |= matches!(order, Order::Kill | Order::Signal(Signal::Kill));
        });
    }
}
