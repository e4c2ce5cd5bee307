//! The worker behind the library rows of `cargo xtask bench`, which builds it optimised.
//!
//! It answers each line of input with the seconds that this took. With an argument it first fills 2 GiB.
//!
//! | Line | What is timed |
//! |---|---|
//! | `BACKEND` | A single run of `/bin/true` in the current directory |
//! | `session BACKEND` | The same in a session, which stays open |
//! | `open BACKEND` | Opening a session, and that first command |
//! | `bare` | The same with no sandbox, and its output captured too |
//! | `resolve FILE` | Reading and resolving that policy |

use std::collections::HashMap;
use std::error::Error;
use std::io;
use std::time::{Duration, Instant};

use provebox::blocking::Session;
use provebox::{Command, Policy, Sandbox};

const PROGRAM: &str = "/bin/true";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let ballast = vec![1u8; if std::env::args().len() > 1 { 2 << 30 } else { 0 }];
    std::hint::black_box(&ballast);
    let mut sessions = HashMap::new();
    for line in io::stdin().lines() {
        println!("{}", measure(&line?, &mut sessions)?.as_secs_f64());
    }
    Ok(sessions.values().try_for_each(Session::stop)?)
}

fn measure(line: &str, sessions: &mut HashMap<String, Session>) -> Result<Duration> {
    let sandbox = |backend| Sandbox::new(Policy::default().backend(backend));
    let run = |command: Command| command.blocking().output().into_result().map(drop);
    let start = Instant::now();
    match line.split_once(' ').unwrap_or((line, "")) {
        ("bare", _) => assert!(std::process::Command::new(PROGRAM).output()?.status.success()),
        ("resolve", file) => {
            let plan = Sandbox::new(Policy::from_file(file)?).plan()?;
            let elapsed = start.elapsed();
            return plan.notes().first().map_or(Ok(elapsed), |skipped| Err(skipped.clone().into()));
        }
        ("open", backend) => {
            let session = sandbox(backend).session_blocking()?;
            run(session.command(PROGRAM))?;
            let elapsed = start.elapsed();
            return Ok(session.stop().map(|()| elapsed)?);
        }
        // The first round opens it, and is not counted.
        ("session", backend) => match sessions.get(backend) {
            Some(session) => run(session.command(PROGRAM))?,
            None => drop(sessions.insert(backend.into(), sandbox(backend).session_blocking()?)),
        },
        (backend, _) => run(sandbox(backend).command(PROGRAM))?,
    }
    Ok(start.elapsed())
}
