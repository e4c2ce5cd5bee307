//! State that a forked copy of the caller makes anew.
//!
//! A fork copies each lock as it is, but not the thread that would release it. So whatever the runs
//! of a process share lives in a [`PerProcess`], and never in a bare `static` lock.

use std::sync::OnceLock;

use once_cell::race::OnceBox;

/// Like a `OnceLock`, but each process has a value of its own.
#[derive(Debug, Default)]
pub struct PerProcess<T>(OnceBox<Generation<T>>);

/// The list is read and extended without a lock. Its last entry is the youngest process's.
#[derive(Debug)]
struct Generation<T> {
    process: u32,
    value: OnceLock<T>,
    next: OnceBox<Generation<T>>,
}

impl<T> PerProcess<T> {
    /// One with no value yet.
    pub const fn new() -> Self {
        PerProcess(OnceBox::new())
    }

    /// This process's value, which `make` gives the first time.
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        self.of(std::process::id()).get_or_init(make)
    }

    /// This process's value, which starts as the default.
    pub fn get(&self) -> &T
    where
        T: Default,
    {
        self.get_or_init(T::default)
    }

    fn of(&self, process: u32) -> &OnceLock<T> {
        let new = || Box::new(Generation { process, value: OnceLock::new(), next: OnceBox::new() });
        let mut last = self.0.get_or_init(new);
        while last.process != process || last.next.get().is_some() {
            last = last.next.get_or_init(new);
        }
        &last.value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_does_not_wait_for_what_its_parent_was_making() {
        let shared = PerProcess::new();
        shared.of(1).get_or_init(|| {
            assert_eq!(*shared.of(2).get_or_init(|| "child"), "child");
            assert_eq!(shared.of(2).get(), Some(&"child"));
            "parent"
        });
        // A grandchild can get the id of an ancestor that has gone.
        assert_eq!(shared.of(1).get(), None);
    }
}
