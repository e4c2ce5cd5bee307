//! The hosts whose requests the proxy reads: those that have a secret or a rule on requests.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::locate::Locator;
use super::realpath::{Real, real_path};
use super::resolve::Draft;
use super::{Access, FileKind, Origin, Plan, rule_for};
use crate::hosts::{
    HeldSecret, MAX_VALUE, Name, Pattern, Renewal, RequestPath, RequestRule, Target, Value,
};
use crate::policy::{Supply, Variable, Verb};
use crate::text::{show, word};
use crate::{Error, Flag, Host, Policy, Secret, host};

/// Each is looked for in every response from its hosts.
const MAX_SECRETS: usize = 64;
const USUAL_HEADERS: [&str; 5] =
    ["authorization", "x-api-key", "api-key", "x-goog-api-key", "private-token"];

/// The variables by which clients are told of a file of trusted certificates.
pub const TRUST_VARIABLES: &[&str] = &[
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
    "npm_config_cafile",
];

/// What the proxy does with the requests that it reads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inspection {
    /// The secrets to fill in.
    pub secrets: Vec<HeldSecret>,
    /// The requests to allow.
    pub rules: Vec<RequestRule>,
    /// Whom the caller trusts to vouch for a host.
    pub roots: Roots,
    /// A directory that the command can read, for the certificates that it is to trust.
    pub directory: PathBuf,
}

/// Where the caller's trusted certificates are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Roots {
    /// `SSL_CERT_FILE`. Without it, the system's count.
    pub file: Option<PathBuf>,
    /// `SSL_CERT_DIR`.
    pub directories: Vec<PathBuf>,
    /// The files that the command would have been told of, each with its variable.
    pub more: Vec<(&'static str, PathBuf)>,
    /// The write grants, in which a command could put a certificate.
    pub writable: Vec<PathBuf>,
}

impl Inspection {
    /// Whether the proxy reads no request.
    pub fn is_empty(&self) -> bool {
        self.secrets.is_empty() && self.rules.is_empty()
    }

    /// Whether the proxy reads the requests to `target`.
    pub fn covers(&self, target: &Target) -> bool {
        self.has_secret(target) || self.has_rules(target)
    }

    /// Whether `target` may be sent a secret.
    pub fn has_secret(&self, target: &Target) -> bool {
        self.secrets.iter().any(|secret| secret.is_for(target))
    }

    /// Whether `target` gets only the requests that a rule allows.
    pub fn has_rules(&self, target: &Target) -> bool {
        self.rules.iter().any(|rule| rule.host.governs(target))
    }

    /// Whether a rule allows this request.
    pub fn allows(&self, target: &Target, method: &str, path: &RequestPath) -> bool {
        self.rules.iter().any(|rule| rule.host.governs(target) && rule.allows(method, path))
    }

    /// The covered hosts, or the domains above them.
    pub fn names(&self) -> BTreeSet<&Name> {
        self.hosts().map(Pattern::name).collect()
    }

    pub(super) fn hosts(&self) -> impl Iterator<Item = &Pattern> {
        let ruled = self.rules.iter().map(|rule| &rule.host);
        self.secrets.iter().flat_map(|secret| &secret.hosts).chain(ruled)
    }

    /// Refuses to give the command `text` if that holds a secret's value. `what` names the text.
    pub(crate) fn keep_out(&self, text: &OsStr, what: impl Fn() -> String) -> Result<(), Error> {
        let holds = |secret: &&HeldSecret| text.to_string_lossy().contains(secret.value.expose());
        let Some(HeldSecret { name, .. }) = self.secrets.iter().find(holds) else { return Ok(()) };
        Err(Error::invalid(format!(
            "{} holds the value of the secret {name}, which the command must not get; let the \
             command expand ${name} itself, as in -c 'curl -H \"Authorization: Bearer ${name}\" URL'",
            what()
        )))
    }

    /// Refuses to give the command the variable `name`, if that would show it a secret or replace one.
    pub(super) fn check_variable(&self, name: &OsStr, value: Option<&OsStr>) -> Result<(), Error> {
        if self.secrets.iter().any(|secret| *name == *secret.name) {
            return Err(Error::invalid(format!(
                "{} is a secret, so it cannot also be given with {}; leave one out",
                show(name),
                Flag::Env
            )));
        }
        value
            .map_or(Ok(()), |value| self.keep_out(value, || format!("the variable {}", show(name))))
    }
}

