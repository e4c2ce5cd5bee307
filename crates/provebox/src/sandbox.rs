//! A policy, and the backends that may enforce it.

use std::ffi::OsStr;
use std::sync::Arc;

use provebox_core::{Error, Explanation, Outcome, Overrides, Plan, Policy, PolicyText, Selection};

use crate::{Command, Registry, runtime};

/// Makes commands that run under one policy. It is cheap to make, and holds no process.
#[derive(Clone, Debug)]
pub struct Sandbox {
    pub(crate) policy: Arc<Policy>,
    pub(crate) registry: Registry,
}

impl Sandbox {
    /// A sandbox that chooses among the built-in backends.
    pub fn new(policy: Policy) -> Self {
        Sandbox::with_registry(policy, Registry::builtin())
    }

    /// A sandbox that chooses among the backends of `registry`.
    pub fn with_registry(policy: Policy, registry: Registry) -> Self {
        Sandbox { policy: Arc::new(policy), registry }
    }

    /// A command that runs `program`: a path, or a name to look up on `PATH` inside the sandbox.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        Command::new(self.clone(), None, program.as_ref().to_owned())
    }

    /// The policy, resolved against the host as it is now. Each run resolves it anew.
    pub fn plan(&self) -> Result<Plan, Error> {
        provebox_core::resolve(&self.policy, &self.registry.host())
    }

    /// Says which backend would run the policy, or why none would. It runs the escape probes if no
    /// certificate is kept, and never a command of yours.
    pub async fn check(&self) -> Result<Selection, Error> {
        let host = self.registry.host();
        let plan = provebox_core::resolve(&self.policy, &host)?;
        let gate = self.registry.gate.clone();
        runtime::run(async move { Ok(gate.select(&plan, host.state_dir.as_deref()).await?.1) })
            .await
    }

    /// A policy that would allow what `outcome` was denied, for a person to review. Run with
    /// [`Policy::trace`] first, or it can go only by the command's own messages. It never proposes a
    /// credential, a guarded path, or a grant as wide as the home directory.
    pub fn learn(&self, outcome: &Outcome) -> Result<PolicyText, Error> {
        provebox_core::learn(&self.policy, &self.plan()?, &self.registry.host(), outcome)
    }

    /// The blocking twin of [`check`](Sandbox::check).
    pub fn check_blocking(&self) -> Result<Selection, Error> {
        pollster::block_on(self.check())
    }

    /// Like [`check`](Sandbox::check), with the rules, their origins and the backend's rendering.
    /// A policy that would be refused is explained too; only one that cannot be resolved fails.
    pub async fn explain(&self) -> Result<Explanation, Error> {
        self.explain_for(&Overrides::default()).await
    }

    /// The blocking twin of [`explain`](Sandbox::explain).
    pub fn explain_blocking(&self) -> Result<Explanation, Error> {
        pollster::block_on(self.explain())
    }

    pub(crate) async fn explain_for(&self, command: &Overrides) -> Result<Explanation, Error> {
        let (gate, host) = (self.registry.gate.clone(), self.registry.host());
        let explanation = provebox_core::explain(gate, &self.policy, host, command)?;
        runtime::run(async { Ok(explanation.await) }).await
    }
}
