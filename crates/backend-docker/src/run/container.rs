//! One container, from its making to its removal.
//!
//! That is a task of its own, so the container is removed even if its run is dropped half way.

use bollard::errors::Error;
use bollard::models::ContainerCreateBody;
use provebox_core::{Scratch, SpawnError, Unavailable};
use tokio::io::AsyncWriteExt;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::link::Link;
use crate::engine::{Engine, message};

/// Dropping this ends and removes the container.
pub(super) struct Container {
    stop: oneshot::Sender<()>,
    task: JoinHandle<End>,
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
        let task = tokio::spawn(async move {
            let (end, ()) = tokio::join!(live(&engine, spec, link, stopped), engine.sweep());
            stage.remove().await;
            end
        });
        Container { stop, task }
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
    mut stopped: oneshot::Receiver<()>,
) -> End {
    let id = match engine.create(spec).await {
        Ok(id) => id,
        Err(error) => return End { fault: Some(explain("make", &error)), removal: Ok(()) },
    };
    let fault = match engine.start(&id).await {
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
    End { fault, removal: engine.remove(&id).await.map_err(|error| message(&error)) }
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
