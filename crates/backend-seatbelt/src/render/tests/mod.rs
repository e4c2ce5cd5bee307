//! Profiles, on any OS. No test here asks Seatbelt itself.

mod agreement;
mod folding;
mod model;
#[cfg(any(target_os = "macos", target_os = "linux"))]
mod sessions;
mod snapshots;
mod sockets;
mod tools;

use std::ffi::OsString;
use std::path::Path;

use provebox_core::{Plan, SpawnError};

use super::{Facts, Profile, Reach, render};

const SCRATCH: &str = "/private/tmp/provebox-501/run-1";
const SUPERVISOR: &str = "/home/u/state/supervisor";

/// Renders on a host whose directories `list` lists.
fn render_on(
    plan: &Plan,
    reach: &Reach,
    list: &dyn Fn(&Path) -> Option<Vec<OsString>>,
) -> Result<Profile, SpawnError> {
    let (scratch, supervisor) = (Path::new(SCRATCH), Path::new(SUPERVISOR));
    render(plan, reach, &Facts { scratch, supervisor, mark: "provebox.run-1", list })
}

/// Renders a plan that needs no folding.
fn profile(plan: &Plan, reach: &Reach) -> Profile {
    render_on(plan, reach, &|dir| panic!("a small plan listed {}", dir.display())).unwrap()
}
