//! Carrying bytes both ways between the command and the outside.

use std::io;
use std::sync::Arc;

use provebox_core::hosts::Target;
use tokio::io::AsyncWriteExt;

use crate::context::Context;
use crate::flow::{Flow, split};
use crate::screen::Screen;
use crate::stream::Stream;

/// Carries a tunnel that the command asked the proxy for.
pub(crate) async fn to_host(
    inner: Stream,
    outer: Stream,
    target: &Target,
    context: &Arc<Context>,
) -> io::Result<()> {
    #[cfg(feature = "tls")]
    if context.routes.inspection.covers(target) {
        return Box::pin(crate::inspect::serve(inner, outer, target, context)).await;
    }
    carry(inner, outer, Some(target), context).await
}

/// Returns when both ends have finished, or the command has and all that it sent is delivered.
/// With a `target`, the command may ask the server for no other host.
pub(crate) async fn carry(
    mut inner: Stream,
    mut outer: Stream,
    target: Option<&Target>,
    context: &Context,
) -> io::Result<()> {
    let result = both_ways(&mut inner, &mut outer, target, context).await;
    if result.is_err() {
        inner.abort();
    }
    result
}

async fn both_ways(
    inner: &mut Stream,
    outer: &mut Stream,
    target: Option<&Target>,
    context: &Context,
) -> io::Result<()> {
    let ((from_inner, to_inner), (from_outer, to_outer)) =
        (split(&mut inner.carrier), split(&mut outer.carrier));
    let activity = &inner.activity;
    let flow =
        |from, to, unread| Flow { from, to, held: std::mem::take(unread), activity, context };
    let mut outward = flow(from_inner, to_outer, &mut inner.unread);
    let mut inward = flow(from_outer, to_inner, &mut outer.unread);
    let farewell = {
        let mut send = std::pin::pin!(async {
            if let Some(target) = target
                && let Some(farewell) = (Screen { flow: &mut outward, target }).run().await?
            {
                return Ok(Some(farewell));
            }
            outward.finish().await.map(|()| None)
        });
        let mut receive = std::pin::pin!(inward.finish());
        tokio::select! {
            sent = &mut send => match sent {
                Ok(Some(farewell)) => farewell,
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error),
                // Even if the server has stopped reading, its answer may be on the way.
                sent => {
                    tokio::select! {
                        received = receive => received?,
                        () = context.closing.begun() => {}
                    }
                    return sent.map(drop);
                }
            },
            received = &mut receive => {
                // A command that has left may still have bytes on their way out.
                if received.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::BrokenPipe) {
                    return received;
                }
                return send.await.map(drop);
            }
        }
    };
    inward.to.write_all(&farewell).await
}
