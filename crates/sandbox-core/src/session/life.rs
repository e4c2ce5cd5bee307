//! The task that owns a session's sandbox, from the server's start until nothing is left.

use std::future::pending;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep, timeout};

use super::Shared;
use super::link::{Fault, Link, Parcel};
use super::wire::kind;
use crate::audit::Audit;
use crate::run::{Cause, Furniture, GRACE, PATIENCE, limit};
use crate::{Exit, Order, Outcome, Running, Status};

/// Between two checks that the server obeys, while a command is under way.
const TICK: Duration = Duration::from_secs(1);

/// The status of the commands that were under way, and the reason.
pub(super) type Ending = Cause;

pub(super) struct Life {
    pub(super) running: Arc<dyn Running>,
    pub(super) audit: Option<Audit>,
    pub(super) furniture: Furniture,
    pub(super) requests: ChildStdin,
    pub(super) answers: ChildStdout,
    pub(super) outbox: UnboundedReceiver<Parcel>,
}

/// What came first.
enum Event {
    Exited(io::Result<Exit>),
    Stopped,
    Alarm(Cause),
    Fault(Fault),
}

impl Life {
    pub(super) async fn run(self, shared: Arc<Shared>) {
        let Life { running, mut audit, furniture, requests, answers, outbox } = self;
        let mut farewell =
            Farewell(&shared, (Status::Error, "the session's supervision failed".into()));
        let ending =
            serve(&shared, running.as_ref(), audit.as_mut(), requests, answers, outbox).await;
        drop((running, furniture));
        let mut outcome = Outcome { started: true, ..Outcome::new(ending.0, Some(ending.1)) };
        if let Some(audit) = audit {
            audit.end(&mut outcome).await;
        }
        farewell.1 = (outcome.status, outcome.reason.unwrap_or_default());
    }
}

/// Tells all who wait, also if a backend has panicked.
struct Farewell<'a>(&'a Shared, Ending);

impl Drop for Farewell<'_> {
    fn drop(&mut self) {
        let Farewell(shared, ending) = self;
        tracing::debug!(reason = ending.1, "the session has ended");
        shared.link.close();
        shared.ending.send_replace(Some(ending.clone()));
        shared.link.abandon();
    }
}

/// Returns once the sandbox's whole tree is gone.
async fn serve(
    shared: &Shared,
    running: &dyn Running,
    audit: Option<&mut Audit>,
    requests: ChildStdin,
    answers: ChildStdout,
    outbox: UnboundedReceiver<Parcel>,
) -> Ending {
    let mut wait = pin!(running.wait());
    let alarm = async {
        match audit {
            Some(audit) => audit.attend(running).await,
            None => pending().await,
        }
    };
    // The server's frames come last, so that a flood of them starves nothing.
    let event = tokio::select! {
        biased;
        () = shared.stop.notified() => match shared.lapse.get() {
            Some(why) => Event::Alarm((Status::Error, why.clone())),
            None => Event::Stopped,
        },
        exit = &mut wait => Event::Exited(exit),
        cause = alarm => Event::Alarm(cause),
        fault = check(&shared.link, running) => Event::Fault(fault),
        fault = write(requests, outbox, shared.plan.traces().then_some(running)) => Event::Fault(fault),
        fault = shared.link.listen(answers) => Event::Fault(fault),
    };
    shared.link.close();
    // Its stdin has closed, on which a sound server ends everything. That reaches further than some
    // backends do.
    let grace = match event {
        Event::Exited(exit) => return exited(shared, exit),
        Event::Stopped | Event::Fault(Fault::Closed | Fault::Orphaned) => GRACE,
        _ => Duration::ZERO,
    };
    let kill = async {
        sleep(grace).await;
        running.send(Order::Kill).await;
        pending().await
    };
    let exit = timeout(PATIENCE, async {
        tokio::select! {
            exit = wait => exit,
            never = kill => never,
        }
    });
    let late = |_| Err(io::Error::other("the backend did not confirm that the tree has ended"));
    let why = match (event, exit.await.unwrap_or_else(late)) {
        (Event::Exited(exit), _)
        | (_, exit @ (Err(_) | Ok(Exit { out_of_memory: true, .. })))
        | (_, exit @ Ok(Exit { too_many_processes: true, .. })) => {
            return exited(shared, exit);
        }
        (Event::Fault(Fault::Closed), exit) => return exited(shared, exit),
        (Event::Stopped, _) => return (Status::Cancelled, "the session was stopped".into()),
        (Event::Alarm((status, reason)), _) => {
            return (status, format!("the session has ended: {reason}"));
        }
        (Event::Fault(Fault::Malformed), _) => "something inside tampered with its server",
        (Event::Fault(Fault::Orphaned), _) => {
            "the process that watched a command was killed, or could not end that command's tree"
        }
        (Event::Fault(Fault::Disobedient), _) => "a command's tree was not confirmed gone in time",
        (Event::Fault(Fault::Silent), _) => "its server was stopped, or hangs",
    };
    (Status::Error, format!("the session has ended, since {why}"))
}

/// The ending of a session whose server has exited by itself.
fn exited(shared: &Shared, exit: io::Result<Exit>) -> Ending {
    match exit {
        Err(error) => {
            (Status::Error, format!("the session has ended: supervision failed: {error}"))
        }
        Ok(exit) => match limit::reached(shared.plan.limits(), &exit, true) {
            Some((limit, reason)) => {
                let _ = shared.limit.set(limit);
                (Status::Limit, format!("the session has ended, since {reason}"))
            }
            None => (Status::Error, "the session has ended, since its server was killed".into()),
        },
    }
}

/// Returns when the server has failed to answer or to obey.
async fn check(link: &Link, running: &dyn Running) -> Fault {
    loop {
        while link.is_idle() {
            link.stirred.notified().await;
        }
        sleep(TICK).await;
        match link.tick() {
            Err(fault) => return fault,
            // A command may have stopped it.
            Ok(true) => drop(timeout(TICK, running.pause(false)).await),
            Ok(false) => {}
        }
    }
}

/// `tracer` reports each denial once, and must do so anew for each command.
async fn write(
    mut requests: ChildStdin,
    mut outbox: UnboundedReceiver<Parcel>,
    tracer: Option<&dyn Running>,
) -> Fault {
    while let Some(parcel) = outbox.recv().await {
        if let Some(tracer) = tracer.filter(|_| parcel.bytes[0] == kind::START) {
            tracer.forget_denials().await;
        }
        if requests.write_all(&parcel.bytes).await.is_err() {
            break;
        }
    }
    Fault::Closed
}
