//! The backends that the tests run on.

use std::fs::DirBuilder;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use provebox::{
    BackendReport, Certificate, Command, Control, Policy, Registry, Sandbox, State, blocking,
};

use crate::Lab;

/// A built-in backend that works on this host.
#[derive(Clone, Debug)]
pub struct Backend {
    /// Its name.
    pub name: String,
    /// What must be waived for it to run everyday policies.
    pub waivers: Vec<Control>,
    /// Whether each command is to run in a session of its own, which lasts as long as the test's lab.
    pub in_session: bool,
    certificate: Certificate,
}

impl Backend {
    /// Whether it has proved `control`.
    pub fn proves(&self, control: Control) -> bool {
        if matches!(control, Control::LimitCpu | Control::LimitTotalCpu) {
            let whole = registry().doctor().backend(&self.name).run_blocking().unwrap();
            return whole.backends[0].certificate.as_ref().unwrap().verdict(control).state.holds();
        }
        self.certificate.verdict(control).state.holds()
    }

    /// Whether it starts a container for each command. That is slow, it relays the streams, and it
    /// can name only paths that are UTF-8.
    pub fn is_container(&self) -> bool {
        self.name == "docker"
    }

    /// A sandbox that runs `policy` on this backend, with its waivers.
    pub fn sandbox(&self, policy: Policy) -> Sandbox {
        let policy = self.waivers.iter().copied().fold(policy, Policy::waive);
        Sandbox::with_registry(policy.backend(&self.name), registry())
    }

    /// A session under `policy`.
    #[track_caller]
    pub fn session(&self, policy: Policy) -> blocking::Session {
        self.sandbox(policy).session_blocking().unwrap()
    }

    /// A shell script under `policy`. Arguments that are added become `$1` and on.
    pub fn sh(&self, policy: Policy, script: &str) -> Command {
        let mut command = if self.in_session {
            let session = self.session(policy);
            let command = session.command("/bin/sh");
            Lab::defer(move || drop(session.stop()));
            command
        } else {
            self.sandbox(policy).command("/bin/sh")
        };
        command.args(["-c", script, "sh"]);
        command
    }

    /// This backend and its waivers, as flags.
    pub fn flags(&self) -> Vec<&str> {
        let waivers = self.waivers.iter().flat_map(|control| ["--waive", control.name()]);
        ["--backend", &self.name].into_iter().chain(waivers).collect()
    }
}

/// Every built-in backend that is available. It panics if one that `PROVEBOX_EXPECT` names is not.
pub fn backends() -> impl Iterator<Item = &'static Backend> {
    backends_with(&[])
}

/// Each of [`backends`] twice: for single runs, and then [in sessions](Backend::in_session).
pub fn backends_and_sessions() -> impl Iterator<Item = &'static Backend> {
    static TWINS: LazyLock<Vec<Backend>> =
        LazyLock::new(|| backends().map(|it| Backend { in_session: true, ..it.clone() }).collect());
    let mut blame = Blame(None);
    backends().chain(TWINS.iter().inspect(move |backend| blame.point_at(backend)))
}

/// Those of [`backends`] that have proved `controls`.
pub fn backends_with(controls: &[Control]) -> impl Iterator<Item = &'static Backend> {
    static FOUND: LazyLock<Result<Vec<Backend>, String>> = LazyLock::new(find);
    let found = FOUND.as_ref().unwrap_or_else(|problem| panic!("{problem}"));
    let mut blame = Blame(None);
    found.iter().filter(move |backend| {
        blame.point_at(backend);
        let lacking = controls.iter().find(|&&control| !backend.proves(control));
        if let Some(control) = lacking {
            let test = std::thread::current().name().unwrap_or("a test").to_owned();
            skip(&format!("{test} on {}, which has not proved {control}", backend.name));
        }
        lacking.is_none()
    })
}

