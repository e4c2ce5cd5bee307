//! Surveying the host, and starting commands.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use provebox_core::text::word;
use provebox_core::{
    Backend, Control, Inquiry, Launch, Plan, Running, SpawnError, Survey, Unavailable,
};
use provebox_egress::Egress;

use crate::launch::{self, Site};
use crate::render::{Facts, Profile, Reach, render};

/// On the sealed system volume, where nobody can replace it.
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

const LOCALHOST: &str = "Seatbelt counts every address of this Mac as loopback, so a port that is \
                         open on loopback is open on those too";

/// The backend named `seatbelt`.
#[derive(Clone, Debug)]
pub struct Seatbelt {
    sandbox_exec: PathBuf,
}

impl Default for Seatbelt {
    fn default() -> Self {
        Seatbelt { sandbox_exec: SANDBOX_EXEC.into() }
    }
}

impl Seatbelt {
    /// Runs `program` in the place of `sandbox-exec`, to test the executor where there is none.
    #[cfg(target_os = "linux")]
    #[doc(hidden)]
    pub fn with_stand_in(program: PathBuf) -> Self {
        Seatbelt { sandbox_exec: program }
    }
}

#[async_trait]
impl Backend for Seatbelt {
    fn name(&self) -> &str {
        "seatbelt"
    }

    async fn survey(&self, _: &Inquiry) -> Result<Survey, Unavailable> {
        launch::check_supervisor()?;
        let file = fs::metadata(&self.sandbox_exec).map_err(|error| {
            let cause = format!("cannot find {}: {error}", word(&self.sandbox_exec));
            Unavailable::new(cause, "use a release of macOS that has it, or another backend")
        })?;
        let fingerprint = format!("{:?} {} {}", self.sandbox_exec, file.ino(), file.ctime());
        Ok(Survey::new(fingerprint)
            .claim(Control::BASELINE.iter().copied())
            .claim([
                Control::Protect,
                Control::HideInWrite,
                Control::ProtectAbsent,
                Control::ProtectLink,
                Control::Egress,
                Control::Loopback,
                Control::LimitCpu,
                Control::LimitFileSize,
            ])
            .holding_absent_guards()
            .lack(Control::LimitMemory, "macOS has no limit on a tree's memory; use docker")
            .lack(Control::LimitAddressSpace, "macOS does not enforce that limit; use docker")
            .lack(Control::LimitProcesses, "macOS counts all of a user's processes; use docker")
            .caveat(Control::LimitCpu, "macOS sends SIGXCPU, and a process that ignores it goes on")
            .caveat(
                Control::TreeKill,
                "macOS has no PID namespace, so a process that forks twice and leaves its session \
                 may be missed when the run ends; it stays confined",
            )
            .caveat(Control::Egress, LOCALHOST)
            .caveat(Control::Loopback, LOCALHOST)
            .caveat(Control::Ipc, "POSIX semaphores and shared memory are shared with the host"))
    }

    fn describe(&self, plan: &Plan) -> String {
        let (scratch, supervisor) = (Path::new("/private/tmp/SCRATCH"), Path::new("/SUPERVISOR"));
        match profile(plan, scratch, supervisor, "MARK", plan.uses_proxy().then_some(0)) {
            Ok(profile) => profile.to_string(),
            Err(error) => error.to_string(),
        }
    }

    async fn spawn(&self, plan: &Plan, command: Launch) -> Result<Box<dyn Running>, SpawnError> {
        let site = Site::prepare(plan)?;
        let (egress, proxy) = Egress::on_host(plan.routes(), command.denials.clone())?.unzip();
        let port = proxy.as_ref().map(|proxy| proxy.port);
        let profile = profile(plan, site.scratch(), site.supervisor(), &site.mark(), port)?;
        let running =
            launch::start(&self.sandbox_exec, &profile, plan, proxy.as_ref(), command, site)
                .await?;
        Ok(match egress {
            Some(egress) => egress.around(running),
            None => running,
        })
    }
}

fn profile(
    plan: &Plan,
    scratch: &Path,
    supervisor: &Path,
    mark: &str,
    proxy: Option<u16>,
) -> Result<Profile, SpawnError> {
    let reach = Reach::of(plan).ok_or_else(|| {
        SpawnError::Unsupported("seatbelt has no rules for this network mode; use another".into())
    })?;
    render(plan, &Reach { proxy, ..reach }, &Facts { scratch, supervisor, mark, list: &list })
}

fn list(dir: &Path) -> Option<Vec<OsString>> {
    fs::read_dir(dir).ok()?.map(|entry| Some(entry.ok()?.file_name())).collect()
}
