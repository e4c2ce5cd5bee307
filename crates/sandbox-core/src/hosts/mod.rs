//! Which hosts a command may reach through the proxy: their names, the patterns that match them,
//! the rule for the addresses behind them, and the requests and secrets that they may be sent.

mod address;
mod name;
mod path;
mod pattern;
mod request;
mod secret;
#[cfg(test)]
mod tests;

use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::{fmt, iter};

pub use self::name::{Name, Target};
pub use self::path::RequestPath;
pub(crate) use self::pattern::Pattern;
pub use self::request::RequestRule;
pub(crate) use self::secret::MAX_VALUE;
pub use self::secret::{HeldSecret, Renewal, Value};

/// The host rules of one plan.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostRules {
    pub(crate) allowed: Vec<Pattern>,
    pub(crate) denied: Vec<Pattern>,
    /// Who decides on a host that no rule names.
    pub judge: Option<Judge>,
}

/// What the rules say of a target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ruling {
    /// An allow rule matches it, and no deny rule.
    Allowed,
    /// This deny rule matches it.
    Denied(String),
    /// No rule matches it.
    Unlisted,
}

impl HostRules {
    /// Whether any host can be reached.
    pub fn allow_any(&self) -> bool {
        !self.allowed.is_empty() || self.judge.is_some()
    }

    /// The rules that allow, and those that deny, each in its normal form.
    pub fn listed(&self) -> [Vec<String>; 2] {
        [&self.allowed, &self.denied].map(|rules| rules.iter().map(Pattern::to_string).collect())
    }

    /// Whether a rule allows `localhost` or a loopback address.
    pub fn allow_loopback(&self) -> bool {
        self.allowed.iter().any(Pattern::is_loopback)
    }

    /// What they say of `target`, by its name alone.
    pub fn rule_on(&self, target: &Target) -> Ruling {
        match self.denied.iter().find(|rule| rule.denies(target)) {
            Some(rule) => Ruling::Denied(rule.to_string()),
            None if self.allowed.iter().any(|rule| rule.allows(target)) => Ruling::Allowed,
            None => Ruling::Unlisted,
        }
    }

    /// What they say of an `address` that an allowed name has resolved to. One that is not public
    /// needs a rule of its own.
    pub fn rule_on_address(&self, address: IpAddr, port: u16) -> Ruling {
        let address = address.to_canonical();
        let on = |name| self.rule_on(&Target { name, port });
        let spellings = iter::once(address).chain(address::carried(address));
        let mut rulings = spellings.map(|address| on(Name::Address(address)));
        if let Some(denied) = rulings.find(|ruling| matches!(ruling, Ruling::Denied(_))) {
            return denied;
        }
        let as_localhost = address.is_loopback() && on(Name::localhost()) == Ruling::Allowed;
        match address::is_public(address) || as_localhost {
            true => Ruling::Allowed,
            false => on(Name::Address(address)),
        }
    }
}

impl fmt::Display for HostRules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |rules: &[Pattern]| rules.iter().map(Pattern::to_string).collect::<Vec<_>>();
        let mut allowed = list(&self.allowed);
        allowed.extend(self.judge.as_ref().map(|_| "what the caller approves".to_owned()));
        f.write_str(&allowed.join(", "))?;
        match self.denied.is_empty() {
            true => Ok(()),
            false => write!(f, " but not {}", list(&self.denied).join(", ")),
        }
    }
}

type Answer = Pin<Box<dyn Future<Output = bool> + Send>>;

/// A caller's callback that decides on unlisted hosts.
#[derive(Clone)]
pub struct Judge(pub(crate) Arc<dyn Fn(String, u16) -> Answer + Send + Sync>);

impl Judge {
    /// Whether `target` may be reached.
    pub async fn approves(self, target: Target) -> bool {
        (self.0)(target.name.to_string(), target.port).await
    }
}

impl fmt::Debug for Judge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Judge")
    }
}

impl PartialEq for Judge {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Judge {}
