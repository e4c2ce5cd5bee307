//! Our end of the relay: numbered channels over a container's attachment.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use bollard::container::{AttachContainerResults, LogOutput};
use futures_util::StreamExt;
use provebox_core::text::show;
use provebox_linux::frame::{CONTROL, HEADER, Header, Kind, LAST_CHANNEL};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// A frame of the relay's. The windows bound what the queues hold.
#[derive(Debug)]
pub(super) enum Event {
    Data(Vec<u8>),
    Taken(usize),
    End,
    Gone,
    /// With an error number, or 0.
    Opened(usize),
    Close,
}

/// Where each channel's events go.
type Routes = Mutex<BTreeMap<u16, UnboundedSender<Event>>>;

/// Sends the frames of one channel. They are dropped once the link has closed.
#[derive(Clone)]
pub(super) struct Sender {
    channel: u16,
    frames: UnboundedSender<Vec<u8>>,
}

impl Sender {
    pub(super) fn data(&self, bytes: &[u8]) {
        let header = Header { kind: Kind::Data, channel: self.channel, count: bytes.len() };
        let _ = self.frames.send([&header.bytes(), bytes].concat());
    }

    pub(super) fn say(&self, kind: Kind, count: usize) {
        let _ = self.frames.send(Header { kind, channel: self.channel, count }.bytes().into());
    }
}

/// One channel. Its events end when the link does.
pub(super) struct Channel {
    pub(super) sender: Sender,
    pub(super) events: UnboundedReceiver<Event>,
}

/// The channels that have been opened.
pub(super) struct Link {
    frames: (UnboundedSender<Vec<u8>>, UnboundedReceiver<Vec<u8>>),
    routes: Arc<Routes>,
}

/// Opens channels for connections, while the link lasts.
#[derive(Clone)]
pub(super) struct Lines {
    frames: UnboundedSender<Vec<u8>>,
    routes: Weak<Routes>,
}

impl Lines {
    /// The free channel with the lowest number. It is in use until the relay answers a `Close`.
    pub(super) fn open(&self) -> Option<Channel> {
        let routes = self.routes.upgrade()?;
        let mut routes = lock(&routes);
        let mut taken = routes.range(CONTROL + 1..).map(|(&number, _)| number);
        let channel = (CONTROL + 1..=LAST_CHANNEL).find(|&number| taken.next() != Some(number))?;
        let (route, events) = unbounded_channel();
        routes.insert(channel, route);
        Some(Channel { sender: Sender { channel, frames: self.frames.clone() }, events })
    }

    pub(super) fn have_ended(&self) -> bool {
        self.routes.strong_count() == 0
    }
}

fn lock(routes: &Routes) -> MutexGuard<'_, BTreeMap<u16, UnboundedSender<Event>>> {
    routes.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Link {
    pub(super) fn new() -> Self {
        Link { frames: unbounded_channel(), routes: Arc::default() }
    }

    pub(super) fn open(&mut self, channel: u16) -> Channel {
        let (route, events) = unbounded_channel();
        lock(&self.routes).insert(channel, route);
        Channel { sender: Sender { channel, frames: self.frames.0.clone() }, events }
    }

    pub(super) fn lines(&self) -> Lines {
        Lines { frames: self.frames.0.clone(), routes: Arc::downgrade(&self.routes) }
    }

    /// Carries frames both ways until the relay's last one, or says why it could not.
    pub(super) async fn carry(self, attachment: &mut AttachContainerResults) -> Result<(), String> {
        let Link { frames: (_, mut frames), routes } = self;
        let AttachContainerResults { input, output } = attachment;
        let write = async {
            while let Some(frame) = frames.recv().await {
                if input.write_all(&frame).await.is_err() || input.flush().await.is_err() {
                    break;
                }
            }
            // Reading tells what became of the container.
            std::future::pending().await
        };
        let read = async {
            let (mut bytes, mut complaint) = (Vec::new(), Vec::new());
            while let Some(Ok(chunk)) = output.next().await {
                match chunk {
                    LogOutput::StdOut { message } => bytes.extend_from_slice(&message),
                    other if complaint.len() < 1024 => complaint.extend(other.into_bytes()),
                    _ => {}
                }
                if dispatch(&mut bytes, &mut lock(&routes))? {
                    return Ok(());
                }
            }
            Err(match String::from_utf8_lossy(&complaint).trim() {
                "" => "the container or its engine ended".to_owned(),
                text => show(text),
            })
        };
        tokio::select! {
            result = read => result,
            never = write => never,
        }
    }
}

/// Takes the whole frames from `bytes`, and tells whether the last one was among them.
fn dispatch(
    bytes: &mut Vec<u8>,
    routes: &mut BTreeMap<u16, UnboundedSender<Event>>,
) -> Result<bool, String> {
    let mut rest = &bytes[..];
    while let Some((header, tail)) = rest.split_first_chunk::<HEADER>() {
        let Header { kind, channel, count } =
            Header::parse(*header).ok_or("the engine garbled the container's output")?;
        let length = if kind == Kind::Data { count } else { 0 };
        let Some((data, tail)) = tail.split_at_checked(length) else { break };
        let event = match kind {
            Kind::End if channel == CONTROL => return Ok(true),
            Kind::Data => Event::Data(data.into()),
            Kind::Taken => Event::Taken(count),
            Kind::End => Event::End,
            Kind::Gone => Event::Gone,
            Kind::Opened => Event::Opened(count),
            Kind::Close => Event::Close,
            Kind::Accept | Kind::Dial => return Err("the relay spoke out of turn".to_owned()),
        };
        // Whoever has stopped listening has said so, or has no more use for the channel.
        let _ = routes.get(&channel).map(|route| route.send(event));
        if kind == Kind::Close && channel != CONTROL {
            routes.remove(&channel);
        }
        rest = tail;
    }
    bytes.drain(..bytes.len() - rest.len());
    Ok(false)
}
