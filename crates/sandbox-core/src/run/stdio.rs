//! The three streams of a run: what the command is given, and what is kept of its output.

use std::fs::File;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::Cause;
use super::cap::{Cap, Caps, Tail};
use super::relay::{self, Relay};
use super::terminal::{PrivateTerminal, Terminal};
use crate::{Limits, Plan};

#[cfg(unix)]
type Owned = std::os::fd::OwnedFd;
#[cfg(windows)]
type Owned = std::os::windows::io::OwnedHandle;

const DEFAULT_CAP: u64 = 8 << 20;
/// How long to wait for a pipe to close once the tree is gone. Only a stray copy of its other
/// end, such as in a process that the caller forked, keeps it open.
const LINGER: Duration = Duration::from_secs(1);

/// Where a command's input comes from.
#[derive(Debug)]
pub enum Input {
    /// Nowhere.
    Null,
    /// An open file, pipe, socket or terminal.
    File(File),
    /// A file that is handed over as it is, even a terminal: our own copy, or a probe's.
    Bare(File),
    /// These bytes.
    Bytes(Vec<u8>),
}

/// Where one of a command's outputs goes.
#[derive(Debug)]
pub enum Output {
    /// Nowhere.
    Null,
    /// An open file, pipe, socket or terminal.
    File(File),
    /// A pipe that the caller reads at its own pace, with no cap.
    Stream(File),
    /// Into the outcome.
    Capture,
    /// For stderr: the run's terminal, or nowhere if it has none.
    Terminal,
    /// For stderr: the pipe or the null device that is on stdout.
    Stdout,
}

/// A pipe's reading and writing ends.
pub fn pipe() -> io::Result<(File, File)> {
    let (reader, writer) = io::pipe()?;
    Ok((Owned::from(reader).into(), Owned::from(writer).into()))
}

/// Our reading end of a pipe, registered with the current runtime.
pub fn tokio_reader(end: File) -> io::Result<ChildStdout> {
    ChildStdout::from_std(Owned::from(end).into())
}

/// Our writing end of a pipe, registered with the current runtime.
pub fn tokio_writer(end: File) -> io::Result<ChildStdin> {
    ChildStdin::from_std(Owned::from(end).into())
}

/// Our side of a run's streams.
pub(super) struct Streams {
    captures: JoinSet<(usize, Vec<u8>)>,
    feeder: JoinSet<()>,
    relays: Vec<Relay>,
    /// It feeds the others, so it finishes first.
    screen: Option<Relay>,
    pub(super) caps: Caps,
    tree_gone: watch::Sender<()>,
}

/// What the streams held in the end.
#[derive(Default)]
pub(super) struct Collected {
    pub(super) stdout: Vec<u8>,
    pub(super) stderr: Vec<u8>,
    /// Which stream went over its cap.
    pub(super) overflow: Option<String>,
    /// Whether the middle of one was left out.
    pub(super) is_cut: bool,
    /// Why output could not be passed on.
    pub(super) failure: Option<String>,
    /// Why we stopped waiting for a reader to take the rest.
    pub(super) abandoned: Option<Cause>,
}

impl Streams {
    /// Returns the command's three ends, ours, and the private terminal if there is one. `shown` gets
    /// the end of that one's output.
    pub(super) fn open(
        plan: &Plan,
        stdin: Input,
        stdout: Output,
        stderr: Output,
        terminal: Terminal,
        shown: Tail,
    ) -> io::Result<([File; 3], Self, Option<PrivateTerminal>)> {
        let mut streams = Streams {
            captures: JoinSet::new(),
            feeder: JoinSet::new(),
            relays: Vec::new(),
            screen: None,
            caps: Caps::new(),
            tree_gone: watch::Sender::new(()),
        };
        let Some((mut private, [input, output, errors])) =
            PrivateTerminal::open(terminal, (&stdin, &stdout, &stderr))?
        else {
            return Ok((streams.connect(plan, stdin, stdout, stderr)?, streams, None));
        };
        // A terminal that was asked for stands between the command and its first two streams.
        let has_user = private.has_user();
        let [keys, screen, others] = streams.connect(
            plan,
            if has_user && input.is_some() { Input::Null } else { stdin },
            if has_user && output.is_some() { Output::Null } else { stdout },
            if errors.is_some() { Output::Null } else { stderr },
        )?;
        let behind = (!has_user).then(|| io::Result::Ok([keys.try_clone()?, screen.try_clone()?]));
        let limit = plan.command.limits.max_output.filter(|_| has_user);
        let cap = streams.caps.cap("the terminal", limit, None).noting(shown);
        streams.screen = Some(private.connect(behind.transpose()?, cap)?);
        let ends = [input.unwrap_or(keys), output.unwrap_or(screen), errors.unwrap_or(others)];
        Ok((ends, streams, Some(private)))
    }