impl Draft {
    /// Gets the secrets, puts their placeholders in `env`, and adds the rules that their files and
    /// the certificates need. It also returns those files.
    pub(super) fn add_inspection(
        &mut self,
        policy: &Policy,
        variables: &BTreeMap<OsString, Variable>,
        locator: &Locator<'_>,
        env: &mut BTreeMap<OsString, OsString>,
    ) -> Result<(Inspection, Vec<Real>), Error> {
        let (mut inspection, mut files) = (Inspection::default(), Vec::new());
        if policy.openings.secrets.len() > MAX_SECRETS {
            let problem = format!("a policy can have {MAX_SECRETS} secrets; leave some out");
            return Err(Error::invalid(problem));
        }
        for rule in &policy.openings.allow_http {
            inspection.rules.push(RequestRule::parse(Flag::AllowHttp, rule)?);
        }
        for secret in policy.openings.secrets.values() {
            match &secret.supply {
                Some(Supply::Variable(name)) if !variables.contains_key(OsStr::new(name)) => {
                    env.remove(OsStr::new(name));
                }
                Some(Supply::File(place)) => {
                    let file = locator.locate(Flag::Secret, place)?;
                    // Kubernetes renews a volume's files by pointing this link at a new directory.
                    let link = file.links.iter().find(|link| link.path.ends_with("..data"));
                    let volume = link.and_then(|link| link.path.parent()).map(real_path);
                    // No grant outranks this origin, and no hint offers one.
                    for real in volume.into_iter().chain([locator.locate(Flag::Secret, place)?]) {
                        self.add(Verb::Hide, Origin::State, real);
                    }
                    files.push(file);
                }
                _ => {}
            }
            inspection.secrets.push(hold(secret, locator, self)?);
        }
        if inspection.is_empty() {
            return Ok((inspection, files));
        }
        for (name, _) in variables.iter().filter(|(_, it)| **it != Variable::Unset) {
            inspection.check_variable(name, env.get(name).map(OsString::as_os_str))?;
        }
        for HeldSecret { name, placeholder, .. } in &inspection.secrets {
            if !variables.contains_key(OsStr::new(name)) {
                env.insert(name.into(), placeholder.into());
            }
        }
        for (name, value) in &*env {
            inspection.keep_out(value, || format!("the variable {}", show(name)))?;
        }
        inspection.roots = Roots::take(locator.host, variables, env)?;
        let Roots { file, directories, more, writable } = &mut inspection.roots;
        let writes = self.wishes.iter().filter(|wish| wish.verb == Verb::Write);
        writable.extend(writes.map(|wish| wish.real.path.clone()));
        // They choose who is sent a secret, as a policy file does.
        let roots = file.iter().chain(&*directories).chain(more.iter().map(|(_, file)| file));
        for real in roots.map(|path| real_path(path)) {
            // Only a user's own guard requires that an absent path stay so.
            let origin = if real.kind == FileKind::Absent { Origin::User } else { Origin::State };
            self.add(Verb::Protect, origin, real);
        }
        directories.retain(|dir| dir.is_dir());
        inspection.directory = host::own_directory(locator.host.state_dir.as_deref(), "trust")?;
        self.add(Verb::Read, Origin::Runtime, real_path(&inspection.directory));
        Ok((inspection, files))
    }
}

