//! The protocol's input.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf, Stdin};
use tokio::sync::oneshot;

/// Stdin, which reports its end at once. Left to itself, rmcp would first wait some seconds for the
/// calls that are under way, and their commands would go on meanwhile.
pub(super) struct Input {
    stdin: Stdin,
    end: Option<oneshot::Sender<()>>,
}

impl Input {
    /// The receiver hears when stdin has been closed or has failed.
    pub(super) fn new() -> (Self, oneshot::Receiver<()>) {
        let (end, ended) = oneshot::channel();
        (Input { stdin: tokio::io::stdin(), end: Some(end) }, ended)
    }
}

impl AsyncRead for Input {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let result = ready!(Pin::new(&mut self.stdin).poll_read(context, buffer));
        let has_ended = room > 0 && buffer.remaining() == room;
        if let Some(end) = self.end.take_if(|_| has_ended) {
            let _ = end.send(());
        }
        Poll::Ready(result)
    }
}
