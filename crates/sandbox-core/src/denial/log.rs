//! Where those who see a denial as it happens put it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::{Denial, DenialKind};

/// A command can be denied without end, so the log keeps only the first ones.
const CAPACITY: usize = 1024;

/// The denials of one run that were seen as they happened. Clones share one list, which is
/// bounded and holds each kind and target once. It becomes part of the outcome.
#[derive(Clone, Debug, Default)]
pub struct DenialLog(Arc<Mutex<Inner>>);

#[derive(Debug, Default)]
struct Inner {
    seen: Vec<Denial>,
    /// The logs of a session's commands. While there is one, nothing is kept here.
    followers: Vec<Weak<Mutex<Inner>>>,
}

impl DenialLog {
    /// Records `denial`. Call it before the command learns that it was denied.
    pub fn report(&self, denial: Denial) {
        let Inner { seen, followers } = &mut *self.lock();
        followers
            .retain(|it| it.upgrade().map(|log| DenialLog(log).report(denial.clone())).is_some());
        if followers.is_empty()
            && seen.len() < CAPACITY
            && !seen.iter().any(|old| old.is_about(denial.kind, &denial.target))
        {
            seen.push(denial);
        }
    }

    /// What has been recorded so far, oldest first.
    #[doc(hidden)]
    pub fn to_vec(&self) -> Vec<Denial> {
        self.lock().seen.clone()
    }

    /// Passes what is reported from now on to `follower`, for as long as that lives. Returns what
    /// was reported while nobody followed.
    pub(crate) fn forward_to(&self, follower: &DenialLog) -> Vec<Denial> {
        let Inner { seen, followers } = &mut *self.lock();
        followers.retain(|it| it.strong_count() > 0);
        followers.push(Arc::downgrade(&follower.0));
        std::mem::take(seen)
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The recorded denials, then those of `guesses` that are about something else.
    pub(crate) fn merge(&self, mut guesses: Vec<Denial>) -> Vec<Denial> {
        let mut all = self.to_vec();
        guesses.retain(|guess| !all.iter().any(|exact| replaces(exact, guess)));
        all.append(&mut guesses);
        all
    }
}

/// A guess may have the wrong verb, and may name a host without its port.
fn replaces(exact: &Denial, guess: &Denial) -> bool {
    let host = exact.target.rsplit_once(':').filter(|_| exact.kind == DenialKind::Network);
    exact.target == guess.target || host.is_some_and(|(host, _)| host == guess.target)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DenialSource::{self, Proxy, Stderr};

    fn denial(source: DenialSource, target: &str) -> Denial {
        Denial::new(DenialKind::Network, target, source, "hint")
    }

    #[test]
    fn it_is_bounded_and_free_of_repeats() {
        let log = DenialLog::default();
        for port in (0..CAPACITY + 9).flat_map(|port| [port, port]) {
            log.clone().report(denial(Proxy, &format!("example.com:{port}")));
        }
        let seen = log.to_vec();
        assert_eq!((seen.len(), &*seen[1].target), (CAPACITY, "example.com:1"));
    }

    #[test]
    fn an_exact_denial_replaces_guesses_about_its_target() {
        let log = DenialLog::default();
        log.report(denial(Proxy, "example.com:443"));
        let guesses = ["example.com", "example.com:443", "example.org"].map(|t| denial(Stderr, t));
        assert_eq!(
            log.merge(guesses.into()),
            [denial(Proxy, "example.com:443"), denial(Stderr, "example.org")]
        );
    }
}
