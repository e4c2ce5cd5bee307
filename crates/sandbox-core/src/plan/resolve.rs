//! From a policy to a plan.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::collapse::{Entry, collapse};
use super::locate::{Locator, absence, invalid};
use super::network::{self, Routes};
use super::realpath::{Real, real_path};
use super::{
    Access, CommandPart, FileKind, Guards, Link, Needs, Origin, Overrides, Plan, Rule, SandboxPart,
    checks, credentials, environment, glob, inspection, profile, program, untrusted,
};
use crate::Flag;
use crate::policy::{Form, PathRule, Place, Profile, Variable, Verb};
use crate::text::show;
use crate::{Control, Error, Host, Limits, Policy, own_directory, paths, session};

/// Resolves `policy` against `host`. It looks only at the paths that the rules name and at git's
/// files. It changes nothing, but for a part of those that another run has made unreadable.
pub fn resolve(policy: &Policy, host: &Host) -> Result<Plan, Error> {
    resolve_for(policy, host, &Overrides::default())
}

/// Like [`resolve`], for one command.
pub fn resolve_for(policy: &Policy, host: &Host, command: &Overrides) -> Result<Plan, Error> {
    let (plan, checked) = resolve_unchecked(policy, host, command)?;
    checked.map(|()| plan)
}

/// The plan, and whether it may run. One that may not is good only for showing.
pub(crate) fn resolve_unchecked(
    policy: &Policy,
    host: &Host,
    command: &Overrides,
) -> Result<(Plan, Result<(), Error>), Error> {
    let asked = command.limits.or(policy.limits);
    checks::limits(&asked)?;
    checks::values(policy)?;
    let profile = policy.profile.unwrap_or_default();
    let variables = command.variables(&policy.env);
    let mut env = environment::build(policy, &variables, host)?;
    let home = host.home.as_deref().map(real_path);
    let home_path = home.as_ref().map(|home| home.path.as_path());
    let real_workspace = workspace(policy, host, home_path)?;
    let workspace = real_workspace.path.clone();
    let locator = Locator::new(host, Some(&workspace));
    let cwd = match command.cwd.as_ref().map(Place::given).as_ref().or(policy.cwd.as_ref()) {
        Some(dir) => locator.directory(Flag::Cwd, dir)?.path,
        None => workspace.clone(),
    };

    let mut draft = Draft { profile, ..Draft::default() };
    draft.add_profile(policy, host, real_workspace, home_path);
    draft.add_rules(&policy.paths, &locator)?;
    let scratch =
        policy.scratch.as_ref().map(|dir| draft.add_scratch(dir, &locator)).transpose()?;
    let mut caches = None;
    if profile == Profile::Agent {
        draft.add_editor_guards(&workspace);
        caches = draft.add_caches(host, &workspace, &variables, policy.image.is_some())?;
    }
    if let Some(caches) = &caches {
        env.entry("XDG_CACHE_HOME".into()).or_insert(caches.dir.clone().into());
    }
    let sockets = network::sockets(policy, &locator, &mut draft.notes)?;
    for socket in &sockets {
        let (path, links) = (socket.path.clone(), socket.links.clone());
        draft.add(
            Verb::Read,
            Origin::User,
            Real { path, links, kind: socket.kind, obstacle: None },
        );
    }
    let (inspection, secret_files) =
        draft.add_inspection(policy, &variables, &locator, &mut env)?;
    if command.is_session {
        let servers = own_directory(host.state_dir.as_deref(), session::SERVERS)?;
        draft.add(Verb::Read, Origin::Program, real_path(&servers));
        draft.more_temp = profile::var_tmp();
    }
    let git = draft.add_git_guards(host, &cwd, profile.is_open())?;
    let more_credentials = draft.add_more_credentials(host, home_path, &cwd);
    let mut rules = draft.rules(|_| true);
    // An image has its own programs.
    if let Some(program) = command.program.as_deref().filter(|_| policy.image.is_none()) {
        let path = env.get(OsStr::new("PATH")).map_or(OsStr::new(""), |path| path);
        let search = program::Search {
            path,
            cwd: &cwd,
            workspace: &workspace,
            home: home_path,
            is_open: profile.is_open(),
        };
        let mut found = search.installation(program, &rules);
        let hidden = || draft.wishes.iter().filter(|wish| wish.verb == Verb::Hide);
        found.retain(|real| !hidden().any(|wish| real.path.starts_with(&wish.real.path)));
        if !found.is_empty() {
            let verb = if profile.is_open() { Verb::Show } else { Verb::Read };
            found.into_iter().for_each(|real| draft.add(verb, Origin::Program, real));
            rules = draft.rules(|_| true);
        }
    }

    if profile.is_open() {
        environment::avoid_hidden_git_settings(&mut env, host, &rules);
    }
    if !command.is_session && rules.iter().any(|rule| rule.guard && rule.origin == Origin::Git) {
        environment::keep_git_in_the_foreground(&mut env, &variables);
    }

    let of = |origin| draft.wishes.iter().filter(move |wish| wish.origin == origin);
    let granted = draft.wishes.iter().filter(|wish| wish.verb.is_grant()).map(|wish| &wish.real);
    let granted = granted.chain(home.iter().filter(|_| profile.is_open()));
    let links: BTreeSet<&Link> = granted.flat_map(|real| &real.links).collect();
    let guarded = of(Origin::Git).chain(of(Origin::Credential)).flat_map(|wish| &wish.real.links);
    let is_held = |link: &&Link| super::rule_for(&rules, &link.path).kind == FileKind::Link;
    let hidden = draft.wishes.iter().filter(|wish| wish.verb == Verb::Hide);
    let mut secrets: Vec<PathBuf> = hidden.map(|it| paths::plain(&it.real.path).into()).collect();
    secrets.sort_unstable_by(|a, b| paths::order(a, b));
    let held_links: BTreeSet<&Link> = guarded.filter(is_held).collect();
    let defaults =
        if profile == Profile::Untrusted { untrusted::LIMITS } else { Limits::default() };
    let writes_npm_cache = |wish: &Wish| {
        let is_cache = |path: &Path| path.ends_with(".npm");
        wish.verb == Verb::Write
            && (is_cache(&wish.real.path)
                || wish.real.links.iter().any(|link| is_cache(&link.path)))
    };
    let moves_npm_cache = profile.is_open()
        && home_path.is_some_and(|home| super::rule_for(&rules, home).access != Access::Write)
        && !draft.wishes.iter().any(writes_npm_cache);
    let guards = Guards {
        held_links: held_links.into_iter().cloned().collect(),
        state: of(Origin::State).map(|wish| wish.real.path.clone()).collect(),
        secrets,
        more_credentials,
        git,
    };
    let sandbox = SandboxPart {
        links: links.into_iter().cloned().collect(),
        network: policy.network.unwrap_or_default(),
        routes: Routes::resolve(policy, host, inspection)?,
        sockets: sockets.iter().map(|socket| socket.path.clone()).collect(),
        trace: policy.trace == Some(true) || policy.required.contains(&Control::Trace),
        missing: std::mem::take(&mut draft.missing),
        state_dir: host.state_dir.clone(),
        home: home_path.map(PathBuf::from),
        callers_path: host.var("PATH").map(OsString::from),
        resolved: Some(std::time::SystemTime::now()),
        notes: std::mem::take(&mut draft.notes),
        profile,
        workspace,
        rules,
        guards,
        scratch,
        moves_npm_cache,
        caches,
    };
    let is_session = command.is_session;
    let command = CommandPart {
        cwd,
        env,
        limits: asked.or(defaults),
        checkpoint: command.checkpoint.or(policy.checkpoint) == Some(true),
        progress: command.progress.clone(),
        ..CommandPart::default()
    };
    let mut plan = Plan { sandbox: Arc::new(sandbox), needs: Needs::default(), command };
    plan.needs = Needs::of(&plan, policy, is_session);
    let checked = network::check_sockets(&plan, &sockets)
        .and_then(|()| inspection::check_files(&plan, &secret_files))
        .and_then(|()| check(&variables, &plan, &draft));
    Ok((plan, checked))
}