fn hold(secret: &Secret, locator: &Locator<'_>, draft: &Draft) -> Result<HeldSecret, Error> {
    let (hosts, callers) = (secret.patterns()?, &locator.host.env);
    let name = OsStr::new(&secret.name);
    if secret.supply.is_none()
        && !callers.contains_key(name)
        && callers.values().any(|it| it == name)
    {
        return Err(Secret::misnamed());
    }
    if hosts.is_empty() {
        return Err(secret.needs_a_host());
    }
    let of_variable = |name: &str| match locator.host.env.get(OsStr::new(name)) {
        Some(text) => Value::new(&text.to_string_lossy()).map_err(|it| format!("${name}: {it}")),
        None => Err(format!("the variable {name} is not set; export it")),
    };
    let renewed = |renewal: Renewal| (renewal.get(), Some(renewal));
    let (value, renewal) = match &secret.supply {
        None => (of_variable(&secret.name), None),
        Some(Supply::Variable(name)) => (of_variable(name), None),
        Some(Supply::Value(Some(value))) => (Value::new(value.expose()), None),
        Some(Supply::Callback(Some(renewal))) => renewed(renewal.clone()),
        Some(Supply::File(place)) => {
            // By the name that was given, since a token is often renewed by changing a link.
            let (base, rest) = locator.start(Flag::Secret, place)?;
            let (path, rules) = (base.join(rest), draft.rules(|_| true));
            renewed(Renewal(Arc::new(move || match real_path(&path).path {
                real if rule_for(&rules, &real).access == Access::None => read(&real),
                real => Err(io::Error::other(format!(
                    "its file now leads to {}, which the command can read; hide that directory \
                     with {}, and revoke that value",
                    word(real),
                    Flag::Hide
                ))),
            })))
        }
        Some(Supply::Value(None) | Supply::Callback(None)) => {
            let lost = "its value is not kept when a policy is pickled; give it again, or take it \
                        from a variable or a file";
            (Err(lost.to_owned()), None)
        }
    };
    let value = value.map_err(|problem| secret.fault(problem))?;
    let (placeholder, prefix) = value.placeholder();
    let headers = match secret.headers.is_empty() {
        true => USUAL_HEADERS.map(str::to_owned).into(),
        false => secret.headers.iter().cloned().collect(),
    };
    Ok(HeldSecret {
        name: secret.name.clone(),
        placeholder,
        prefix,
        headers,
        value,
        renewal,
        hosts,
    })
}

fn read(path: &Path) -> io::Result<String> {
    let failed = |why: String| io::Error::other(format!("cannot read {}: {why}", word(path)));
    path.metadata().map_err(|error| failed(error.to_string()))?;
    // It is enough to tell that a value is too large, in UTF-16 too.
    let bytes = host::read_start(path, 4 * MAX_VALUE as u64);
    let bytes = bytes.ok_or_else(|| failed("it is no regular file that you can read".into()))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

impl Roots {
    /// Finds the caller's. It takes from `env` the variables that the proxy sets instead, which are
    /// all but those to which the user gave a value.
    fn take(
        host: &Host,
        variables: &BTreeMap<OsString, Variable>,
        env: &mut BTreeMap<OsString, OsString>,
    ) -> Result<Self, Error> {
        let absolute = |path: &OsStr| host.cwd.clone().unwrap_or_default().join(path);
        let file = |name: &str, path: &OsStr| match absolute(path) {
            path if path.is_file() => Ok(path),
            path => Err(Error::invalid(format!(
                "${name} names {}, which is no file; correct or unset it",
                word(path)
            ))),
        };
        let listed = host.var("SSL_CERT_DIR").into_iter().flat_map(std::env::split_paths);
        let listed = listed.filter(|dir| !dir.as_os_str().is_empty());
        let mut roots = Roots {
            file: host.var("SSL_CERT_FILE").map(|path| file("SSL_CERT_FILE", path)).transpose()?,
            directories: listed.map(|dir| absolute(dir.as_ref())).collect(),
            ..Roots::default()
        };
        for &name in TRUST_VARIABLES {
            if !matches!(variables.get(OsStr::new(name)), Some(Variable::Set(_)))
                && let Some(path) = env.remove(OsStr::new(name)).filter(|path| !path.is_empty())
            {
                roots.more.push((name, file(name, &path)?));
            }
        }
        Ok(roots)
    }
}

/// Refuses a secret's file that a link chose which an earlier run could have made.
pub(super) fn check_files(plan: &Plan, files: &[Real]) -> Result<(), Error> {
    let Some((link, file)) = files.iter().find_map(|it| Some((plan.planted_link(it)?, &it.path)))
    else {
        return Ok(());
    };
    Err(Error::refused(format!(
        "{} is a link that a sandboxed command could have made; if you mean the secret in {}, name \
         that file",
        show(&link.path),
        show(file)
    )))
}
