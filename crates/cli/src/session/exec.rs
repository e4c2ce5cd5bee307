//! `provebox exec`.
//!
//! The terminal and the signals are this process's, so it supervises as `run` does. Its backend is a
//! courier, which hands the command and its streams to the session's process.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use provebox::backend::{
    self, Backend, Exit, Inquiry, Launch, Running, SpawnError, Survey, async_trait,
};
use provebox::{
    Error, Outcome, Plan, Policy, Registry, Sandbox, Status, Stdio, Unavailable, parse_duration,
    parse_size,
};
use tokio::io::BufReader;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{Mutex, watch};

use super::message::{Answer, Ask, Connection, Exec, Order, PATIENCE, receive, send, silence};
use super::store::{self, Name, Store};
use crate::outcome_file::Target;
use crate::policy::split_at_equals;
use crate::report::{Audience, Report};
use crate::run::{Reporting, Words, run};

const USAGE: &str = "provebox exec NAME [OPTIONS] -- PROGRAM [ARG]...
       provebox exec NAME [OPTIONS] -c TEXT";

const AFTER_HELP: &str = "\
The command is under the session's policy, which no option here can widen. What it leaves in the
background goes on until the session ends. Exit statuses are those of `provebox run`.

Examples:
  provebox exec work -- make test
  provebox exec work --timeout 2m --keep-output 16K --json -c 'cargo test 2>&1'";

#[derive(clap::Args)]
#[command(override_usage = USAGE, after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// The session, from `provebox session start`
    name: Name,
    #[command(flatten)]
    words: Words,
    #[command(flatten)]
    reporting: Reporting,
    /// Where the command starts [default: where the session's commands do]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Pass one of the caller's variables to this command, or set one
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// End this command's processes after this long, such as 500ms, 10s or 2m
    #[arg(long, value_name = "TIME", value_parser = parse_duration, allow_negative_numbers = true)]
    timeout: Option<Duration>,
    /// End this command when stdout or stderr exceeds this, such as 64K or 10MB
    #[arg(long, value_name = "SIZE", value_parser = parse_size, allow_negative_numbers = true)]
    max_output: Option<u64>,
    /// Keep the first and last half of SIZE of each output, and let the command go on
    #[arg(long, value_name = "SIZE", value_parser = parse_size, allow_negative_numbers = true)]
    keep_output: Option<u64>,
    /// Record the workspace first, for `provebox diff` and `provebox undo`
    #[arg(long)]
    checkpoint: bool,
}

struct Courier {
    connection: Connection,
    ask: Ask,
    report: Arc<OnceLock<Report>>,
    /// Why the session did not take the command.
    refusal: Arc<OnceLock<String>>,
}

/// A command that the session has taken.
struct Errand {
    name: Name,
    answers: Mutex<BufReader<OwnedReadHalf>>,
    orders: Mutex<OwnedWriteHalf>,
    paused: watch::Sender<bool>,
    report: Arc<OnceLock<Report>>,
}

pub(crate) fn main(args: Args) -> u8 {
    let mut audience = Audience { json: args.reporting.json, file: None };
    match exec(args, &mut audience) {
        Ok(report) => {
            tracing::debug!(exit_status = report.status, "ended");
            audience.deliver(&report)
        }
        Err(error) => audience.tell(&error.into()),
    }
}

fn exec(args: Args, audience: &mut Audience) -> Result<Report, Error> {
    let Args { name, words, reporting, cwd, env, timeout, max_output, keep_output, checkpoint } =
        args;
    let connect = || Store::open()?.find(&name, store::PATIENCE)?.connection(&name);
    if let Some(path) = &reporting.outcome {
        let connection = connect().inspect_err(|_| {
            audience.file = Target::find(path, None).and_then(|target| target.open()).ok();
        })?;
        let Answer::Path(path) = connection.ask(&Ask::Vet(absolute(path)?))? else {
            return Err(Error::broken(silence(&name, io::ErrorKind::InvalidData.into())));
        };
        audience.file = Some(Target { path: path.into(), is_exposed: false }.open()?);
    }
    let (program, args) = words.split();
    let (cwd, env) = (cwd.as_deref().map(absolute).transpose()?, env.iter().filter_map(variable));
    let (captures, wants_json) = (audience.json, audience.wants_json());
    let exec = Exec {
        program,
        args,
        cwd,
        env: env.collect(),
        timeout,
        max_output,
        keep_output,
        checkpoint,
        captures,
        wants_json,
    };
    let (report, refusal) = (Arc::default(), Arc::default());
    let courier = Courier {
        connection: connect()?,
        ask: Ask::Exec(Box::new(exec)),
        report: Arc::clone(&report),
        refusal: Arc::clone(&refusal),
    };

    let mut command = Sandbox::with_registry(Policy::default(), Registry::empty()).command("");
    command.stdin(stream(io::stdin())?);
    match captures {
        true => command.stdout(Stdio::null()).stderr(Stdio::null()),
        false => command.stdout(stream(io::stdout())?).stderr(stream(io::stderr())?),
    };
    tracing::debug!(session = %name, "found");
    let ours = run(|| command.spawn_through(courier), captures).map_err(Error::failed)?;
    if let Some(why) = refusal.get() {
        return Err(Error::broken(why));
    }
    let theirs = report.get().filter(|_| ours.status != Status::Error);
    Ok(theirs.cloned().unwrap_or_else(|| Report::new(&anonymous(ours), wants_json)))
}

