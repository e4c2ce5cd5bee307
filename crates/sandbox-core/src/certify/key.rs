//! Everything that can change what the probes would find.

use std::fmt::Write;

use super::Exam;
use crate::Control;

/// The text under which the certificate for `exam` by `build` of the probes is kept.
pub(super) fn key(exam: &Exam<'_>, build: &str) -> String {
    let mut key = format!(
        "provebox {} {build:?}\nbackend {:?} {:?} {:?} {:?}\nuid {}\n",
        env!("CARGO_PKG_VERSION"),
        exam.backend.name(),
        exam.survey.fingerprint,
        Vec::from_iter(exam.survey.claims.iter().filter(|c| !Control::LIMITS.contains(c))),
        exam.inquiry.image,
        crate::host::uid(),
    );
    #[cfg(unix)]
    {
        let kernel = rustix::system::uname();
        let _ = writeln!(key, "kernel {:?} {:?}", kernel.release(), kernel.version());
    }
    boot_and_confinement(&mut key);
    key
}

#[cfg(target_os = "linux")]
fn boot_and_confinement(key: &mut String) {
    use std::io::Read;

    let read = |path: &str| {
        let mut bytes = Vec::with_capacity(4096);
        let _ =
            std::fs::File::open(path).and_then(|file| file.take(1 << 20).read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).into_owned()
    };
    let _ = write!(key, "boot {}", read("/proc/sys/kernel/random/boot_id"));
    let _ = writeln!(key, "label {:?}", read("/proc/thread-self/attr/current"));
    let fields = ["Uid", "Gid", "Groups", "Cap", "NoNewPrivs", "Seccomp"];
    for line in read("/proc/thread-self/status").lines() {
        if fields.iter().any(|field| line.starts_with(field)) {
            let _ = writeln!(key, "{line}");
        }
    }
    for namespace in ["user", "mnt", "pid", "net"] {
        let _ = writeln!(
            key,
            "{:?}",
            std::fs::read_link(format!("/proc/thread-self/ns/{namespace}")).ok()
        );
    }
}

/// Without a boot id, a certificate lasts until midnight UTC or the next restart that shows.
#[cfg(not(target_os = "linux"))]
fn boot_and_confinement(key: &mut String) {
    let day = std::time::UNIX_EPOCH.elapsed().map(|time| time.as_secs() / 86_400).ok();
    // macOS makes this socket anew at each boot.
    let boot = std::fs::metadata("/var/run/syslog").and_then(|file| file.modified()).ok();
    let _ = writeln!(key, "boot {day:?} {boot:?}");
}
