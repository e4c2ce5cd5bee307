//! Surveying the host, and starting commands.

use async_trait::async_trait;
use provebox_core::{
    Backend, Control, Inquiry, Launch, Plan, Running, SpawnError, Survey, Unavailable,
};
use provebox_linux::host;

use crate::{Facts, render};

/// Settings that decide whether an ordinary user may make a user namespace.
const SETTINGS: [&str; 3] = [
    "user/max_user_namespaces",
    "kernel/unprivileged_userns_clone",
    "kernel/apparmor_restrict_unprivileged_userns",
];

/// The backend named `unshare`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Unshare;

impl Facts {
    /// The facts of this host and process.
    pub fn current() -> Self {
        let (uid, gid) = host::ids();
        Facts { landlock_abi: host::landlock_abi(), uid, gid }
    }
}

#[async_trait]
impl Backend for Unshare {
    fn name(&self) -> &str {
        "unshare"
    }

    async fn survey(&self, _: &Inquiry) -> Result<Survey, Unavailable> {
        host::check_init()?;
        let settings = SETTINGS.map(host::setting);
        if settings[0] == Some(0) {
            return Err(host::user_namespaces_blocked("user.max_user_namespaces is 0"));
        }
        Ok(Survey::new(format!("{:?} {settings:?}", Facts::current()))
            .claim(Control::BASELINE.iter().copied())
            .claim([Control::Protect, Control::HideInWrite])
            .lack(
                Control::ProtectAbsent,
                "a mount needs a path that exists; create the path first",
            ))
    }

    fn describe(&self, plan: &Plan) -> String {
        render(plan, &Facts::current()).to_string()
    }

    async fn spawn(&self, plan: &Plan, launch: Launch) -> Result<Box<dyn Running>, SpawnError> {
        provebox_linux::launch(&render(plan, &Facts::current()), launch, None).await
    }
}