/// The courier is no backend that a user has heard of.
fn anonymous(mut outcome: Outcome) -> Outcome {
    outcome.backend = None;
    outcome
}

fn absolute(path: &Path) -> Result<OsString, Error> {
    let absolute = std::path::absolute(path).map(OsString::from);
    absolute.map_err(|error| {
        Error::invalid(format!("cannot find {path:?}: {error}; give its whole path"))
    })
}

fn variable(word: &OsString) -> Option<(OsString, OsString)> {
    match split_at_equals(word) {
        Some((name, value)) => Some((name.into(), value.into())),
        None => Some((word.clone(), std::env::var_os(word)?)),
    }
}

/// A terminal gets a private one in its place, here. Anything else is the session's to relay, since
/// the deadline is kept there.
fn stream(ours: impl AsFd + IsTerminal) -> Result<Stdio, Error> {
    if ours.is_terminal() {
        return Ok(Stdio::inherit());
    }
    Ok(Stdio::bare(File::from(ours.as_fd().try_clone_to_owned().map_err(Error::failed)?)))
}

impl Courier {
    async fn deliver(&self, streams: [File; 3]) -> io::Result<Result<Errand, String>> {
        let Connection { name, socket, .. } = &self.connection;
        self.connection.send(&self.ask, &streams.each_ref().map(AsFd::as_fd))?;
        socket.set_nonblocking(true)?;
        let (answers, orders) = UnixStream::from_std(socket.try_clone()?)?.into_split();
        let mut answers = BufReader::new(answers);
        if let Answer::No(why) = tokio::time::timeout(PATIENCE, receive(&mut answers)).await?? {
            return Ok(Err(why));
        }
        let (name, report, paused) = (name.clone(), Arc::clone(&self.report), Default::default());
        Ok(Ok(Errand { name, answers: answers.into(), orders: orders.into(), paused, report }))
    }
}

#[async_trait]
impl Backend for Courier {
    fn name(&self) -> &str {
        "courier"
    }

    async fn survey(&self, _: &Inquiry) -> Result<Survey, Unavailable> {
        Ok(Survey::new(""))
    }

    fn describe(&self, _: &Plan) -> String {
        String::new()
    }

    async fn spawn(&self, _: &Plan, launch: Launch) -> Result<Box<dyn Running>, SpawnError> {
        let delivered = self.deliver(launch.stdio).await;
        match delivered.unwrap_or_else(|error| Err(silence(&self.connection.name, error))) {
            Ok(errand) => Ok(Box::new(errand)),
            Err(why) => Err(SpawnError::Failed(self.refusal.get_or_init(|| why).clone())),
        }
    }
}

impl Errand {
    async fn order(&self, order: Order) {
        // If the session has hung up, `wait` says so.
        let _ = send(&mut *self.orders.lock().await, &order).await;
    }
}

#[async_trait]
impl Running for Errand {
    async fn wait(&self) -> io::Result<Exit> {
        let mut answers = self.answers.lock().await;
        loop {
            match receive(&mut *answers).await {
                Ok(Answer::Ended(report)) => {
                    let _ = self.report.set(report);
                    return Ok(Exit::code(0));
                }
                Ok(Answer::Progress(percentage)) => crate::print::progress(percentage),
                Ok(answer) => {
                    self.paused.send_replace(matches!(answer, Answer::Paused(true)));
                }
                Err(error) => return Err(io::Error::other(silence(&self.name, error))),
            }
        }
    }

    async fn send(&self, order: backend::Order) {
        match order {
            backend::Order::Signal(signal) => self.order(Order::Signal(signal.number())).await,
            _ => self.order(Order::Cancel).await,
        }
    }

    async fn stopped(&self) {
        let _ = self.paused.subscribe().wait_for(|&paused| paused).await;
    }

    async fn pause(&self, paused: bool) {
        self.paused.send_modify(|is_paused| *is_paused &= paused);
        self.order(Order::Pause(paused)).await;
    }
}
