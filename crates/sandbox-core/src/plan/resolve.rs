//! From a policy to a plan.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::collapse::{Entry, collapse};
use super::realpath::{Real, real_path, real_path_from};
use super::{Access, FileKind, Link, Origin, Plan, Rule, environment, profile};
use crate::policy::Verb;
use crate::text::{show, word};
use crate::{Control, Error, Host, Inquiry, Network, Policy};

/// Resolves `policy` against `host`. It looks only at the paths that the rules name.
pub fn resolve(policy: &Policy, host: &Host) -> Result<Plan, Error> {
    check_values(policy)?;
    let home = host.home.as_deref().map(real_path);
    let mut resolver = Resolver { host, wishes: Vec::new() };
    let workspace = resolver.workspace(policy, home.as_ref())?;
    let workspace_path = workspace.path.clone();
    let cwd = match &policy.cwd {
        Some(dir) => resolver.directory("--cwd", dir)?.path,
        None => workspace_path.clone(),
    };

    resolver.add(Verb::Write, Origin::Workspace, workspace);
    for real in profile::credentials(host, home.as_ref().map(|home| home.path.as_path())) {
        resolver.add(Verb::Hide, Origin::Credential, real);
    }
    if let Some(dir) = &host.state_dir {
        resolver.add(Verb::Protect, Origin::State, real_path(dir));
    }
    for rule in &policy.paths {
        let flag = rule.verb.flag();
        let real = match rule.verb.is_grant() {
            true => resolver.existing(flag, &rule.path)?,
            false => resolver.locate(flag, &rule.path)?,
        };
        resolver.add(rule.verb, Origin::User, real);
    }

    let wishes = resolver.wishes;
    let granted = wishes.iter().filter(|wish| wish.verb.is_grant()).map(|wish| &wish.real);
    let links: BTreeSet<&Link> = granted.chain(&home).flat_map(|real| &real.links).collect();
    let state = wishes.iter().filter(|wish| wish.origin == Origin::State);
    let mut plan = Plan {
        backend: policy.backend.clone(),
        inquiry: Inquiry { image: policy.image.clone() },
        state_dir: host.state_dir.clone(),
        workspace: workspace_path,
        cwd,
        rules: collapse(entries(wishes.iter())),
        links: links.into_iter().cloned().collect(),
        network: policy.network,
        env: environment::build(policy, host)?,
        timeout: policy.timeout,
        max_output: policy.max_output,
        required: BTreeSet::new(),
        waived: policy.waived.clone(),
        state: state.map(|wish| wish.real.path.clone()).collect(),
    };
    check_planted_links(&wishes)?;
    check_guards(&plan, &wishes)?;
    check_cwd(&plan)?;
    plan.required = required(&plan);
    Ok(plan)
}

/// One rule as it was written, and where its path leads.
struct Wish {
    verb: Verb,
    origin: Origin,
    real: Real,
}

struct Resolver<'a> {
    host: &'a Host,
    wishes: Vec<Wish>,
}

impl Resolver<'_> {
    fn add(&mut self, verb: Verb, origin: Origin, real: Real) {
        self.wishes.push(Wish { verb, origin, real });
    }

    fn workspace(&self, policy: &Policy, home: Option<&Real>) -> Result<Real, Error> {
        if let Some(dir) = &policy.workspace {
            return self.directory("--workspace", dir);
        }
        let here = self.directory("--workspace", Path::new("."))?;
        let holds_home = home.is_some_and(|home| home.path.starts_with(&here.path));
        if holds_home || here.path.parent().is_none() {
            return Err(Error::refused(format!(
                "the current directory, {}, is too wide to make writable unasked; change to a \
                 project's directory, or name this one with --workspace",
                show(&here.path)
            )));
        }
        Ok(here)
    }

    fn directory(&self, flag: &str, path: &Path) -> Result<Real, Error> {
        let real = self.existing(flag, path)?;
        if real.kind != FileKind::Directory {
            let path = word(path);
            return Err(Error::invalid(format!("{flag} {path}: this is a file; name a directory")));
        }
        Ok(real)
    }

    fn existing(&self, flag: &str, path: &Path) -> Result<Real, Error> {
        let real = self.locate(flag, path)?;
        if real.kind != FileKind::Absent {
            return Ok(real);
        }
        let problem = match &real.obstacle {
            Some(error) => format!("cannot be reached: {error}; correct the path"),
            None => "does not exist; create it first, or correct the path".to_owned(),
        };
        Err(Error::invalid(format!("{flag} {}: {} {problem}", word(path), show(&real.path))))
    }

    fn locate(&self, flag: &str, path: &Path) -> Result<Real, Error> {
        let fail = |problem| Error::invalid(format!("{flag} {}: {problem}", word(path)));
        let bytes = path.as_os_str().as_encoded_bytes();
        if bytes.is_empty() || bytes.contains(&0) {
            return Err(fail("a path cannot be empty or hold a NUL byte; correct it"));
        }
        if let Ok(rest) = path.strip_prefix("~") {
            let home = self.host.home.as_ref();
            let home = home.ok_or_else(|| fail("there is no home directory; set HOME"))?;
            return Ok(real_path(&home.join(rest)));
        }
        if path.is_absolute() {
            return Ok(real_path(path));
        }
        let cwd = self.host.cwd.as_ref();
        let cwd = cwd.ok_or_else(|| fail("the current directory is gone; use an absolute path"))?;
        Ok(real_path_from(cwd, path))
    }
}

pub(super) fn fixed_entries(macos: bool) -> Vec<Entry> {
    let entry = |path: &str, verb, kind, origin| Entry { path: path.into(), kind, verb, origin };
    let system =
        profile::system(macos).map(|(path, verb, kind)| entry(path, verb, kind, Origin::System));
    system.chain([entry("/", Verb::Read, FileKind::Directory, Origin::Default)]).collect()
}

