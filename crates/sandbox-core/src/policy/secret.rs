//! Secrets that a command can use without holding them.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Place, Policy};
use crate::hosts::{Pattern, Renewal, Value};
use crate::plan::is_secret_value;
use crate::text::word;
use crate::{Error, Flag};

/// The headers that say where a request goes or where it ends, or that the proxy replaces.
const ROUTING: &[&str] = &[
    "accept-encoding",
    "connection",
    "content-length",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// A token that a command can use at some hosts, and never sees.
///
/// The command's variable holds a random placeholder. The proxy puts the value in its place, in the
/// authentication headers of HTTPS requests to those hosts. This needs the Cargo feature `secrets`.
///
/// ```
/// # use provebox_core::{Policy, Secret};
/// let policy = Policy::workspace(".")
///     .secret(Secret::new("API_TOKEN").host("api.example.com"))
///     .secret(Secret::new("GIT_TOKEN").host("git.example.com").file("~/tokens/git"));
/// ```
///
/// A value is one line of 6 to 16,384 printable ASCII characters, and white space around it is
/// dropped. It also parses from `NAME@HOST[:PORT]`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[must_use]
pub struct Secret {
    pub(crate) name: String,
    pub(crate) hosts: BTreeSet<String>,
    pub(crate) headers: BTreeSet<String>,
    /// With none, it is the caller's variable of the same name.
    pub(crate) supply: Option<Supply>,
}

/// Where a value comes from. What the caller holds itself is not packed with the policy.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Supply {
    Variable(String),
    File(Place),
    Value(#[serde(skip)] Option<Value>),
    Callback(#[serde(skip)] Option<Renewal>),
}

impl Secret {
    /// One whose placeholder is in the command's variable `name`. Its value is that of the caller's
    /// variable of the same name, unless another method says otherwise.
    pub fn new(name: impl Into<String>) -> Self {
        let (hosts, headers) = Default::default();
        Secret { name: name.into(), hosts, headers, supply: None }
    }

    /// Lets it be used at `HOST` or `HOST:PORT`, which this also [allows](Policy::allow_host).
    pub fn host(mut self, host: impl Into<String>) -> Self {
        self.hosts.insert(host.into());
        self
    }

    /// Fills it into this header. If none is named, it is filled into `Authorization`, `X-Api-Key`,
    /// `Api-Key`, `X-Goog-Api-Key` and `Private-Token`.
    pub fn header(mut self, name: impl Into<String>) -> Self {
        self.headers.insert(name.into().to_ascii_lowercase());
        self
    }

    /// Takes the value from this variable of the caller's.
    pub fn env(self, variable: impl Into<String>) -> Self {
        Secret { supply: Some(Supply::Variable(variable.into())), ..self }
    }

    /// Takes the value from a file, which is hidden from the command. The file is read again for each
    /// request, so the token can be renewed during a session.
    pub fn file(self, path: impl Into<PathBuf>) -> Self {
        Secret { supply: Some(Supply::File(Place::given(path))), ..self }
    }

    /// Takes this value.
    pub fn value(self, value: impl Into<String>) -> Self {
        Secret { supply: Some(Supply::Value(Some(Value(value.into().into())))), ..self }
    }

    /// Asks `current` for the value: when the policy is resolved, and then for each request that uses
    /// the secret. It should keep a token until that is about to expire.
    ///
    /// The first call is on the thread that resolves the policy. Later ones are on threads of the
    /// proxy's, may overlap, and may block for a minute. An error or a panic fails that one request.
    pub fn callback(
        self,
        current: impl Fn() -> io::Result<String> + Send + Sync + 'static,
    ) -> Self {
        Secret { supply: Some(Supply::Callback(Some(Renewal(Arc::new(current))))), ..self }
    }

    /// Adds what `later` says of the same secret. Lists are joined, and its supply wins.
    pub(super) fn add(&mut self, later: Secret) {
        self.hosts.extend(later.hosts);
        self.headers.extend(later.headers);
        self.supply = later.supply.or(self.supply.take());
    }

    /// Checks its names, and reads its hosts.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), Error> {
        self.patterns().map(drop)
    }

    pub(crate) fn patterns(&self) -> Result<Vec<Pattern>, Error> {
        check_variable(&self.name)?;
        if let Some(Supply::Variable(variable)) = &self.supply {
            check_variable(variable)?;
        }
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let is_unfit =
            |it: &&String| it.is_empty() || !it.bytes().all(is_plain) || ROUTING.contains(&&***it);
        if let Some(header) = self.headers.iter().find(is_unfit) {
            // What follows a colon may be the value.
            let header = word(header.split([':', ' ']).next().unwrap_or_default());
            return Err(self.fault(format_args!(
                "{header} is no header that can carry it; give only a name, such as X-Api-Key"
            )));
        }
        let pattern =
            |host: &String| Pattern::parse("the host", host).map_err(|error| self.fault(error));
        self.hosts.iter().map(pattern).collect()
    }

    /// The caller's variable that has its value, if it comes from one.
    pub(super) fn variable(&self) -> Option<&str> {
        match &self.supply {
            None => Some(&self.name),
            Some(Supply::Variable(variable)) => Some(variable),
            Some(_) => None,
        }
    }

    /// An error about this secret, whose name has been checked.
    pub(crate) fn fault(&self, problem: impl std::fmt::Display) -> Error {
        Error::invalid(format!("the secret {}: {problem}", self.name))
    }
}

fn check_variable(name: &str) -> Result<(), Error> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let starts_well = name.starts_with(|first: char| !first.is_ascii_digit());
    if is_plain && starts_well && name.len() <= 128 && !is_secret_value(name.as_ref()) {
        return Ok(());
    }
    Err(Secret::misnamed())
}

impl FromStr for Secret {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let secret = match text.split_once('@') {
            Some((name, host)) if !host.is_empty() => Secret::new(name).host(host),
            _ => Secret::new(text.trim_end_matches('@')),
        };
        secret.check()?;
        if secret.hosts.is_empty() { Err(secret.needs_a_host()) } else { Ok(secret) }
    }
}

impl Secret {
    /// It does not quote the name, since a value is easily put in its place.
    pub(crate) fn misnamed() -> Error {
        Error::invalid(format!(
            "a secret is named by its variable, with no $ and no value, as in {} API_TOKEN@example.com",
            Flag::Secret
        ))
    }

    pub(crate) fn needs_a_host(&self) -> Error {
        self.fault(format_args!("it has no host; write {} {}@HOST", Flag::Secret, self.name))
    }
}

impl Policy {
    /// Lets the command use `secret`. Giving one name again adds hosts and headers to it.
    pub fn secret(mut self, secret: Secret) -> Self {
        self.openings.add_secret(secret);
        self
    }
}