fn check(
    variables: &BTreeMap<OsString, Variable>,
    plan: &Plan,
    draft: &Draft,
) -> Result<(), Error> {
    checks::planted_links(draft)?;
    checks::guards(plan, &draft.wishes)?;
    if plan.sandbox.profile == Profile::Untrusted {
        untrusted::check_variables(variables, plan)?;
        untrusted::check_workspace(plan, &draft.wishes)?;
    }
    checks::cwd(plan)
}

/// One rule as it was written, and where its path leads.
pub(super) struct Wish {
    pub(super) verb: Verb,
    pub(super) origin: Origin,
    pub(super) real: Real,
    file: Option<Arc<Path>>,
    distance: u8,
}

/// What has been gathered for a plan.
#[derive(Default)]
pub(super) struct Draft {
    /// What a session has of its own, beside `/tmp`.
    more_temp: Option<Entry>,
    profile: Profile,
    pub(super) wishes: Vec<Wish>,
    pub(super) missing: Vec<PathBuf>,
    pub(super) notes: Vec<String>,
}

impl Draft {
    pub(super) fn add(&mut self, verb: Verb, origin: Origin, real: Real) {
        self.wishes.push(Wish { verb, origin, real, file: None, distance: 0 });
    }

    fn add_profile(&mut self, policy: &Policy, host: &Host, workspace: Real, home: Option<&Path>) {
        let verb = match self.profile {
            Profile::Workspace | Profile::Agent | Profile::Untrusted => Verb::Write,
            Profile::ReadOnly => Verb::Read,
            Profile::Hermetic => Verb::Show,
        };
        if self.profile.is_open() {
            self.add_git_directory(&workspace.path, verb);
        }
        self.add(verb, Origin::Workspace, workspace);
        let mut add_all = |verb, origin: Origin, reals: Vec<Real>| {
            reals.into_iter().for_each(|real| self.add(verb, origin.clone(), real));
        };
        if !policy.profile.unwrap_or_default().is_open() && policy.image.is_none() {
            add_all(Verb::Read, Origin::Runtime, profile::runtime().collect());
        }
        add_all(Verb::Hide, Origin::Credential, credentials::usual(host, home));
        // A policy that came through a pipe has no file left to change.
        let files = policy.files.iter().filter(|file| file.is_file());
        let own = host.state_dir.iter().chain(files).map(|path| real_path(path));
        add_all(Verb::Protect, Origin::State, own.collect());
    }

