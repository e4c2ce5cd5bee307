//! The `diff` tool, over the checkpoints that this server's own calls have made.

use std::io::Cursor;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use provebox::checkpoint::{Changes, Recording};
use provebox::{Flag, Sandbox, Session};

use super::arguments::Arguments;
use super::{Reply, files, text};

/// The most of a patch that can be read, page by page.
const MAX_PATCH: usize = 4 << 20;

pub(super) struct History {
    sandbox: Sandbox,
    /// The ids of the calls that changed something. Another run's may hold what is hidden from ours.
    ids: Mutex<Vec<String>>,
}

impl History {
    pub(super) fn new(sandbox: Sandbox) -> Self {
        History { sandbox, ids: Mutex::default() }
    }

    /// Notes a call's `changes`, and returns a line about them if there are any.
    pub(super) fn note(&self, changes: &Changes) -> Option<String> {
        let Changes { checkpoint, counts: [added, modified, removed], .. } = changes;
        changes.changes.first()?;
        self.ids.lock().unwrap_or_else(PoisonError::into_inner).push(checkpoint.clone());
        Some(format!(
            "changes: {added} added, {modified} modified, {removed} removed (checkpoint {checkpoint})"
        ))
    }

    /// Does `work`, which is no command, under a checkpoint if the policy asks for them.
    pub(super) async fn around(
        &self,
        session: &Session,
        label: &str,
        work: impl Future<Output = Reply>,
    ) -> Reply {
        if !session.plan().makes_checkpoints() {
            return work.await;
        }
        let begun = Recording::begin(session.plan(), label.to_owned(), Default::default()).await;
        let recording = begun.map_err(|error| error.to_string())?;
        let reply = work.await;
        let news = self.note(&recording.end().await);
        reply.map(|text| Vec::from_iter([text].into_iter().chain(news)).join("\n"))
    }

    pub(super) async fn diff(&self, session: &Session, arguments: &Arguments) -> Reply {
        if !session.plan().makes_checkpoints() {
            return Err(format!(
                "changes are not being recorded; the user can start `provebox mcp` with {}",
                Flag::Checkpoint
            ));
        }
        let (asked, ids) = (
            arguments.text("checkpoint"),
            self.ids.lock().unwrap_or_else(PoisonError::into_inner).clone(),
        );
        let id = match ids.into_iter().rfind(|id| asked.is_empty() || id == asked) {
            Some(id) => id,
            None if asked.is_empty() => {
                return Ok("no call has changed the workspace yet".to_owned());
            }
            None => {
                return Err(format!(
                    "no call here has made the checkpoint `{}`",
                    text::shown(asked)
                ));
            }
        };
        let path = Some(arguments.path("path")?).filter(|_| !arguments.text("path").is_empty());
        let paths: Vec<PathBuf> =
            path.map(|path| session.plan().cwd().join(path)).into_iter().collect();
        let (sandbox, offset) = (self.sandbox.clone(), arguments.offset());
        let work = move || {
            let mut patch = Cursor::new(vec![0; MAX_PATCH].into_boxed_slice());
            let written =
                sandbox.checkpoints().and_then(|it| it.diff(Some(&id), &paths, &mut patch));
            match (patch.position() as usize, written) {
                (MAX_PATCH, _) => Err("the patch has over 4 MiB; give a `path`".to_owned()),
                (_, Err(error)) => Err(error.to_string()),
                (0, _) => Ok("that call changed nothing there".to_owned()),
                (length, _) => files::page_of_file(&patch.get_ref()[..length], offset),
            }
        };
        tokio::task::spawn_blocking(work).await.map_err(|panic| panic.to_string())?
    }
}
