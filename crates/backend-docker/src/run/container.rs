//! One container, from its making to its removal.
//!
//! That is a task of its own, so the container is removed even if its run is dropped half way.

use std::pin::pin;
use std::time::Duration;

use bollard::errors::Error;
use bollard::models::ContainerCreateBody;
use provebox_core::{Scratch, SpawnError, Unavailable};
use tokio::io::AsyncWriteExt;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::link::Link;
use crate::engine::{Engine, message};

/// How long after a container's removal its events may take to arrive.
const LAST_EVENTS: Duration = Duration::from_secs(3);

/// Dropping this ends and removes the container.
pub(super) struct Container {
    stop: oneshot::Sender<()>,
    task: JoinHandle<End>,
    /// Whether the engine has said that it ran out of memory. That is final once it is removed.
    pub(super) ran_out: watch::Receiver<bool>,
}

/// What became of a container.
pub(super) struct End {
    /// Why the link ended before the relay's last frame, unless we ended it.
    pub(super) fault: Option<SpawnError>,
    /// Whether the engine confirmed that it is gone, or why not.
    pub(super) removal: Result<(), String>,
}

impl Container {
    /// The channels of `link` end when the relay has finished, or the container has failed.
    pub(super) fn start(
        engine: Engine,
        spec: ContainerCreateBody,
        stage: Scratch,
        link: Link,
    ) -> Self {
        let (stop, stopped) = oneshot::channel();
        let (tell, ran_out) = watch::channel(false);
        let task = tokio::spawn(async move {
            let (end, ()) = tokio::join!(live(&engine, spec, link, stopped, tell), engine.sweep());
            stage.remove().await;
            end
        });
        Container { stop, task, ran_out }
    }

    /// Ends it if it still runs, and waits for its removal.
    pub(super) async fn remove(self) -> End {
        drop(self.stop);
        self.task.await.unwrap_or_else(|error| End { fault: None, removal: Err(error.to_string()) })
    }
}

async fn live(
    engine: &Engine,
    spec: ContainerCreateBody,
    link: Link,
    stopped: oneshot::Receiver<()>,
    ran_out: watch::Sender<bool>,
) -> End {
    let limits_memory = spec.host_config.as_ref().is_some_and(|config| config.memory.is_some());
    let id = match engine.create(spec).await {
        Ok(id) => id,
        Err(error) => return End { fault: Some(explain("make", &error)), removal: Ok(()) },
    };
    let mut life = pin!(serve(engine, &id, link, stopped));
    if !limits_memory {
        return life.await;
    }
    let mut events = pin!(engine.watch_memory(&id, || _ = ran_out.send(true)));
    tokio::select! {
        end = &mut life => {
            let _ = timeout(LAST_EVENTS, events).await;
            end
        }
        () = &mut events => life.await,
    }
}

async fn serve(engine: &Engine, id: &str, link: Link, mut stopped: oneshot::Receiver<()>) -> End {
    let fault = match engine.start(id).await {
        Err(error) => Some(explain("start", &error)),
        Ok(mut attachment) => {
            let fault = tokio::select! {
                result = link.carry(&mut attachment) => result.err().map(SpawnError::Failed),
                _ = &mut stopped => None,
            };
            // Closing would not do: a fork of the caller may hold a copy of the connection.
            let _ = attachment.input.shutdown().await;
            fault
        }
    };
    End { fault, removal: engine.remove(id).await.map_err(|error| message(&error)) }
}

fn explain(verb: &str, error: &Error) -> SpawnError {
    let text = message(error);
    // We have just made that directory.
    if text.contains("does not exist") && text.ends_with(crate::render::PROGRAMS) {
        let cause = format!("the engine does not see this machine's files ({text})");
        return Unavailable::new(cause, "use a local engine, and share that directory with it")
            .into();
    }
    SpawnError::Failed(format!("the engine could not {verb} the container: {text}"))
}