    fn add_rules(&mut self, rules: &[PathRule], locator: &Locator<'_>) -> Result<(), Error> {
        let globs = rules.iter().filter(|rule| rule.form == Form::Glob);
        let globs = Vec::from_iter(globs.map(|rule| (rule.verb.flag(rule.form), &rule.place)));
        let mut matches = glob::expand(&globs, locator, &mut self.notes)?.into_iter();
        rules.iter().try_for_each(|rule| self.add_rule(rule, &mut matches, locator))
    }

    /// `matches` are those of each pattern in turn.
    fn add_rule(
        &mut self,
        rule: &PathRule,
        matches: &mut impl Iterator<Item = Vec<Real>>,
        locator: &Locator<'_>,
    ) -> Result<(), Error> {
        let PathRule { verb, form, ref place, distance } = *rule;
        let flag = verb.flag(form);
        let reals = match form {
            Form::Glob => matches.next().expect("each pattern was expanded"),
            Form::Made => vec![self.made(flag, place, locator)?],
            Form::Literal if verb.is_grant() && place.file.is_none() => {
                vec![locator.existing(flag, place)?]
            }
            Form::Literal => vec![locator.locate(flag, place)?],
        };
        for real in reals {
            if verb.is_grant() && real.kind == FileKind::Absent {
                let skipped = format!("skipped, since {}", absence(&real));
                self.notes.push(invalid(flag, place, skipped).to_string());
            } else {
                if real.kind == FileKind::Absent && show(&place.path).contains(['*', '?']) {
                    let remedy = verb.flag(Form::Glob);
                    let note = format_args!("taken as one name; for a pattern, use {remedy}");
                    self.notes.push(invalid(flag, place, note).to_string());
                }
                let (origin, file) = (Origin::User, place.file.clone());
                self.wishes.push(Wish { verb, origin, real, file, distance });
            }
        }
        Ok(())
    }

    fn add_scratch(&mut self, dir: &Place, locator: &Locator<'_>) -> Result<PathBuf, Error> {
        let real = self.made(Flag::Scratch, dir, locator)?;
        let path = real.path.clone();
        self.add(Verb::Write, Origin::Scratch, real);
        Ok(path)
    }

    /// A directory that exists, or will when the command starts.
    fn made(&mut self, flag: Flag, dir: &Place, locator: &Locator<'_>) -> Result<Real, Error> {
        let real = locator.locate(flag, dir)?;
        if real.kind != FileKind::Absent || real.obstacle.is_some() {
            return locator.directory(flag, dir);
        }
        self.missing.push(real.path.clone());
        Ok(Real { kind: FileKind::Directory, ..real })
    }

    /// The profile's fixed rules, the wishes that `keep` accepts, and a guard on each link that
    /// leads to a guard.
    pub(super) fn rules(&self, keep: impl Fn(&Wish) -> bool) -> Vec<Rule> {
        let mut entries = profile::fixed(self.profile.is_open(), cfg!(target_os = "macos"));
        entries.extend(self.more_temp.clone());
        for Wish { verb, origin, real, file, distance } in self.wishes.iter().filter(|w| keep(w)) {
            let entry = |verb, path: &Path, kind| Entry {
                file: file.clone(),
                distance: *distance,
                ..Entry::new(verb, origin.clone(), path, kind)
            };
            entries.push(entry(*verb, &real.path, real.kind));
            let links = real.links.iter().filter(|_| !verb.is_grant());
            entries.extend(links.map(|link| entry(Verb::Protect, &link.path, FileKind::Link)));
        }
        collapse(entries)
    }
}

pub(crate) fn workspace(policy: &Policy, host: &Host, home: Option<&Path>) -> Result<Real, Error> {
    let dir = policy.workspace.clone().unwrap_or(Place::given("."));
    // A file goes along to any directory, so a relative path in it names none.
    let is_named = policy.workspace.is_some()
        && (dir.file.is_none() || dir.path.is_absolute() || dir.path.starts_with("~"));
    let real = Locator::new(host, None).directory(Flag::Workspace, &dir)?;
    let is_wide = home.is_some_and(|home| home.starts_with(&real.path));
    if !is_named && (is_wide || real.path.parent().is_none()) {
        return Err(Error::refused(format!(
            "the current directory, {}, is too wide to be the workspace unasked; change to a \
             project's directory, or name this one with {}",
            show(&real.path),
            Flag::Workspace
        )));
    }
    Ok(real)
}
