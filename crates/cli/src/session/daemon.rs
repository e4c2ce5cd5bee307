//! The background process that owns a named session, and runs its clients' commands there.

use std::fs::File;
use std::future::{pending, poll_fn};
use std::io::{self, IsTerminal, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use provebox::{Command, Error, Flag, Policy, Sandbox, Session, Signal, Stdio};
use tokio::io::{AsyncBufRead, AsyncReadExt, BufReader};
use tokio::net::unix::OwnedWriteHalf;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use super::message::{self, Answer, Ask, Exec, Order, PATIENCE, Summary, VERSION, receive, send};
use super::store::Lock;
use crate::outcome_file::Target;
use crate::report::Report;
use crate::run::make_room_for_descriptors;
use crate::signals::Signals;
use crate::sys;

/// The most that one client may send. A command line takes up to four bytes for each of its own.
const MAX_SAID: u64 = 64 << 20;
/// Between two checks that clients can still find us.
const GLANCE: Duration = Duration::from_secs(10);
/// What the new process tells its parent if all is well. Anything else is the reason why not.
const READY: &str = "\n";

struct Daemon {
    lock: Lock,
    session: Session,
    options: String,
    /// How many commands are under way.
    commands: watch::Sender<usize>,
    /// The clients that wait for our end.
    mourners: mpsc::UnboundedSender<OwnedWriteHalf>,
}

/// Forks the process, and returns when its session is ready.
pub(super) fn start(
    lock: Lock,
    policy: Policy,
    idle: Duration,
    options: String,
) -> Result<(), Error> {
    let failed = |error| Error::broken(format!("cannot start the session's process: {error}"));
    let (mut news, parent) = io::pipe().map_err(failed)?;
    if sys::fork().map_err(failed)? {
        drop(news);
        let mut parent = Some(parent);
        let kept: Vec<_> = parent.iter().map(AsFd::as_fd).chain([lock.as_fd()]).collect();
        let served = sys::detach(&kept).and_then(|()| {
            provebox::run_to_the_end(serve(lock, policy, idle, options, &mut parent))
        });
        if let (Err(error), Some(mut parent)) = (served.map_err(failed).flatten(), parent) {
            let _ = write!(parent, "{error}");
        }
        std::process::exit(0);
    }
    drop(parent);
    let mut said = String::new();
    news.read_to_string(&mut said).map_err(failed)?;
    if said == READY {
        return Ok(());
    }
    let _ = lock.release(None);
    Err(if said.is_empty() {
        failed(io::Error::other("it was killed"))
    } else {
        Error::broken(said)
    })
}

async fn serve(
    lock: Lock,
    policy: Policy,
    idle: Duration,
    options: String,
    parent: &mut Option<PipeWriter>,
) -> Result<(), Error> {
    let session = Sandbox::new(policy).session().await?;
    make_room_for_descriptors();
    let prepare = || {
        // Staying would keep a file system from being unmounted.
        std::env::set_current_dir("/")?;
        let listener = lock.listen()?;
        listener.set_nonblocking(true)?;
        // Until now it took what `--verbose` says.
        nix::unistd::dup2_stderr(io::stdout())?;
        io::Result::Ok((UnixListener::from_std(listener)?, Signals::catch()?))
    };
    let (listener, mut signals) = match prepare() {
        Ok(prepared) => prepared,
        Err(error) => {
            let _ = session.stop().await;
            return Err(Error::broken(format!("cannot listen for commands: {error}")));
        }
    };
    let _ = parent.take().map(|mut parent| parent.write_all(READY.as_bytes()));

    let (mourners, mut mourning) = mpsc::unbounded_channel();
    let daemon =
        Arc::new(Daemon { lock, session, options, commands: Default::default(), mourners });
    let (name, mut first) = (&daemon.lock.name, None);
    let since = tokio::select! {
        never = Arc::clone(&daemon).accept(listener) => never,
        client = mourning.recv() => {
            first = client;
            None
        }
        _ = daemon.session.ended() => None,
        () = daemon.falls_idle(idle) => Some("it was idle for as long as --idle allows"),
        () = daemon.is_lost() => None,
        _ = poll_fn(|context| signals.poll_next(context)) => Some("its process was told to end"),
    };
    let _ = daemon.lock.close();
    let fault = daemon.session.stop().await.err().map(|error| format!("`{name}`: {error}"));
    let _ = timeout(PATIENCE, daemon.commands.subscribe().wait_for(|&count| count == 0)).await;
    let why =
        fault.clone().or(since.map(|it| format!("the session `{name}` has ended, since {it}")));
    let _ = daemon.lock.release(why.as_deref().filter(|_| first.is_none()));
    while let Some(mut client) = first.take().or_else(|| mourning.try_recv().ok()) {
        let _ = send(&mut client, &fault.clone().map_or(Answer::Yes, Answer::No)).await;
        // It waits until our exit closes this.
        std::mem::forget(client);
    }
    Ok(())
}

impl Daemon {
    async fn accept<Never>(self: Arc<Self>, listener: UnixListener) -> Never {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => drop(tokio::spawn(Arc::clone(&self).attend(socket))),
                // Descriptors come free as commands end.
                Err(_) => sleep(Duration::from_millis(20)).await,
            }
        }
    }

    async fn falls_idle(&self, idle: Duration) {
        let mut commands = self.commands.subscribe();
        loop {
            drop(commands.wait_for(|&count| count == 0).await);
            if timeout(idle, commands.changed()).await.is_err() {
                return;
            }
        }
    }

    /// Returns when the state directory has been removed, so that nobody could stop us any more.
    async fn is_lost(&self) {
        while self.lock.is_in_place() {
            sleep(GLANCE).await;
        }
    }

    async fn attend(self: Arc<Self>, socket: UnixStream) -> io::Result<()> {
        let (first, mut files) = timeout(PATIENCE, message::receive_files(&socket)).await??;
        let (reader, mut client) = socket.into_split();
        let name = &self.lock.name;
        if files.is_empty() || !self.lock.fits(&files.remove(0)) {
            let why =
                format!("only its user can reach the session `{name}`, from outside any sandbox");
            return send(&mut client, &Answer::No(why)).await;
        }
        let mut reader = BufReader::new(AsyncReadExt::chain(&first[..], reader).take(MAX_SAID));
        let version: String = receive(&mut reader).await?;
        let answer = match (receive(&mut reader).await, files.try_into()) {
            (Ok(Ask::Stop), _) => return self.mourners.send(client).map_err(io::Error::other),
            (Ok(Ask::Describe), _) => Answer::Summary(self.summary()),
            (Ok(Ask::Compare(options)), _) if version == VERSION => {
                // If it cannot go on, the client starts another.
                self.session.verify().await.map_err(io::Error::other)?;
                self.compare(&options)
            }
            (Ok(Ask::Vet(path)), _) if version == VERSION => self.vet(path.as_ref()),
            (Ok(Ask::Exec(exec)), Ok(streams)) if version == VERSION => {
                self.commands.send_modify(|count| *count += 1);
                let done = self.exec(*exec, streams, reader, client).await;
                self.commands.send_modify(|count| *count -= 1);
                return done;
            }
            _ => Answer::No(format!(
                "the session `{name}` belongs to another build of provebox ({VERSION}, and this is \
                 {version}); stop it with `provebox session stop {name}`, and start it again"
            )),
        };
        send(&mut client, &answer).await
    }

    fn summary(&self) -> Summary {
        Summary {
            name: self.lock.name.to_string(),
            backend: self.session.backend().to_owned(),
            workspace: self.session.plan().workspace().to_string_lossy().into(),
            commands: *self.commands.borrow(),
            pid: std::process::id(),
            version: VERSION.to_owned(),
        }
    }

    fn compare(&self, options: &str) -> Answer {
        if options == self.options {
            // Whoever starts it expects it to last.
            self.commands.send_modify(|_| ());
            return Answer::Yes;
        }
        Answer::No(format!(
            "the session `{}` is running, and was started with other options, another value of a \
             secret, or in another directory; stop it first, or choose another name",
            self.lock.name
        ))
    }

    fn vet(&self, path: &Path) -> Answer {
        match Target::find(path, Some(self.session.plan())) {
            Ok(Target { path, is_exposed: false }) => Answer::Path(path.into()),
            Ok(Target { path, .. }) => Answer::No(format!(
                "{}: the session's commands could change {path:?}; name a file that they cannot \
                 write, or start the session with {} on its directory",
                Flag::Outcome,
                Flag::Protect
            )),
            Err(error) => Answer::No(error.to_string()),
        }
    }

    async fn exec(
        &self,
        exec: Exec,
        streams: [File; 3],
        mut orders: impl AsyncBufRead + Unpin,
        mut client: OwnedWriteHalf,
    ) -> io::Result<()> {
        send(&mut client, &Answer::Yes).await?;
        let (mut command, wants_json) = (self.command(&exec, streams), exec.wants_json);
        let (recorder, mut progress) = watch::channel(None);
        command.on_progress(move |percentage| _ = recorder.send_replace(percentage));
        let (mut pauses, mut child) = (command.watch_pauses(), command.spawn());
        // A copy of the client's streams would keep their readers waiting.
        drop(command);
        let handle = child.handle();
        let obey = async {
            while let Ok(order) = receive(&mut orders).await {
                match order {
                    Order::Signal(number) => {
                        Signal::from_number(number).into_iter().for_each(|it| handle.signal(it))
                    }
                    Order::Pause(paused) => handle.pause(paused),
                    Order::Cancel => handle.cancel(),
                }
            }
        };
        let tell = async {
            loop {
                let news = tokio::select! {
                    Ok(()) = pauses.changed() => Answer::Paused(*pauses.borrow_and_update()),
                    Ok(()) = progress.changed() => Answer::Progress(*progress.borrow_and_update()),
                    else => break pending().await,
                };
                let _ = send(&mut client, &news).await;
            }
        };
        let report = tokio::select! {
            outcome = child.ended() => Report::new(outcome, wants_json),
            () = obey => return Ok(()),
            never = tell => never,
        };
        send(&mut client, &Answer::Ended(report)).await
    }

    fn command(&self, exec: &Exec, streams: [File; 3]) -> Command {
        // A terminal is the private one that the client has made, and never the user's.
        let [stdin, stdout, stderr] =
            streams.map(|file| if file.is_terminal() { Stdio::bare(file) } else { file.into() });
        let mut command = self.session.command(&exec.program);
        command.args(&exec.args).envs(exec.env.iter().cloned()).stdin(stdin);
        match exec.captures {
            true => command.stdout(Stdio::capture()).stderr(Stdio::capture()),
            false => command.stdout(stdout).stderr(stderr),
        };
        exec.cwd.iter().fold(&mut command, Command::current_dir);
        exec.timeout.into_iter().fold(&mut command, Command::timeout);
        exec.max_output.into_iter().fold(&mut command, Command::max_output);
        exec.keep_output.into_iter().fold(&mut command, Command::keep_output);
        exec.checkpoint.then_some(true).into_iter().fold(&mut command, Command::checkpoint);
        command
    }
}
