//! The three parts of a plan: the sandbox, what a backend must have proved for it, and one command.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;

use super::{Caches, Link, Plan, Routes, Rule, checks, environment, untrusted};
use crate::policy::{Profile, Site, Variable};
use crate::{Control, Error, Inquiry, Limits, Network, Progress};

/// What is enforced. It is the same for every command in one sandbox, so plans share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct SandboxPart {
    pub(crate) profile: Profile,
    pub(crate) workspace: PathBuf,
    /// The caller's, as a real path.
    pub(crate) home: Option<PathBuf>,
    /// The caller's `PATH`, which the command's need not be.
    pub(crate) callers_path: Option<OsString>,
    /// When the policy was resolved.
    pub(crate) resolved: Option<std::time::SystemTime>,
    pub(crate) rules: Vec<Rule>,
    pub(crate) links: Vec<Link>,
    pub(crate) guards: Guards,
    pub(crate) network: Network,
    pub(crate) routes: Routes,
    pub(crate) sockets: BTreeSet<PathBuf>,
    pub(crate) trace: bool,
    /// Where temp files are kept from run to run.
    pub(crate) scratch: Option<PathBuf>,
    /// Whether the home directory is the caller's, and its `.npm` cannot be written.
    pub(crate) moves_npm_cache: bool,
    pub(crate) caches: Option<Caches>,
    /// The directories to make before the sandbox starts.
    pub(crate) missing: Vec<PathBuf>,
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) notes: Vec<String>,
}

/// What is known of the hidden and protected paths, beyond their rules.
#[derive(Clone, Debug, Default)]
pub(crate) struct Guards {
    /// The profile's own links to guarded paths, as they are at the start.
    pub(crate) held_links: Vec<Link>,
    /// Every path that is hidden by name, even if no rule is needed for that. It is sorted.
    pub(crate) secrets: Vec<PathBuf>,
    /// The credentials that are hidden where the backend can, and require no control.
    pub(crate) more_credentials: BTreeSet<PathBuf>,
    /// What the host's git would enter from the write grants.
    pub(crate) git: provebox_git::Layout,
    /// Real paths that stay protected whatever is waived.
    pub(crate) state: Vec<PathBuf>,
}

/// What decides which backend is selected.
#[derive(Clone, Debug, Default)]
pub(crate) struct Needs {
    pub(crate) backend: Option<String>,
    /// Where a policy file names that backend.
    pub(crate) backend_site: Option<Site>,
    pub(crate) inquiry: Inquiry,
    pub(crate) required: BTreeSet<Control>,
    /// Those of the required controls that the policy itself names. These allow no gap.
    pub(crate) demanded: BTreeSet<Control>,
    pub(crate) waived: BTreeSet<Control>,
}

/// What can differ between two commands in one sandbox.
#[derive(Clone, Debug, Default)]
pub(crate) struct CommandPart {
    pub(crate) cwd: PathBuf,
    pub(crate) env: BTreeMap<OsString, OsString>,
    /// The policy's limits, or the command's own.
    pub(crate) limits: Limits,
    pub(crate) checkpoint: bool,
    pub(crate) progress: Option<Progress>,
    /// The private terminal that was made for it.
    pub(crate) terminal: Option<PathBuf>,
    /// The files that were made for it, each after the path at which it is shown.
    pub(crate) stand_ins: Vec<(PathBuf, PathBuf)>,
}

/// What a caller says of one command, beside the policy.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// The program, whose installation is then readable.
    pub program: Option<OsString>,
    /// Where it starts.
    pub cwd: Option<PathBuf>,
    /// Variables to set, or with `None` to withhold.
    pub env: BTreeMap<OsString, Option<OsString>>,
    /// Its limits on time and output.
    pub limits: Limits,
    /// Whether it gets a checkpoint, if not as the policy says.
    pub checkpoint: Option<bool>,
    /// Who hears how far that has come.
    pub progress: Option<Progress>,
    /// Whether it is the server of a session.
    pub is_session: bool,
}

impl Plan {
    /// This session's plan, for one of its commands. Only the sandbox can tell whether that
    /// command's directory exists.
    #[doc(hidden)]
    pub fn for_command(&self, overrides: &Overrides) -> Result<Plan, Error> {
        checks::limits(&overrides.limits)?;
        let mut plan = self.clone();
        let CommandPart { cwd, env, limits, checkpoint, progress, .. } = &mut plan.command;
        *checkpoint = overrides.checkpoint.unwrap_or(*checkpoint);
        progress.clone_from(&overrides.progress);
        *limits = overrides.limits.or(*limits);
        cwd.extend(&overrides.cwd);
        if cwd.as_os_str().as_encoded_bytes().contains(&0) {
            return Err(Error::invalid("the directory's name holds a NUL byte; remove it"));
        }
        for (name, value) in &overrides.env {
            environment::check_name(name)?;
            if value.is_some() {
                self.routes().inspection.check_variable(name, value.as_deref())?;
            }
            environment::set(env, name, value.as_deref(), self.image().is_none())?;
        }
        if plan.sandbox.profile == Profile::Untrusted {
            untrusted::check_variables(&overrides.variables(&BTreeMap::new()), &plan)?;
        }
        Ok(plan)
    }

    /// The controls that the policy waives, and that this plan does without.
    #[doc(hidden)]
    pub fn waived(&self) -> Vec<Control> {
        self.needs.waived.difference(&self.needs.required).copied().collect()
    }
}

impl Overrides {
    /// The policy's `variables`, with ours in their place.
    pub(super) fn variables(
        &self,
        variables: &BTreeMap<OsString, Variable>,
    ) -> BTreeMap<OsString, Variable> {
        let ours = self.env.iter().map(|(name, value)| {
            (name.clone(), value.clone().map_or(Variable::Unset, Variable::Set))
        });
        variables.clone().into_iter().chain(ours).collect()
    }
}
