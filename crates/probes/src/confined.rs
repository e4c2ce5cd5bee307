//! Running the actor on the backend under examination, as any command would be.

use std::sync::OnceLock;

use provebox_core::text::show;
use provebox_core::{
    Backend, Error, Feature, Input, Inquiry, Invocation, Launch, Observation, Outcome, Output,
    Overrides, Plan, Request, Running, Session, SpawnError, Status, Survey, Unavailable,
};
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::sync::oneshot;

use crate::actor::{Act, arguments};
use crate::fixture::Fixture;

/// The backend under examination.
pub(crate) struct Subject<'a> {
    pub(crate) backend: &'a dyn Backend,
    /// The feature that is being probed, if one is.
    pub(crate) feature: Option<Feature>,
    /// The server, if sessions are being probed. Each run is then a later command of one.
    pub(crate) server: Option<&'static [u8]>,
    /// Set once it has said that it can start nothing here, or nothing with that feature. An
    /// [`Outcome`] does not tell that from the refusal of one plan.
    pub(crate) unavailable: OnceLock<Unavailable>,
}

impl Subject<'_> {
    pub(crate) async fn run(
        &self,
        plan: &Plan,
        invocation: Invocation,
        requests: UnboundedReceiver<Request>,
    ) -> Outcome {
        let (calls, mut called) = mpsc::unbounded_channel();
        let proxy = Proxy(calls);
        let serve = async {
            while let Some((furnished, launch, answer)) = called.recv().await {
                let spawned = self.backend.spawn(&furnished, launch).await;
                match (&spawned, self.feature) {
                    (Err(SpawnError::Unavailable(why)), _) => {
                        drop(self.unavailable.set(why.clone()))
                    }
                    (Err(SpawnError::Unsupported(why)), Some(feature)) => {
                        let cause = format!("it refused the probes' command with {feature}");
                        let _ = self.unavailable.set(Unavailable::new(cause, why));
                    }
                    _ => {}
                }
                let _ = answer.send(spawned);
            }
            std::future::pending().await
        };
        let run = async {
            match self.server {
                None => provebox_core::run(&proxy, plan, invocation, requests).await,
                Some(server) => run_later(&proxy, plan, server, invocation, requests)
                    .await
                    .unwrap_or_else(Outcome::from),
            }
        };
        tokio::select! {
            outcome = run => outcome,
            never = serve => never,
        }
    }
}

/// Runs `invocation` as the second command of a new session, and stops that.
async fn run_later(
    backend: &dyn Backend,
    plan: &Plan,
    server: &[u8],
    invocation: Invocation,
    requests: UnboundedReceiver<Request>,
) -> Result<Outcome, Error> {
    let session = Session::open(backend, plan, server).await?;
    session.stat(plan.cwd()).await.map_err(Error::failed)?;
    let outcome =
        session.run(&Overrides::default(), invocation, requests, Default::default()).await;
    session.stop();
    session.ended().await.map(|()| outcome)
}

type Spawned = Result<Box<dyn Running>, SpawnError>;

/// Hands `spawn` back to [`Subject::run`], since a backend cannot borrow another. The plan goes
/// with it, because supervision has added the run's terminal and other things to that by then.
struct Proxy(mpsc::UnboundedSender<(Plan, Launch, oneshot::Sender<Spawned>)>);

#[async_trait::async_trait]
impl Backend for Proxy {
    fn name(&self) -> &str {
        "probes"
    }

    async fn survey(&self, _: &Inquiry) -> Result<Survey, Unavailable> {
        Ok(Survey::new(""))
    }

    fn describe(&self, _: &Plan) -> String {
        String::new()
    }

    async fn spawn(&self, plan: &Plan, launch: Launch) -> Spawned {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.send((plan.clone(), launch, answer));
        answered.await.unwrap_or_else(|error| Err(SpawnError::Failed(error.to_string())))
    }
}

pub(crate) fn invocation(fixture: &Fixture, acts: &[Act], stdin: Input) -> Invocation {
    let (program, args) = (fixture.actor().into(), arguments(acts));
    Invocation {
        program,
        args,
        stdin,
        stdout: Output::Capture,
        stderr: Output::Capture,
        terminal: Default::default(),
    }
}

/// What to conclude when a run ended with `outcome` and an act is not accounted for.
pub(crate) fn untried(outcome: &Outcome) -> Observation {
    let mut why = match (&outcome.reason, outcome.signal, outcome.exit_code) {
        (Some(reason), ..) => reason.clone(),
        (_, Some(signal), _) => format!("signal {signal} ended it"),
        (.., code) => format!("it exited with {}", code.unwrap_or(-1)),
    };
    if let Some(line) = String::from_utf8_lossy(&outcome.stderr).lines().next() {
        why += &format!(" ({})", show(line.chars().take(200).collect::<String>()));
    }
    // A failure is kept, so one that a busy or suspended machine can cause must not count as one.
    match outcome.status {
        _ if !outcome.started => Observation::Interrupted(why),
        Status::Timeout | Status::Error => Observation::Interrupted(why),
        _ => Observation::Failed(format!("the sandbox did not run the probe: {why}")),
    }
}
