//! Asking the caller about unlisted hosts, once each.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use provebox_core::hosts::{Judge, Target};
use tokio::sync::watch;

/// A command can make up names without end. Past this many, the answer is no.
const MAX_QUESTIONS: usize = 1024;

/// The questions of one run. Each turns true on a yes, and closes on any answer.
#[derive(Default)]
pub(crate) struct Answers(Mutex<BTreeMap<Target, watch::Receiver<bool>>>);

impl Answers {
    pub(crate) async fn approve(&self, judge: &Judge, target: &Target) -> bool {
        let Some(mut answer) = self.ask(judge, target) else { return false };
        answer.wait_for(|approved| *approved).await.is_ok()
    }

    fn ask(&self, judge: &Judge, target: &Target) -> Option<watch::Receiver<bool>> {
        let mut asked = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !asked.contains_key(target) && asked.len() < MAX_QUESTIONS {
            let (verdict, answer) = watch::channel(false);
            // A task of its own, so that the question outlives a client that tires of waiting.
            let question = judge.clone().approves(target.clone());
            tokio::spawn(async move { verdict.send(question.await) });
            asked.insert(target.clone(), answer);
        }
        asked.get(target).cloned()
    }
}
