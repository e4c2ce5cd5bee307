//! A command that is under way.

use std::fs::File;
use std::future::poll_fn;
use std::io;
#[cfg(unix)]
use std::os::fd::OwnedFd as Owned;
#[cfg(windows)]
use std::os::windows::io::OwnedHandle as Owned;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use provebox_core::{Invocation, Outcome, Request, Signal, Terminal, tokio_reader, tokio_writer};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc::{
    UnboundedReceiver, UnboundedSender, WeakUnboundedSender, unbounded_channel,
};
use tokio::task::JoinHandle;

use crate::runtime;

/// Our ends of the streams that are piped.
pub(crate) type Pipes = [Option<File>; 3];

/// A command that is under way. Await it for its [`Outcome`]; dropping it ends the whole tree.
#[derive(Debug)]
#[must_use = "dropping a child ends it"]
#[non_exhaustive]
pub struct Child {
    /// Its input, if that is piped.
    pub stdin: Option<ChildStdin>,
    /// Its output, if that is piped.
    pub stdout: Option<ChildStdout>,
    /// Its error output, if that is piped.
    pub stderr: Option<ChildStderr>,
    run: Run,
}

/// Signals or cancels a command while something else waits for it. It does not keep it running.
#[derive(Clone, Debug)]
pub struct Handle(WeakUnboundedSender<Request>, Terminal);

/// What the async and the blocking child share.
#[derive(Debug)]
pub(crate) struct Run {
    /// Supervision ends the tree when this closes.
    requests: UnboundedSender<Request>,
    progress: Progress,
    terminal: Restorer,
}

#[derive(Debug)]
enum Progress {
    Running(JoinHandle<Outcome>),
    Ended(Box<Outcome>),
}

/// A caller that drops a run may exit before supervision has noticed, so its terminal is put back
/// here and now.
#[derive(Debug, Default)]
struct Restorer(Terminal);

impl Drop for Restorer {
    fn drop(&mut self) {
        self.0.abandon();
    }
}

impl Child {
    pub(crate) fn new((run, [stdin, stdout, stderr]): (Run, Pipes)) -> Self {
        let register = || -> io::Result<_> {
            let runtime = runtime::handle()?;
            let _context = runtime.enter();
            let stderr = stderr.map(|end| ChildStderr::from_std(Owned::from(end).into()));
            let (stdin, stdout) = (stdin.map(tokio_writer), stdout.map(tokio_reader));
            Ok((stdin.transpose()?, stdout.transpose()?, stderr.transpose()?))
        };
        match register() {
            Ok((stdin, stdout, stderr)) => Child { stdin, stdout, stderr, run },
            Err(error) => {
                let outcome = Outcome::error(format!("cannot watch the command's pipes: {error}"));
                Child { stdin: None, stdout: None, stderr: None, run: Run::ended(outcome) }
            }
        }
    }

    /// A handle that signals or cancels it.
    pub fn handle(&self) -> Handle {
        self.run.handle()
    }

    /// Its outcome, if the whole tree is gone. It never blocks, and closes no pipe.
    pub fn try_wait(&mut self) -> Option<&Outcome> {
        self.run.try_wait()
    }

    /// Waits until the whole tree is gone, and closes no pipe. Dropping this future leaves the
    /// command running, so it can lose a `select!` and be called again.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # async fn example(mut child: provebox::Child) {
    /// while tokio::time::timeout(Duration::from_secs(10), child.ended()).await.is_err() {
    ///     println!("still running");
    /// }
    /// let outcome = child.wait().await;
    /// # }
    /// ```
    pub async fn ended(&mut self) -> &Outcome {
        self.run.end().await
    }

    /// Waits until the whole tree is gone. Pipes that were not taken are closed first.
    pub async fn wait(self) -> Outcome {
        let Child { stdin, stdout, stderr, run } = self;
        drop((stdin, stdout, stderr));
        run.wait().await
    }
}

impl IntoFuture for Child {
    type Output = Outcome;
    type IntoFuture = Pin<Box<dyn Future<Output = Outcome> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.wait())
    }
}

