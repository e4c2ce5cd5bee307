//! What would allow a denied act.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;

use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::text::word;
use crate::{Flag, Network};

/// An option to add, with its value. `Display` gives both as they are typed in a shell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remedy {
    pub(crate) flag: Flag,
    value: OsString,
}

impl Remedy {
    #[doc(hidden)]
    pub fn new(flag: Flag, value: impl Into<OsString>) -> Self {
        Remedy { flag, value: value.into() }
    }

    pub(crate) fn network(mode: Network) -> Self {
        Remedy::new(Flag::Net, mode.name())
    }

    /// The option of `provebox run`, such as `--write`. [`Policy`](crate::Policy) has a method for each.
    pub fn option(&self) -> &'static str {
        self.flag.spelling()
    }

    /// Its value, exact and unquoted. The command may have chosen it.
    pub fn value(&self) -> &OsStr {
        &self.value
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.flag, word(&self.value))
    }
}

/// It is null if JSON cannot hold the value exactly, since a lossy one would name another path.
impl Serialize for Remedy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Some(value) = self.value.to_str() else { return serializer.serialize_none() };
        let mut fields = serializer.serialize_struct("Remedy", 2)?;
        fields.serialize_field("option", self.option())?;
        fields.serialize_field("value", value)?;
        fields.end()
    }
}

/// The advice that goes with a denial. `Display` gives its text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hint {
    /// Add this option.
    Add(Remedy),
    /// Add it, or open the whole network.
    AddOrOpen(Remedy),
    /// Add it, and have the program name that host when it connects.
    AddAndName(Remedy),
    /// Take away this rule, which denies a host.
    RemoveHostRule(String),
    /// Take away the user's rule that guards this path.
    RemoveGuard(PathBuf),
    /// The host is allowed, but the program did not use the proxy.
    UseProxy,
    /// The program did not say clearly which host it wants.
    NameOneHost,
    /// What the program gave as a host is none.
    NamePlainly,
    /// The request is one that no rule can allow, for this reason.
    Reword(&'static str),
    /// What the program sent to a host whose requests are read is not HTTP.
    SpeakHttp,
    /// The program sent a placeholder without TLS.
    UseTls,
    /// The program gave up on the proxy's certificate.
    TrustProxy,
    /// The host's own certificate was refused, for this reason.
    TrustHost(String),
    /// The secret of this name has no current value, for this reason.
    Renew(String, String),
    /// The host compressed its answer, which could hide a secret.
    Uncompress,
    /// Its directory is too much to grant, so the file must exist before this option is added.
    MakeFirst(Remedy),
    /// A grant there would let the command change what the user runs.
    Runs,
    /// A grant there would show the command credentials.
    Credentials,
    /// The path holds settings from which an editor or an agent runs code.
    Editor,
    /// The path is in a temp directory that the whole host shares.
    UseTemp,
    /// The path is in `/proc`.
    Proc,
    /// The path leads to a guard.
    Pinned,
    /// The path decides what the host's git runs.
    Git,
    /// The path is provebox's own.
    State,
}

impl Hint {
    /// The option that it says to add.
    pub(super) fn remedy(&self) -> Option<&Remedy> {
        match self {
            Hint::Add(remedy) | Hint::AddOrOpen(remedy) | Hint::AddAndName(remedy) => Some(remedy),
            _ => None,
        }
    }
}

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Hint::Add(remedy) => remedy.fmt(f),
            Hint::AddOrOpen(remedy) => write!(f, "{remedy}, or {}", Remedy::network(Network::Open)),
            Hint::AddAndName(remedy) => write!(f, "{remedy}, and connect to it by that name"),
            Hint::RemoveHostRule(rule) => write!(f, "remove {}", Remedy::new(Flag::DenyHost, rule)),
            Hint::RemoveGuard(path) => write!(f, "remove the rule that guards {}", word(path)),
            Hint::UseProxy => f.write_str("only the proxy leads there; have the program use $https_proxy"),
            Hint::NameOneHost => f.write_str("send one well-formed TLS name or Host header"),
            Hint::NamePlainly => f.write_str("name the host plainly"),
            Hint::Reword(why) => write!(f, "{why}, so no rule can allow it"),
            Hint::SpeakHttp => f.write_str(
                "a host with a secret or a rule on requests takes only HTTP; for another protocol, give those a port",
            ),
            Hint::UseTls => f.write_str("a secret is sent only over TLS; use https://"),
            Hint::TrustProxy => f.write_str(
                "the program did not accept the sandbox's certificate for this host; have it trust the file in $SSL_CERT_FILE",
            ),
            Hint::TrustHost(why) => write!(
                f,
                "the host's certificate was refused: {why}; if its authority is your own, add that to $SSL_CERT_FILE outside the sandbox"
            ),
            Hint::Renew(name, why) => write!(f, "the secret {name} has no current value: {why}"),
            Hint::Uncompress => f.write_str(
                "its answer is compressed, so a secret in it could not be found; turn compression off, or ask without the secret",
            ),
            Hint::MakeFirst(remedy) => write!(f, "its directory is too much to grant; make the file outside the sandbox, and add {remedy}"),
            Hint::Runs => f.write_str(
                "a grant there would let the command change what you run outside the sandbox; have it write in the workspace, or do this yourself",
            ),
            Hint::Credentials => f.write_str(
                "a grant there would show the command your credentials; have it write in the workspace, or do this yourself",
            ),
            Hint::Editor => f.write_str(
                "an editor or an agent runs what it says outside the sandbox, so only the user can change it, from there",
            ),
            Hint::UseTemp => f.write_str("the host's temp directories are not shared; have the program use $TMPDIR"),
            Hint::Proc => f.write_str("nothing in /proc can be written; have the program do without that"),
            Hint::Pinned => f.write_str("it leads to a protected path, so it cannot be moved or removed"),
            Hint::Git => f.write_str(
                "it decides what git runs outside the sandbox, so only the user can change it, from there",
            ),
            Hint::State => f.write_str("provebox's own files cannot be granted"),
        }
    }
}
