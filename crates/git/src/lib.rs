//! Internal to provebox: keeps the host's git from running what a command planted. Nothing here is a
//! stable interface.
//!
//! One walk goes through all that git would enter from the write grants, and finds what is *armed*:
//! what can make git run a program. Before a run, its result is the user's own, and becomes the
//! run's [`Baseline`]. During and after the run the same walk is made again, and whatever is armed,
//! is not in the baseline, and lies where the command could write, is set aside.
//!
//! The walk must go on when the caller is killed, so a separate program, the watcher, makes it
//! during the run. That is built from these same sources by rustc alone, which is why this crate
//! has no dependencies, and reads git's formats itself. Git is never run: it would obey the
//! repository's config.

mod baseline;
mod config;
mod disarm;
mod files;
mod index;
mod journal;
mod keys;
mod layout;
mod programs;
mod proposal;
mod scope;
#[cfg(unix)]
mod spawn;
mod sys;
mod walk;
#[cfg(unix)]
mod watcher;
mod wire;

pub use baseline::{Baseline, Zone};
pub use disarm::{Report, Undone};
pub use journal::{Journal, Journals};
pub use layout::{Checkout, Layout, Unreadable, git_directory_around, is_guarded};
pub use proposal::{Edit, LARGEST_PROPOSAL};
pub use scope::Scope;
#[cfg(unix)]
pub use spawn::Watcher;
pub use walk::Guard;
#[cfg(unix)]
pub use watcher::News;
