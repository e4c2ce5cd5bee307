//! Keeping a session open: when one ends by itself, the next call gets another.

use std::future::ready;
use std::path::PathBuf;
use std::sync::Arc;

use provebox::{Error, Sandbox, Session};
use tokio::sync::Mutex;

/// Holds the one session that all calls share.
pub(super) struct Keeper {
    sandbox: Sandbox,
    /// Where the policy's relative paths start.
    directory: Option<PathBuf>,
    state: Mutex<State>,
}

struct State {
    /// It is `None` once the server is ending.
    session: Option<Arc<Session>>,
    /// Why the last session ended, until a reply has told the model that it was replaced.
    loss: Option<Error>,
}

impl Keeper {
    pub(super) fn new(sandbox: Sandbox, session: Arc<Session>) -> Self {
        Keeper {
            sandbox,
            directory: std::env::current_dir().ok(),
            state: Mutex::new(State { session: Some(session), loss: None }),
        }
    }

    /// The session, or a new one under the same policy if that has ended.
    pub(super) async fn session(&self) -> Result<Arc<Session>, String> {
        let State { session, loss } = &mut *self.state.lock().await;
        let session = session.as_mut().ok_or("nothing was done, since the server is ending")?;
        if let Err(why) = session.verify().await {
            // The user may have made it anew. A command may have put a link in its place.
            let is_real = |dir: &&PathBuf| dir.canonicalize().is_ok_and(|real| real == **dir);
            let _ = self.directory.as_ref().filter(is_real).map(std::env::set_current_dir);
            let next = self.sandbox.session().await.map_err(|error| {
                format!(
                    "nothing was done: {why}, and no new one could be opened: {error}\n\
                     Tell the user. The next call tries again."
                )
            })?;
            (*session, *loss) = (next.into(), Some(why));
        }
        Ok(Arc::clone(session))
    }

    /// Puts before `reply` what the model must know of `used`, the session in which the call ran.
    pub(super) async fn add_news(&self, used: &Session, reply: &mut String) {
        if let Some(why) = fault(used).await {
            let why = Some(why.to_string()).filter(|why| !reply.contains(why));
            let why = why.as_deref().unwrap_or("the session has ended");
            *reply = format!("[provebox: {why}. The next call runs in a new one.]\n{reply}");
        } else if let Some(why) = self.state.lock().await.loss.take() {
            *reply = format!(
                "[provebox: this call ran in a new session under the same policy. Temp files and \
                 background processes were lost, and the workspace was kept. Cause: {why}.]\n{reply}"
            );
        }
    }

    /// Ends the session for good, and returns when nothing of it is left.
    pub(super) async fn stop(&self) -> Result<(), Error> {
        let session = self.state.lock().await.session.take();
        match session {
            Some(session) if fault(&session).await.is_none() => session.stop().await,
            _ => Ok(()),
        }
    }
}

/// Why `session` has ended by itself, if it has. This does not wait.
async fn fault(session: &Session) -> Option<Error> {
    tokio::select! {
        biased;
        ended = tokio::task::unconstrained(session.ended()) => ended.err(),
        () = ready(()) => None,
    }
}