/// Names the backend that a loop over them had reached when it panicked.
struct Blame(Option<&'static Backend>);

impl Blame {
    fn point_at(&mut self, backend: &'static Backend) {
        self.0 = Some(backend);
    }
}

impl Drop for Blame {
    fn drop(&mut self) {
        if let Some(Backend { name, in_session, .. }) = self.0.filter(|_| std::thread::panicking())
        {
            let place = if *in_session { ", in a session" } else { "" };
            eprintln!("that was on the backend {name}{place}");
        }
    }
}

/// The directory of `tool`, which few systems have. It is the `bin` beneath `PROVEBOX_TEST_TOOLS`, or
/// else one of the system's. Where that variable is set, a missing one is a failure.
pub fn more_tools(tool: &str) -> Option<PathBuf> {
    let named = std::env::var_os("PROVEBOX_TEST_TOOLS").map(|dir| Path::new(&dir).join("bin"));
    let mut dirs = named.iter().cloned().chain(["/usr/bin", "/usr/local/bin"].map(PathBuf::from));
    let found = dirs.find(|dir| dir.join(tool).exists());
    if found.is_none() {
        assert!(named.is_none(), "{tool} is not installed in PROVEBOX_TEST_TOOLS");
        skip(&format!("{tool}, which is not installed; PROVEBOX_TEST_TOOLS can name its prefix"));
    }
    found
}

/// Says that something was not tested. The harness captures `eprintln!`, but not this.
pub fn skip(what: &str) {
    let _ = std::io::stderr().write_all(format!("SKIP {what}\n").as_bytes());
}

/// The tests' own state directory. It outlives a test process, so that the probes run once a build.
pub fn state_dir() -> &'static Path {
    static DIR: LazyLock<PathBuf> = LazyLock::new(|| {
        let name = format!("provebox-test-state-{}", rustix::process::geteuid().as_raw());
        // The build directory may belong to another user.
        let places = [
            std::env::current_exe().unwrap().with_file_name(&name),
            Path::new("/var/tmp").join(name),
        ];
        let make =
            |dir: &PathBuf| DirBuilder::new().recursive(true).mode(0o700).create(dir).is_ok();
        places.into_iter().find(make).expect("no place for the tests' state directory")
    });
    &DIR
}

fn registry() -> Registry {
    Registry::builtin().state_dir(state_dir())
}

fn find() -> Result<Vec<Backend>, String> {
    // Those probes take seconds of CPU time, so they wait until a test needs them.
    let diagnosis = registry()
        .doctor()
        .without(Control::LimitCpu)
        .without(Control::LimitTotalCpu)
        .run_blocking()
        .map_err(|error| error.to_string())?;
    let without = std::env::var("PROVEBOX_TEST_WITHOUT").unwrap_or_default();
    let is_wanted = |name: &str| without.split(',').all(|other| other != name);
    let mut found = Vec::new();
    for BackendReport { backend: name, certificate, .. } in diagnosis.backends {
        match certificate {
            // Whoever asked for that says so.
            _ if !is_wanted(&name) => {}
            Err(why) => skip(&format!("every test on {name}: {why}")),
            Ok(certificate) if !certificate.verdict(Control::Write).state.holds() => {
                waivers(&name, &certificate)?;
                let why = &certificate.verdict(Control::Write).detail;
                skip(&format!("every test on {name}, which has not proved write: {why}"));
            }
            Ok(certificate) => {
                let waivers = waivers(&name, &certificate)?;
                found.push(Backend { waivers, name, in_session: false, certificate });
            }
        }
    }
    let expected = std::env::var("PROVEBOX_EXPECT").unwrap_or_default();
    for name in expected.split(',').map(str::trim).filter(|name| !name.is_empty()) {
        if is_wanted(name) && !found.iter().any(|backend| backend.name == name) {
            return Err(format!("PROVEBOX_EXPECT names {name}, which is not available here"));
        }
    }
    if found.is_empty() {
        skip("every test that runs a command: no backend is available here");
    }
    Ok(found)
}

/// A control that was claimed and failed is a fault, which a waiver would cover up.
fn waivers(name: &str, certificate: &Certificate) -> Result<Vec<Control>, String> {
    let failed = certificate.verdicts().find(|(_, verdict)| verdict.state == State::Failed);
    if let Some((control, verdict)) = failed {
        return Err(format!("{name} claims {control} and fails its probes: {}", verdict.detail));
    }
    let everyday = Control::BASELINE.iter().copied().chain([Control::Protect]);
    Ok(everyday.filter(|&control| !certificate.verdict(control).state.holds()).collect())
}
