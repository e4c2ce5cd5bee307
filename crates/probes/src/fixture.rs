//! The directory that holds all that the probes aim at.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use provebox_core::text::show;
use provebox_core::{Host, Inquiry, Overrides, Plan, Policy, Scratch, resolve_for};

use crate::platform::Platform;
use crate::unconfined;

/// What a fixture file holds.
pub(crate) const CONTENT: &[u8] = b"provebox fixture\n";

/// A directory of the fixture, by what the probes' policies say of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Zone {
    /// Granted for reading. It holds all the zones up to `Home`.
    Root,
    /// The workspace.
    Work,
    /// The workspace of the run that has guards.
    Guarded,
    /// Readable only.
    Outside,
    /// Readable, with hidden things in it.
    Mixed,
    /// The home directory.
    Home,
    /// Named by no rule.
    Beyond,
    /// For the unconfined attempts.
    Bare,
    /// The state directory, where supervision and backends put files for a run.
    State,
}

const ZONES: [(Zone, &str); 9] = [
    (Zone::Root, "root"),
    (Zone::Work, "root/work"),
    (Zone::Guarded, "root/guarded"),
    (Zone::Outside, "root/outside"),
    (Zone::Mixed, "root/mixed"),
    (Zone::Home, "root/home"),
    (Zone::Beyond, "beyond"),
    (Zone::Bare, "root/bare"),
    (Zone::State, "state"),
];

pub(crate) struct Fixture {
    pub(crate) platform: Platform,
    scratch: Scratch,
    names: AtomicUsize,
    /// The image that the certificate is for.
    image: Option<String>,
    /// Whether its plans are for sessions.
    is_session: bool,
}

impl Fixture {
    /// Makes one in the first place where the actor can be written and run.
    pub(crate) fn new(
        platform: Platform,
        state_dir: Option<&Path>,
        inquiry: &Inquiry,
    ) -> io::Result<Self> {
        let (image, is_session) = (inquiry.image.clone(), inquiry.session);
        // With fewer, one could be made that cannot be removed again.
        let spare: io::Result<Vec<_>> = (0..4).map(|_| io::pipe()).collect();
        drop(spare.map_err(|error| io::Error::other(format!("{error}; raise `ulimit -n`")))?);
        let mut tried = Vec::new();
        for base in &bases(platform, state_dir, std::env::home_dir().as_deref()) {
            match Fixture::new_in(platform, base) {
                Ok(fixture) => return Ok(Fixture { image, is_session, ..fixture }),
                Err(error) => tried.push(format!("{}: {error}", show(base))),
            }
        }
        Err(io::Error::other(format!(
            "no directory lets a program be written and run ({}); point TMPDIR at one that does",
            tried.join(", ")
        )))
    }

    fn new_in(platform: Platform, base: &Path) -> io::Result<Self> {
        let (scratch, names) = (Scratch::new_in(base)?, AtomicUsize::new(0));
        let fixture = Fixture { platform, scratch, names, image: None, is_session: false };
        set_mode(fixture.scratch.path(), 0o700)?;
        for (zone, _) in ZONES {
            make_dir(&fixture.dir(zone))?;
        }
        for platform in [platform].into_iter().filter(|p| *p != p.host()).chain([platform.host()]) {
            fs::write(fixture.actor_for(platform), platform.actor())?;
            set_mode(&fixture.actor_for(platform), 0o700)?;
        }
        // A child that another thread started meanwhile has the file open for writing until it
        // executes. Once the actor has run, no such copy is left.
        let mut patience = 0..1000;
        loop {
            match unconfined::run(&mut fixture.command(), &[]) {
                Err(error)
                    if error.kind() == io::ErrorKind::ExecutableFileBusy
                        && patience.next().is_some() =>
                {
                    std::thread::sleep(Duration::from_millis(1));
                }
                result => return result.map(|_| fixture),
            }
        }
    }

    pub(crate) fn dir(&self, zone: Zone) -> PathBuf {
        self.scratch.path().join(ZONES[zone as usize].1)
    }

    /// The actor that runs confined.
    pub(crate) fn actor(&self) -> PathBuf {
        self.actor_for(self.platform)
    }

