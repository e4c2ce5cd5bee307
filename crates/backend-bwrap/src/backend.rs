//! Surveying the host, and starting commands.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use provebox_core::text::{show, word};
use provebox_core::{
    Access, Backend, Control, FileKind, Inquiry, Launch, Plan, Running, SpawnError, Survey,
    Unavailable,
};
use provebox_linux::broker::has_own_network;
use provebox_linux::cgroup::{self, Users};
use provebox_linux::network::{HostProxy, Proxy};
use provebox_linux::{Arrange, Wrapper, host, view};

use crate::program::Program;
use crate::render::{Facts, Rendering, render};

/// The backend named `bwrap`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Bubblewrap;

#[async_trait]
impl Backend for Bubblewrap {
    fn name(&self) -> &str {
        "bwrap"
    }

    async fn survey(&self, inquiry: &Inquiry) -> Result<Survey, Unavailable> {
        host::check_init()?;
        let (program, abi) = (Program::find()?, host::landlock_abi());
        // Loading an AppArmor profile for bubblewrap changes nothing else that we can see.
        let profiles = std::fs::metadata("/etc/apparmor.d").and_then(|dir| dir.modified()).ok();
        let settings = host::namespace_settings();
        // bubblewrap's own words for this are those for a passing shortage.
        if settings[0] == Some(0) && host::ids().0 != 0 && !program.is_setuid {
            return Err(host::user_namespaces_blocked("user.max_user_namespaces is 0"));
        }
        let support = host::broker_support();
        let fingerprint =
            format!("{} {abi} {settings:?} {profiles:?} {support:?}", program.identity);
        let survey =
            cgroup::survey(view::survey(fingerprint, abi, support), inquiry, users(&program));
        let why = "bubblewrap may not mount on a link here; guard the path that the link leads to";
        Ok(if can_mount(&program) { survey } else { survey.lack(Control::ProtectLink, why) })
    }

    fn describe(&self, plan: &Plan) -> String {
        match Program::find()
            .map_err(SpawnError::from)
            .and_then(|program| rendering(plan, &program, None))
        {
            Ok(rendering) => rendering.to_string(),
            Err(error) => error.to_string(),
        }
    }

    async fn spawn(&self, plan: &Plan, launch: Launch) -> Result<Box<dyn Running>, SpawnError> {
        let program = Program::find()?;
        let mut places = program.path.ancestors();
        if places.any(|place| plan.access(place) == Access::Write) {
            return Err(SpawnError::Unsupported(format!(
                "the command could replace bubblewrap, {}, for the next run; keep it outside the write grants",
                word(&program.path)
            )));
        }
        let proxy = HostProxy::start(plan, &launch, !has_own_network(plan))?;
        let Rendering { options, by_descriptor, mut recipe } =
            rendering(plan, &program, proxy.address())?;
        let mut files = Vec::new();
        for step in &mut recipe.arrange {
            let Arrange::Verify { path, identity: Some(identity) } = step else { continue };
            let (file, found) = host::pin(path).map_err(|error| {
                SpawnError::Failed(format!("cannot open {}: {error}", word(&path)))
            })?;
            files.extend(by_descriptor.contains(path).then_some(file));
            *identity = found;
        }
        let words = options.iter().flatten();
        let data: Vec<u8> =
            words.flat_map(|word| word.as_encoded_bytes().iter().copied().chain([0])).collect();
        let argv = &[c"bwrap", c"--args", c"9", c"--", Wrapper::INIT];
        let wrapper = Wrapper { path: &program.path, argv, data: &data, files, is_passing };
        Ok(proxy.around(
            wrapper.launch(plan, &recipe, launch, |printed| explain(&program, printed)).await?,
        ))
    }
}

fn rendering(
    plan: &Plan,
    program: &Program,
    proxy: Option<&Proxy>,
) -> Result<Rendering, SpawnError> {
    let empty = empty_file(plan);
    render(plan, &facts(program, empty.as_deref()), &cgroup::limits(plan, users(program))?, proxy)
}

/// What covers the files that `plan` hides. It is made once, in the state directory.
fn empty_file(plan: &Plan) -> Option<PathBuf> {
    plan.rules().iter().find(|rule| (rule.access, rule.kind) == (Access::None, FileKind::File))?;
    let path = plan.state_dir()?.join("empty");
    if let Ok(file) = File::options().write(true).create_new(true).mode(0o444).open(&path) {
        file.set_permissions(Permissions::from_mode(0o444)).ok()?;
    }
    path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() == 0).then_some(path)
}

/// For root, and when it is setuid, bubblewrap may do without a user namespace.
fn users(program: &Program) -> Users {
    if program.is_setuid || host::ids().0 == 0 { Users::Shared } else { Users::Own }
}

fn facts<'a>(program: &Program, empty: Option<&'a Path>) -> Facts<'a> {
    let [has_perms, has_bind_fd, has_size] = program.knows(["--perms", "--bind-fd", "--size"]);
    Facts {
        landlock_abi: host::landlock_abi(),
        broker: host::broker_support(),
        is_root: host::ids().0 == 0,
        can_mount: can_mount(program),
        has_perms,
        has_size: has_size && !program.is_setuid,
        has_bind_fd,
        empty,
    }
}

/// A setuid bubblewrap lends no capability, and Ubuntu's AppArmor profile denies each.
fn can_mount(program: &Program) -> bool {
    let is_restricted = || host::setting("kernel/apparmor_restrict_unprivileged_userns") == Some(1);
    host::ids().0 == 0 || !program.is_setuid && !is_restricted()
}

/// bubblewrap remounts the host's mounts one by one, and fails if one goes away meanwhile, as they
/// do whenever a container ends.
fn is_passing(error: &SpawnError) -> bool {
    matches!(error, SpawnError::Failed(text) if text.starts_with("bwrap: Can't bind mount"))
}

/// Why bubblewrap did not start the init, from what it printed or why it could not be executed.
fn explain(program: &Program, printed: Result<String, io::Error>) -> SpawnError {
    const BLOCKED: &[&str] = &[
        "namespace",
        "uid map",
        "gid map",
        "loopback:",
        "mount proc",
        "make / slave",
        "pivot_root",
    ];
    let broken = |what: String| {
        let cause = format!("{} does not work as bubblewrap ({what})", word(&program.path));
        Unavailable::new(cause, "install bubblewrap 0.4 or later, or correct PROVEBOX_BWRAP").into()
    };
    let text = match printed {
        Ok(text) => show(text),
        // EAGAIN, ENOMEM, ENFILE and EMFILE.
        Err(error) if matches!(error.raw_os_error(), Some(11 | 12 | 23 | 24)) => {
            return SpawnError::Failed(format!("cannot start bubblewrap: {error}"));
        }
        Err(error) => return broken(error.to_string()),
    };
    // An unavailable backend stays so until the host changes, which a shortage must not cause.
    let passing = ["temporarily", "memory", "Too many", "ENOSPC", "No space"]
        .iter()
        .any(|sign| text.contains(sign));
    match () {
        () if text.is_empty() => SpawnError::Failed(
            "bubblewrap ended without a word; check that it is the real one".into(),
        ),
        () if passing => SpawnError::Failed(text),
        () if BLOCKED.iter().any(|sign| text.contains(sign)) => {
            host::user_namespaces_blocked(&text).into()
        }
        () if text.contains("Unknown option") || !text.starts_with("bwrap:") => broken(text),
        () => SpawnError::Failed(text),
    }
}