impl Handle {
    /// Sends `signal`, and lets the command decide what to do. `Interrupt` and `Quit` go to its
    /// process group, as from a terminal.
    pub fn signal(&self, signal: Signal) {
        self.request(Request::Signal(signal));
    }

    /// Ends the whole tree: SIGTERM, a second's grace, then SIGKILL. Unless something else ended
    /// it first, the outcome is [`Status::Cancelled`](crate::Status::Cancelled).
    pub fn cancel(&self) {
        self.request(Request::Cancel);
    }

    /// Changes the size of the terminal from [`Command::terminal`](crate::Command::terminal).
    pub fn resize(&self, rows: u16, columns: u16) {
        self.1.resize(rows, columns);
    }

    /// For a caller that catches SIGTSTP by blocking it, and whose command has a terminal: stops
    /// the command, restores the caller's terminal and stops this process. When the process is
    /// continued, so is the command.
    pub fn suspend(&self) {
        self.request(Request::Suspend);
    }

    /// Stops a session's command, or continues it, for a process that keeps its terminal.
    #[doc(hidden)]
    pub fn pause(&self, paused: bool) {
        self.request(Request::Pause(paused));
    }

    fn request(&self, request: Request) {
        if let Some(requests) = self.0.upgrade() {
            // It fails only if the run is over.
            let _ = requests.send(request);
        }
    }
}

impl Run {
    /// Has the background thread carry out what `supervise` makes of `invocation` and our requests.
    pub(crate) fn start<F: Future<Output = Outcome> + Send + 'static>(
        invocation: Invocation,
        supervise: impl FnOnce(Invocation, UnboundedReceiver<Request>) -> F,
    ) -> Self {
        let (requests, inbox) = unbounded_channel();
        let terminal = Restorer(invocation.terminal.clone());
        let work = supervise(invocation, inbox);
        match runtime::handle() {
            Ok(runtime) => {
                Run { requests, progress: Progress::Running(runtime.spawn(work)), terminal }
            }
            Err(error) => Run::ended(Outcome::error(format!("cannot start supervision: {error}"))),
        }
    }

    pub(crate) fn ended(outcome: Outcome) -> Self {
        Run {
            requests: unbounded_channel().0,
            progress: Progress::Ended(Box::new(outcome)),
            terminal: Restorer::default(),
        }
    }

    pub(crate) fn handle(&self) -> Handle {
        Handle(self.requests.downgrade(), self.terminal.0.clone())
    }

    pub(crate) fn try_wait(&mut self) -> Option<&Outcome> {
        // Tokio may answer "not yet" for a finished task to a caller that has been busy.
        let is_ready = matches!(&self.progress, Progress::Running(task) if task.is_finished());
        if is_ready {
            let poll = tokio::task::unconstrained(poll_fn(|context| self.poll(context)));
            let _ = std::pin::pin!(poll).poll(&mut Context::from_waker(Waker::noop()));
        }
        match &self.progress {
            Progress::Running(_) => None,
            Progress::Ended(outcome) => Some(outcome),
        }
    }

    pub(crate) async fn wait(mut self) -> Outcome {
        std::mem::replace(self.end().await, Outcome::error(""))
    }

    async fn end(&mut self) -> &mut Outcome {
        poll_fn(|context| self.poll(context)).await;
        let Progress::Ended(outcome) = &mut self.progress else { unreachable!("it was ready") };
        outcome
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if let Progress::Running(task) = &mut self.progress {
            let outcome = ready!(Pin::new(task).poll(context)).unwrap_or_else(|panic| {
                // Unwinding dropped the backend's handle, which ends the tree. Whether the
                // command had begun is unknown, and "it may have" is the safe answer.
                let mut outcome = Outcome::error(format!("supervision failed: {panic}"));
                outcome.started = true;
                outcome
            });
            self.progress = Progress::Ended(Box::new(outcome));
        }
        Poll::Ready(())
    }
}
