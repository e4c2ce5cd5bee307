//! The descriptors that the proxies of all runs in this process may hold together.
//!
//! They are counted in places. A place is two descriptors: the two sockets of a connection, or the
//! two ends of a pipe.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use provebox_core::PerProcess;
use tokio::sync::watch;

/// A run gets this many connections even when the budget is spent, so that no command can cut
/// another off by holding connections open.
const ASSURED: usize = 2;

/// How many places are taken.
#[derive(Clone, Default)]
pub(crate) struct Budget(watch::Sender<usize>);

/// One run's use of a budget.
pub(crate) struct Share {
    budget: Budget,
    /// How many places all runs may have together.
    limit: usize,
    /// How many connections this run has. It changes only under the budget's lock.
    connections: Arc<AtomicUsize>,
}

/// Dropping it gives the place back.
pub(crate) struct Place {
    budget: Budget,
    /// The run's count, unless the place is for a pipe.
    connections: Option<Arc<AtomicUsize>>,
}

impl Share {
    /// A new run's share in the budget of this process, which leaves the caller half of its limit
    /// on open files.
    pub(crate) fn of_process() -> Self {
        static PROCESS: PerProcess<Budget> = PerProcess::new();
        #[cfg(unix)]
        let files = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        #[cfg(unix)]
        let files = files.unwrap_or(u64::MAX);
        #[cfg(not(unix))]
        let files = u64::MAX;
        Share::new(PROCESS.get().clone(), (files / 4).min(4096) as usize)
    }

    pub(crate) fn new(budget: Budget, limit: usize) -> Self {
        Share { budget, limit, connections: Arc::default() }
    }

    /// Waits for a place for a connection.
    pub(crate) async fn connection(&self) -> Place {
        let mut changes = self.budget.0.subscribe();
        loop {
            if let Some(place) = self.take(Some(&self.connections)) {
                return place;
            }
            // It cannot fail, since we hold a sender.
            let _ = changes.changed().await;
        }
    }

    /// A place for a pipe, if one is free.
    #[cfg(target_os = "linux")]
    pub(crate) fn pipe(&self) -> Option<Place> {
        self.take(None)
    }

    /// Returns once this run has no connection.
    pub(crate) async fn unused(&self) {
        let mut changes = self.budget.0.subscribe();
        let _ = changes.wait_for(|_| self.connections.load(Ordering::Relaxed) == 0).await;
    }

    fn take(&self, connections: Option<&Arc<AtomicUsize>>) -> Option<Place> {
        let mut has_room = false;
        // Those who wait need to hear only of places that are given back.
        self.budget.0.send_if_modified(|taken| {
            let is_assured = connections.is_some_and(|own| own.load(Ordering::Relaxed) < ASSURED);
            has_room = *taken < self.limit || is_assured;
            if has_room {
                *taken += 1;
                if let Some(own) = connections {
                    own.fetch_add(1, Ordering::Relaxed);
                }
            }
            false
        });
        has_room.then(|| Place { budget: self.budget.clone(), connections: connections.cloned() })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.budget.0.send_modify(|taken| {
            *taken -= 1;
            if let Some(own) = &self.connections {
                own.fetch_sub(1, Ordering::Relaxed);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_run_draws_on_the_budget_of_the_process() {
        let (first, second) = (Share::of_process(), Share::of_process());
        assert!(first.budget.0.same_channel(&second.budget.0));
        let _place = first.connection().await;
        assert!(*second.budget.0.borrow() >= 1);
    }
}