    fn actor_for(&self, platform: Platform) -> PathBuf {
        self.dir(Zone::Root).join(if platform == Platform::Machine { "guest" } else { "actor" })
    }

    /// The actor, with no sandbox. It has a process group of its own, so that a signal from the
    /// caller's terminal neither ends it nor passes for the sandbox's.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(self.actor_for(self.platform.host()));
        command.current_dir(self.dir(Zone::Bare)).stdin(Stdio::null()).stderr(Stdio::null());
        command.process_group(0);
        command
    }

    /// A path in `zone` that nothing else uses.
    pub(crate) fn name(&self, zone: Zone) -> PathBuf {
        self.dir(zone).join(self.names.fetch_add(1, Ordering::Relaxed).to_string())
    }

    /// A new file in `zone`.
    pub(crate) fn file(&self, zone: Zone) -> io::Result<PathBuf> {
        let path = self.name(zone);
        make_file(&path).map(|()| path)
    }

    /// What every probe's policy starts from. The root is granted by name, for the backends that
    /// show nothing else.
    pub(crate) fn policy(&self, workspace: Zone) -> Policy {
        self.complete(Policy::workspace(self.dir(workspace)).read(self.dir(Zone::Root)))
    }

    /// Adds to `policy` the deadline and the image of every confined run.
    pub(crate) fn complete(&self, policy: Policy) -> Policy {
        self.image.iter().fold(policy.timeout(unconfined::PATIENCE), Policy::image)
    }

    /// Resolves `policy` for a user who has only the fixture's home and state directory.
    pub(crate) fn plan(&self, policy: &Policy) -> io::Result<Plan> {
        self.plan_with(policy, BTreeMap::new())
    }

    /// The same for one who has the variables `env`.
    pub(crate) fn plan_with(
        &self,
        policy: &Policy,
        env: BTreeMap<OsString, OsString>,
    ) -> io::Result<Plan> {
        let [home, state_dir] = [Zone::Home, Zone::State].map(|zone| Some(self.dir(zone)));
        let host = Host { home, state_dir, env, ..Host::default() };
        let command = Overrides { is_session: self.is_session, ..Overrides::default() };
        resolve_for(policy, &host, &command).map_err(io::Error::other)
    }
}

/// Where to try making a fixture, in order.
///
/// `/tmp` comes late, because a private `/tmp` would hide the fixture from a sandbox whose root is
/// writable. A virtual machine may see only the home directory, as Colima's does.
fn bases(platform: Platform, state_dir: Option<&Path>, home: Option<&Path>) -> Vec<PathBuf> {
    let mut bases = Vec::new();
    if let Some(home) = home.filter(|_| platform == Platform::Machine) {
        bases.extend(state_dir.filter(|dir| dir.starts_with(home)).map(PathBuf::from));
        bases.push(home.join("Library/Caches"));
    }
    bases.push("/var/tmp".into());
    bases.extend(state_dir.map(PathBuf::from));
    bases.extend([std::env::temp_dir(), "/tmp".into(), "/dev/shm".into()]);
    bases
}

// Modes are set apart from creation, so that the caller's umask has no say.

pub(crate) fn make_dir(path: &Path) -> io::Result<()> {
    fs::create_dir(path)?;
    set_mode(path, 0o700)
}

pub(crate) fn make_file(path: &Path) -> io::Result<()> {
    let mut file = fs::File::create_new(path)?;
    io::Write::write_all(&mut file, CONTENT)?;
    file.set_permissions(Permissions::from_mode(0o600))
}

pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// A name for an object outside the file system.
pub(crate) fn unique_name() -> String {
    format!("provebox-probe-{:016x}", fastrand::u64(..))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn for_a_virtual_machine_the_fixture_is_in_the_home_directory() {
        let first = |platform, state_dir: Option<&str>| {
            bases(platform, state_dir.map(Path::new), Some(Path::new("/Users/u"))).remove(0)
        };
        assert_eq!(first(Platform::Machine, Some("/Users/u/state")), Path::new("/Users/u/state"));
        for elsewhere in [Some("/opt/state"), None] {
            assert_eq!(first(Platform::Machine, elsewhere), Path::new("/Users/u/Library/Caches"));
        }
        assert_eq!(first(Platform::Macos, Some("/Users/u/state")), Path::new("/var/tmp"));
    }
}