    fn connect(
        &mut self,
        plan: &Plan,
        stdin: Input,
        stdout: Output,
        stderr: Output,
    ) -> io::Result<[File; 3]> {
        let stdin = self.input(plan, stdin)?;
        // Two streams into one file share one pipe, which keeps their order.
        let merged = matches!((&stdout, &stderr), (Output::File(out), Output::File(err))
            if super::files::is_same(out, err));
        let (relays, is_joined) = (self.relays.len(), matches!(stderr, Output::Stdout));
        let stdout = self.output(plan, 1, stdout)?;
        let stderr = match is_joined || merged && self.relays.len() > relays {
            true => stdout.try_clone()?,
            false => self.output(plan, 2, stderr)?,
        };
        Ok([stdin, stdout, stderr])
    }

    fn input(&mut self, plan: &Plan, input: Input) -> io::Result<File> {
        match input {
            Input::Null => null(),
            Input::Bare(file) => Ok(file),
            Input::File(file) if relay::is_safe(plan, &file)? => Ok(file),
            Input::File(file) => self.keep(Relay::input(file)?),
            Input::Bytes(bytes) => {
                let (theirs, ours) = pipe()?;
                // A command need not read all its input. With a reader of our own that raises no
                // SIGPIPE, which the caller may not ignore.
                let (mut ours, reader) = (tokio_writer(ours)?, theirs.try_clone()?);
                self.feeder.spawn(async move {
                    let _reader = reader;
                    let _ = ours.write_all(&bytes).await;
                    let _ = ours.flush().await;
                });
                Ok(theirs)
            }
        }
    }

    fn output(&mut self, plan: &Plan, number: usize, output: Output) -> io::Result<File> {
        let name = if number == 1 { "stdout" } else { "stderr" };
        let Limits { max_output, keep_output, .. } = plan.command.limits;
        match output {
            Output::Null | Output::Terminal | Output::Stdout => null(),
            Output::Stream(file) => Ok(file),
            Output::File(file)
                if relay::is_safe(plan, &file)? && max_output.or(keep_output).is_none() =>
            {
                Ok(file)
            }
            Output::File(file) => {
                self.keep(Relay::output(file, self.caps.cap(name, max_output, keep_output))?)
            }
            Output::Capture => {
                let (ours, theirs) = pipe()?;
                let limit = max_output.or(keep_output.is_none().then_some(DEFAULT_CAP));
                let cap = self.caps.cap(name, limit, keep_output);
                let kept = capture(tokio_reader(ours)?, cap, self.tree_gone.subscribe());
                self.captures.spawn(async move { (number, kept.await) });
                Ok(theirs)
            }
        }
    }

    fn keep(&mut self, (theirs, relay): (File, Relay)) -> io::Result<File> {
        self.relays.push(relay);
        Ok(theirs)
    }

    /// Takes what is left in the pipes, once the tree is gone.
    ///
    /// A relay may be stuck on a reader that has stalled. Once `impatience` has a cause, it gets
    /// only a moment more.
    pub(super) async fn finish(mut self, impatience: impl Future<Output = Cause>) -> Collected {
        let mut collected = Collected::default();
        self.tree_gone.send_replace(());
        self.screen.iter_mut().for_each(Relay::stop);
        while let Some(done) = self.captures.join_next().await {
            match done {
                Ok((1, bytes)) => collected.stdout = bytes,
                Ok((_, bytes)) => collected.stderr = bytes,
                Err(error) => collected.failure = Some(format!("output was lost: {error}")),
            }
        }
        let pass_on = async {
            for relay in self.screen.into_iter().chain(self.relays) {
                if let Err(error) = relay.finish().await {
                    collected.failure = Some(format!("a stream could not be passed on: {error}"));
                }
            }
        };
        let give_up = async {
            let cause = impatience.await;
            tokio::time::sleep(LINGER).await;
            cause
        };
        collected.abandoned = tokio::select! {
            () = pass_on => None,
            cause = give_up => Some(cause),
        };
        (collected.overflow, collected.is_cut) = (self.caps.overflow(), self.caps.is_cut());
        collected
    }
}

/// Keeps what the cap admits. It reads on after that, so that the writer ends by our signal and
/// not by a broken pipe.
async fn capture(
    mut pipe: ChildStdout,
    mut cap: Cap,
    mut tree_gone: watch::Receiver<()>,
) -> Vec<u8> {
    let mut kept = Vec::new();
    let read_all = async {
        let mut chunk = Vec::with_capacity(64 << 10);
        while pipe.read_buf(&mut chunk).await.is_ok_and(|count| count > 0) {
            kept.extend_from_slice(cap.admit(&chunk));
            chunk.clear();
        }
    };
    let give_up = async {
        let _ = tree_gone.changed().await;
        tokio::time::sleep(LINGER).await;
    };
    tokio::select! {
        biased;
        () = read_all => {}
        () = give_up => {}
    }
    kept.extend(cap.rest());
    kept
}

pub(crate) fn null() -> io::Result<File> {
    File::options().read(true).write(true).open(if cfg!(windows) { "NUL" } else { "/dev/null" })
}
