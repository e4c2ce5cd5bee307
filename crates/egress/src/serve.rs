//! Accepting connections, and passing each to its protocol.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::context::Context;
use crate::inside::Listener;
use crate::stream::{Short, Stream};
use crate::{http, socks, socks_wire, tunnel};

/// How long after the command's end a peer may take to read what the command sent it.
pub(crate) const DELIVERY: Duration = Duration::from_secs(10);

/// Where a listener's connections go.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Proxy,
    ToHost(u16),
    ToRun(u16),
}

pub(crate) type Listeners = Vec<(Purpose, Box<dyn Listener>)>;

/// Returns when the command has ended, and what it sent has been delivered.
pub(crate) async fn all(listeners: Listeners, context: Arc<Context>) {
    let mut ports = JoinSet::new();
    for (purpose, listener) in listeners {
        ports.spawn(accept(listener, purpose, Arc::clone(&context)));
    }
    let delivered = async {
        while ports.join_next().await.is_some() {}
        context.bounds.share.unused().await;
    };
    context.closing.within(DELIVERY, delivered).await;
}

async fn accept(mut listener: Box<dyn Listener>, purpose: Purpose, context: Arc<Context>) {
    while let Some(stream) = listener.next(&context.closing).await {
        if matches!(purpose, Purpose::ToRun(_)) && *context.closing.0.borrow() {
            return;
        }
        let place = context.bounds.share.connection().await;
        let context = Arc::clone(&context);
        tokio::spawn(async move {
            // A connection that fails has ended, and both of its peers have seen that.
            let _ = match purpose {
                Purpose::Proxy => Box::pin(proxy(stream, &context)).await,
                Purpose::ToHost(port) => to_host(stream, port, &context).await,
                Purpose::ToRun(port) => to_run(stream, port, &context).await,
            };
            drop(place);
        });
    }
}

async fn proxy(mut client: Stream, context: &Arc<Context>) -> io::Result<()> {
    let activity = client.activity.clone();
    let serve = async {
        let first = client.parse(|bytes| Ok((*bytes.first().ok_or(Short::Incomplete)?, 0)));
        match timeout(context.bounds.head, first).await?? {
            socks_wire::VERSION => socks::serve(client, context).await,
            _ => http::serve(client, context).await,
        }
    };
    tokio::select! {
        result = serve => result,
        () = activity.ceased(context.bounds.idle) => Ok(()),
    }
}

async fn to_host(inner: Stream, port: u16, context: &Context) -> io::Result<()> {
    let outer = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await;
    let outer = outer.inspect_err(|_| inner.abort())?;
    tunnel::carry(inner, outer.into(), None, context).await
}

async fn to_run(outer: Stream, port: u16, context: &Context) -> io::Result<()> {
    let inner = context.closing.within(Duration::ZERO, context.dial_inside(port)).await.flatten();
    let inner = inner.ok_or(io::ErrorKind::ConnectionRefused).inspect_err(|_| outer.abort())?;
    tunnel::carry(inner, outer, None, context).await
}
