//! Checkpoints around commands: see the crate `provebox-checkpoint`.

#[cfg(unix)]
mod history;
#[cfg_attr(not(unix), path = "windows.rs")]
mod recording;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::mpsc::UnboundedReceiver;

#[cfg(unix)]
pub use self::history::Checkpoints;
pub use self::recording::Recording;
use crate::run::{cancelled, check_words};
use crate::text::word;
use crate::{Invocation, Outcome, Plan, Request};

/// The store's name in the state directory.
pub(crate) const STORE: &str = "checkpoints";
/// How many characters of its command line a checkpoint keeps.
const LABEL: usize = 200;

/// It is told the percentage that a slow checkpoint has reached, and `None` when that is over.
#[derive(Clone)]
pub struct Progress(pub Arc<dyn Fn(Option<u8>) + Send + Sync>);

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Progress")
    }
}

/// Records the workspace if `plan` asks for that. A signal or a cancel meanwhile means that nothing runs.
pub(crate) async fn begin(
    plan: &Plan,
    invocation: &Invocation,
    requests: &mut UnboundedReceiver<Request>,
) -> Result<Option<Recording>, Box<Outcome>> {
    if !plan.command.checkpoint {
        return Ok(None);
    }
    check_words(plan, invocation).map_err(Outcome::from)?;
    let words = [&invocation.program].into_iter().chain(&invocation.args).take(LABEL).map(word);
    let label = Vec::from_iter(words).join(" ").chars().take(LABEL).collect();
    let stop = Arc::new(AtomicBool::new(false));
    let interruption = async {
        while let Some(Request::Suspend | Request::Pause(_)) = requests.recv().await {}
        stop.store(true, Ordering::Relaxed);
        std::future::pending().await
    };
    let begun = tokio::select! {
        biased;
        never = interruption => never,
        begun = Recording::begin(plan, label, Arc::clone(&stop)) => begun,
    };
    if !stop.load(Ordering::Relaxed) {
        return Ok(Some(begun.map_err(Outcome::from)?));
    }
    let (status, reason) = cancelled();
    let mut outcome = Outcome::new(status, Some(reason));
    end(begun.ok(), &mut outcome).await;
    Err(Box::new(outcome))
}

/// Records the workspace again, and says in `outcome` what changed.
pub(crate) async fn end(recording: Option<Recording>, outcome: &mut Outcome) {
    match recording {
        Some(recording) if outcome.started => outcome.changes = Some(recording.end().await),
        Some(recording) => recording.abandon().await,
        None => {}
    }
}
