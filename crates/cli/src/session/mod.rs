//! `provebox session`: sessions that have a name, each served by one background process.

mod daemon;
pub(crate) mod exec;
mod message;
mod store;

use std::fmt::Write;
use std::time::Duration;

use provebox::{Error, parse_duration};

use self::message::{Answer, Ask, Summary};
use self::store::{Claim, Found, Name, Store};
use crate::policy::PolicyArgs;
use crate::print;

/// How often `start` may find a session that is just ending.
const TRIES: usize = 100;

const AFTER_HELP: &str = "\
A session is one sandbox for many commands. They share temp files, loopback and background
processes, and each starts much faster than a single run.

Examples:
  provebox session start --allow-host mirror.example.com work
  provebox exec work -c 'npm run dev &'
  provebox exec work -- curl -s http://127.0.0.1:3000/
  provebox session stop work";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Start a session under a policy, and return when it is ready
    Start(Box<Start>),
    /// List the sessions that are running
    List {
        /// Print them as a JSON array
        #[arg(long)]
        json: bool,
    },
    /// End a session, and return when nothing of it is left
    Stop {
        /// The session
        name: Name,
    },
}

#[derive(clap::Args)]
struct Start {
    /// Its name. If that is running with the same options, nothing happens
    name: Name,
    /// End it after this long with no command running
    #[arg(long, value_name = "TIME", value_parser = parse_idle, default_value = "1h")]
    #[arg(allow_negative_numbers = true)]
    idle: Duration,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub(crate) fn main(Args { command }: Args) -> u8 {
    let done = Store::open().and_then(|store| match command {
        Command::Start(args) => start(&store, *args),
        Command::List { json } => list(&store, json),
        Command::Stop { name } => stop(&store, &name),
    });
    done.unwrap_or_else(|error| {
        print::complain(error);
        print::FAILED
    })
}

fn parse_idle(text: &str) -> Result<Duration, String> {
    let idle = parse_duration(text).map_err(|error| error.to_string())?;
    (!idle.is_zero()).then_some(idle).ok_or("no command could come in time; give more".to_owned())
}

fn start(store: &Store, Start { name, idle, policy }: Start) -> Result<u8, Error> {
    let policy = policy.into_policy()?;
    let options = format!("{:?} {idle:?} {}", std::env::current_dir().ok(), policy.digest());
    for _ in 0..TRIES {
        match store.claim(&name)? {
            Claim::Ours(lock) => return daemon::start(lock, policy, idle, options).map(|()| 0),
            Claim::Taken(it) => match it.ask_unless_ending(&Ask::Compare(options.clone()))? {
                Some(_) => return Ok(0),
                None => std::thread::sleep(Duration::from_millis(5)),
            },
        }
    }
    Found::InFlux.connection(&name).map(|_| 0)
}

fn stop(store: &Store, name: &Name) -> Result<u8, Error> {
    match store.find(name, store::PATIENCE)? {
        Found::Running(connection) => {
            // Another client's request may have come first.
            if connection.ask_unless_ending(&Ask::Stop)?.is_none()
                && let late @ Found::InFlux = store.find(name, store::PATIENCE)?
            {
                return late.connection(name).map(|_| 0);
            }
        }
        Found::Ended(why) => print::complain(why),
        other => return other.connection(name).map(|_| 0),
    }
    Ok(0)
}

fn list(store: &Store, json: bool) -> Result<u8, Error> {
    let (mut sessions, mut status) = (Vec::new(), 0);
    for name in store.names()? {
        let answer = store.find(&name, Duration::ZERO).and_then(|found| match found {
            Found::Running(connection) => connection.ask_unless_ending(&Ask::Describe),
            Found::Ended(why) => {
                print::complain(why);
                Ok(None)
            }
            Found::InFlux | Found::Nothing => Ok(None),
        });
        match answer {
            Ok(Some(Answer::Summary(summary))) => sessions.push(summary),
            Ok(_) => {}
            Err(error) => {
                print::complain(error);
                status = print::FAILED;
            }
        }
    }
    let printed = if json { print::json(&sessions) } else { print::text(&table(&sessions)) };
    Ok(print::status_after(printed, status))
}

fn table(sessions: &[Summary]) -> String {
    let width = sessions.iter().map(|it| it.name.len()).max().unwrap_or(0).max(4);
    let mut text = format!("{:width$}  BACKEND   COMMANDS  WORKSPACE\n", "NAME");
    for Summary { name, backend, commands, workspace, .. } in sessions {
        let workspace = workspace.escape_debug();
        let _ = writeln!(text, "{name:width$}  {backend:8}  {commands:<8}  {workspace}");
    }
    text
}
