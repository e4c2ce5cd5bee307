//! What a policy comes to on this host, for a person or a script to read.

mod json;
mod text;

use std::path::{Path, PathBuf};

use crate::plan::{real_path, resolve_unchecked};
use crate::policy::Openings;
use crate::{
    Access, Error, FileKind, Host, Origin, Overrides, Plan, Policy, Registry, Rule, Selection,
};

/// A plan, the backend that would run it, and how. `Display` and `Serialize` give what
/// `provebox explain` prints. Of variables they give only the names.
#[derive(Clone, Debug)]
pub struct Explanation {
    plan: Plan,
    selection: Result<Selection, Error>,
    rendering: Option<String>,
    /// The hosts as they were written.
    openings: Openings,
    cwd: Option<PathBuf>,
    home: Option<PathBuf>,
    /// Each path as it was asked about, and where it leads.
    questions: Vec<(PathBuf, PathBuf)>,
}

/// Resolves `policy` now. The future selects a backend, and so may run the probes.
pub fn explain(
    registry: Registry,
    policy: &Policy,
    host: Host,
    command: &Overrides,
) -> Result<impl Future<Output = Explanation> + Send + use<>, Error> {
    let (plan, checked) = resolve_unchecked(policy, &host, command)?;
    let openings = policy.openings.clone();
    Ok(async move {
        let Host { cwd, home, state_dir, .. } = host;
        let selected = match checked {
            Ok(()) => registry.select(&plan, state_dir.as_deref()).await,
            Err(refusal) => Err(refusal),
        };
        let rendering = selected.as_ref().ok().map(|(backend, _)| backend.describe(&plan));
        let selection = selected.map(|(_, selection)| selection);
        Explanation { plan, selection, rendering, openings, cwd, home, questions: Vec::new() }
    })
}

impl Explanation {
    /// The backend that would run the policy, or why nothing would run.
    pub fn selection(&self) -> Result<&Selection, &Error> {
        self.selection.as_ref()
    }

    /// Adds the rule that decides `path` to what is printed, and returns its access. A relative
    /// path starts at the caller's current directory, and `~` is the caller's home.
    pub fn ask(&mut self, path: impl AsRef<Path>) -> Access {
        let path = path.as_ref();
        let absolute = match (path.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.cwd.as_ref().unwrap_or(&self.plan.command.cwd).join(path),
        };
        let real = real_path(&absolute).path;
        let access = self.plan.rule_for(&real).access;
        self.questions.push((path.to_owned(), real));
        access
    }

    fn variables(&self) -> Vec<String> {
        self.plan.environment(Path::new("/tmp")).keys().map(crate::text::show).collect()
    }
}

fn access_name(access: Access) -> &'static str {
    match access {
        Access::None => "none",
        Access::Read => "read",
        Access::Write => "write",
    }
}

fn kind_name(kind: FileKind) -> &'static str {
    match kind {
        FileKind::Directory => "directory",
        FileKind::File => "file",
        FileKind::Link => "link",
        FileKind::Absent => "absent",
    }
}

fn origin_name(rule: &Rule) -> &'static str {
    match rule.origin {
        Origin::Default => "default",
        Origin::System => "system",
        Origin::Workspace => "workspace",
        Origin::Credential => "credential",
        Origin::Runtime => "runtime",
        Origin::Program => "program",
        Origin::Git => "git",
        Origin::Scratch => "scratch",
        Origin::Editor => "editor",
        Origin::Cache => "cache",
        Origin::State => "provebox",
        Origin::User if rule.file.is_some() => "file",
        Origin::User => "option",
    }
}