/// The profile's fixed rules, the wishes, and a guard on each link that leads to a guard.
fn entries<'a>(wishes: impl Iterator<Item = &'a Wish>) -> Vec<Entry> {
    let entry = |path: PathBuf, verb, kind, origin| Entry { path, kind, verb, origin };
    let mut entries = fixed_entries(cfg!(target_os = "macos"));
    for Wish { verb, origin, real } in wishes {
        entries.push(entry(real.path.clone(), *verb, real.kind, origin.clone()));
        for link in real.links.iter().filter(|_| !verb.is_grant()) {
            entries.push(entry(link.path.clone(), Verb::Protect, FileKind::Link, origin.clone()));
        }
    }
    entries
}

fn check_values(policy: &Policy) -> Result<(), Error> {
    let problem = if policy.waived.contains(&Control::Write) {
        "the control `write` cannot be waived; grant the paths that you need with --write"
    } else if policy.timeout.is_some_and(|limit| limit.is_zero()) {
        "a timeout of zero leaves no time to run; give a longer one, or none"
    } else if policy.image.as_ref().is_some_and(|name| name.trim().is_empty()) {
        "the image's name is empty; name one, or leave --image out"
    } else if policy.max_output == Some(0) {
        "an output limit of zero allows no output; give a larger one, or none"
    } else {
        return Ok(());
    };
    Err(Error::invalid(problem))
}

/// Refuses a grant that gains access through a link which an earlier run could have made.
fn check_planted_links(wishes: &[Wish]) -> Result<(), Error> {
    let is_linked = |wish: &Wish| wish.verb.is_grant() && !wish.real.links.is_empty();
    if !wishes.iter().any(is_linked) {
        return Ok(());
    }
    // Where a command can plant a link, and what it could reach without the grants in question.
    let everything = collapse(entries(wishes.iter()));
    let is_planted = |link: &&Link| {
        super::rule_for(&everything, link.path.parent().unwrap_or(&link.path)).access
            == Access::Write
    };
    let planted =
        |wish: &Wish| wish.real.links.iter().find(is_planted).filter(|_| is_linked(wish)).cloned();
    let honest = collapse(entries(wishes.iter().filter(|wish| planted(wish).is_none())));
    for wish in wishes {
        let Some(link) = planted(wish) else { continue };
        let there = super::rule_for(&honest, &wish.real.path);
        let gains = match wish.verb {
            Verb::Write => there.access != Access::Write,
            _ => there.access == Access::None && there.origin != Origin::Default,
        };
        if gains {
            return Err(Error::refused(format!(
                "{link} is a link that a sandboxed command could have made, and it leads to \
                 {target}; if you mean that, say {flag} {}",
                word(&wish.real.path),
                link = show(&link.path),
                target = show(&wish.real.path),
                flag =
                    if wish.origin == Origin::Workspace { "--workspace" } else { wish.verb.flag() },
            )));
        }
    }
    Ok(())
}

fn check_guards(plan: &Plan, wishes: &[Wish]) -> Result<(), Error> {
    for Wish { verb, origin, real } in wishes {
        // A command could undo the obstacle, and find the path behind it unguarded.
        if let Some(error) = real.obstacle.as_ref().filter(|_| !verb.is_grant())
            && plan.rule_for(real.path.parent().unwrap_or(&real.path)).access == Access::Write
        {
            return Err(Error::invalid(format!(
                "cannot tell whether the guarded path {} exists: {error}; make the directories \
                 that lead to it searchable",
                show(&real.path)
            )));
        }
        if *origin != Origin::State {
            continue;
        }
        let inside =
            |rule: &&Rule| rule.access == Access::Write && rule.path.starts_with(&real.path);
        if let Some(grant) = plan.rules.iter().find(inside) {
            return Err(Error::refused(format!(
                "{} is inside provebox's state directory, which no command may write; move that \
                 with PROVEBOX_STATE_DIR",
                show(&grant.path)
            )));
        }
    }
    Ok(())
}

fn check_cwd(plan: &Plan) -> Result<(), Error> {
    let rule = plan.rule_for(&plan.cwd);
    let leads_on = |rule: &Rule| rule.access != Access::None && rule.path.starts_with(&plan.cwd);
    if rule.access != Access::None || rule.path == plan.cwd && rule.origin == Origin::System {
        return Ok(());
    }
    if plan.rules.iter().any(leads_on) {
        return Ok(());
    }
    let cwd = word(&plan.cwd);
    Err(Error::invalid(format!(
        "the command would start in {cwd}, which it cannot see; add --read {cwd}, or use --cwd"
    )))
}

pub(super) fn required(plan: &Plan) -> BTreeSet<Control> {
    let mut controls: BTreeSet<Control> = Control::BASELINE.iter().copied().collect();
    if plan.network == Network::Open {
        controls.remove(&Control::Network);
    }
    for rule in plan.rules.iter().filter(|rule| rule.guard) {
        if rule.kind == FileKind::Absent {
            controls.extend((rule.origin == Origin::User).then_some(Control::ProtectAbsent));
        } else if rule.kind == FileKind::Link {
            let is_asked = matches!(rule.origin, Origin::User | Origin::State);
            let is_wanted = is_asked && !plan.waived.contains(&Control::Protect);
            controls.extend(is_wanted.then_some(Control::ProtectLink));
        } else {
            controls.insert(Control::Protect);
            controls.extend((rule.access == Access::None).then_some(Control::HideInWrite));
        }
    }
    controls.retain(|control| !plan.waived.contains(control));
    // A command that could write certificates could choose the next run's backend.
    if plan.exposes_state() {
        controls.insert(Control::Protect);
    }
    controls
}
