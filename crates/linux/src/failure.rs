//! What it means when a step of a recipe fails.

use provebox_core::{SpawnError, Unavailable};

use crate::recipe::Step;
use crate::{Arrange, Isolate};

/// Linux's numbers, whatever the caller runs on.
const ESTALE: i32 = 116;
const ELOOP: i32 = 40;

/// Adds the cause and the remedy to `failure`, which says that `step` failed with `errno`.
pub(crate) fn explain(step: Step<'_>, errno: i32, failure: String) -> SpawnError {
    if matches!((step, errno), (_, ELOOP) | (Step::Arrange(Arrange::Verify { .. }), ESTALE)) {
        return SpawnError::Failed(
            failure + "; part of the path was replaced since it was checked",
        );
    }
    if let Step::Isolate(Isolate::TakeOver) = step {
        let cause = "the program that should have made the namespaces did not";
        return Unavailable::new(cause, "replace it with the real one").into();
    }
    #[cfg(target_os = "linux")]
    {
        use crate::{Mount, Piece, Prepare, Source, host};

        let needs_namespaces = match step {
            Step::Piece(Piece::Mount(Mount { source, target, .. })) => {
                *source == Source::Proc || target.parent().is_none()
            }
            step => matches!(
                step,
                Step::Isolate(Isolate::Namespaces { .. }) | Step::Arrange(Arrange::Build(_))
            ),
        };
        let advice = match errno {
            libc::EPERM | libc::EACCES | libc::EINVAL | libc::ENOSYS | libc::EROFS
                if needs_namespaces =>
            {
                return host::user_namespaces_blocked(&failure).into();
            }
            libc::ENOSPC if needs_namespaces => {
                "; a limit under /proc/sys/user is reached, so raise it"
            }
            libc::ENOENT | libc::EACCES if matches!(step, Step::Prepare(Prepare::Broker(..))) => {
                "; it needs /proc, so do not hide that, or do without what needs the broker"
            }
            libc::ENOENT if matches!(step, Step::Prepare(Prepare::Sample(_))) => {
                "; that needs /proc, so do not hide it"
            }
            libc::EACCES if host::ids().0 == 0 => {
                "; root keeps no capabilities in the sandbox, so run as the user who owns the path"
            }
            _ => "",
        };
        SpawnError::Failed(failure + advice)
    }
    #[cfg(not(target_os = "linux"))]
    SpawnError::Failed(failure)
}
