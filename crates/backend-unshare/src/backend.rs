//! Surveying the host, and starting commands.

use async_trait::async_trait;
use provebox_core::{Backend, Inquiry, Launch, Plan, Running, SpawnError, Survey, Unavailable};
use provebox_linux::broker::has_own_network;
use provebox_linux::cgroup::{self, Users};
use provebox_linux::network::{HostProxy, Proxy};
use provebox_linux::{Recipe, host, network, view};

use crate::{Facts, render};

/// The backend named `unshare`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Unshare;

impl Facts {
    /// The facts of this host and process.
    pub fn current() -> Self {
        let (uid, gid) = host::ids();
        Facts { landlock_abi: host::landlock_abi(), broker: host::broker_support(), uid, gid }
    }
}

#[async_trait]
impl Backend for Unshare {
    fn name(&self) -> &str {
        "unshare"
    }

    async fn survey(&self, inquiry: &Inquiry) -> Result<Survey, Unavailable> {
        host::check_init()?;
        let settings = host::namespace_settings();
        if settings[0] == Some(0) {
            return Err(host::user_namespaces_blocked("user.max_user_namespaces is 0"));
        }
        let facts = Facts::current();
        let survey =
            view::survey(format!("{facts:?} {settings:?}"), facts.landlock_abi, facts.broker);
        Ok(cgroup::survey(survey, inquiry, Users::Own))
    }

    fn describe(&self, plan: &Plan) -> String {
        recipe(plan, None).map_or_else(|error| error.to_string(), |recipe| recipe.to_string())
    }

    async fn spawn(&self, plan: &Plan, launch: Launch) -> Result<Box<dyn Running>, SpawnError> {
        let proxy = HostProxy::start(plan, &launch, !has_own_network(plan))?;
        let recipe = recipe(plan, proxy.address())?;
        Ok(proxy.around(provebox_linux::launch(plan, &recipe, launch, None).await?))
    }
}

fn recipe(plan: &Plan, proxy: Option<&Proxy>) -> Result<Recipe, SpawnError> {
    let facts = Facts::current();
    network::check_sockets(plan, facts.landlock_abi, facts.broker)?;
    Ok(render(plan, &facts, &cgroup::limits(plan, Users::Own)?, proxy))
}
