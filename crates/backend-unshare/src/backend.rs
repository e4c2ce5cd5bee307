//! Surveying the host, and starting commands.

use async_trait::async_trait;
use provebox_core::{Backend, Inquiry, Launch, Plan, Running, SpawnError, Survey, Unavailable};
use provebox_linux::{host, network, view};

use crate::{Facts, render};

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
        let settings = host::namespace_settings();
        if settings[0] == Some(0) {
            return Err(host::user_namespaces_blocked("user.max_user_namespaces is 0"));
        }
        let facts = Facts::current();
        Ok(view::survey(format!("{facts:?} {settings:?}"), facts.landlock_abi))
    }

    fn describe(&self, plan: &Plan) -> String {
        render(plan, &Facts::current()).to_string()
    }

    async fn spawn(&self, plan: &Plan, launch: Launch) -> Result<Box<dyn Running>, SpawnError> {
        let facts = Facts::current();
        network::check_sockets(plan, facts.landlock_abi)?;
        provebox_linux::launch(&render(plan, &facts), launch, None).await
    }
}
