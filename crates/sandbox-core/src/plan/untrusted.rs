//! What the `untrusted` profile adds to `hermetic`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::time::Duration;

use super::resolve::Wish;
use super::{Origin, Plan};
use crate::policy::{Variable, Verb};
use crate::text::show;
use crate::{Error, Flag, Limits};

pub(super) const LIMITS: Limits = Limits {
    timeout: Some(Duration::from_secs(10)),
    max_output: Some(8 << 20),
    keep_output: None,
    cpu_time: None,
    total_cpu_time: None,
    memory: None,
    address_space: None,
    file_size: Some(64 << 20),
    processes: Some(64),
};

/// The bytes of each temp directory that lies in memory.
pub(super) const TEMP_SIZE: u64 = 512 << 20;

/// Words of a name that mark a secret: these alone, and the next at the end of a word too.
const WORDS: &[&str] = &["AUTH", "DSN", "JWT", "KEY", "KEYS", "PASS", "PAT", "PRIVATE", "PWD"];
const ENDINGS: &[&str] = &[
    "ACCESSKEY",
    "APIKEY",
    "AUTHORIZATION",
    "COOKIE",
    "CREDENTIAL",
    "CREDENTIALS",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PRIVATEKEY",
    "SECRET",
    "SECRETKEY",
    "SECRETS",
    "TOKEN",
];
/// How the tokens of well-known services begin.
const PREFIXES: &[&str] =
    &["AKIA", "ASIA", "AIza", "eyJ", "gho_", "ghp_", "ghs_", "github_pat_", "glpat-", "sk-", "xox"];

pub(super) fn check_variables(
    variables: &BTreeMap<OsString, Variable>,
    plan: &Plan,
) -> Result<(), Error> {
    let is_secret = |name: &&OsString| {
        is_secret_name(name)
            || plan.command.env.get(*name).is_some_and(|value| is_secret_value(value))
    };
    let given = variables.iter().filter(|(_, variable)| **variable != Variable::Unset);
    if let Some(name) = given.map(|(name, _)| name).find(is_secret) {
        return Err(Error::refused(format!(
            "{} looks like a secret, which the untrusted profile gives to no command; leave it \
             out, give it with {} NAME@HOST, or use the hermetic profile",
            show(name),
            Flag::Secret
        )));
    }
    Ok(())
}

pub(super) fn check_workspace(plan: &Plan, wishes: &[Wish]) -> Result<(), Error> {
    let is_optional = |wish: &Wish| {
        wish.origin == Origin::Credential
            && plan.sandbox.guards.more_credentials.contains(&wish.real.path)
    };
    let hidden = wishes
        .iter()
        .filter(|wish| wish.verb == Verb::Hide && !is_optional(wish))
        .flat_map(|wish| {
            [&wish.real.path]
                .into_iter()
                .chain(wish.real.links.iter().map(|link| &link.path).rev().take(1))
        });
    for path in hidden {
        if path.starts_with(&plan.sandbox.workspace) || plan.sandbox.workspace.starts_with(path) {
            return Err(Error::refused(format!(
                "the workspace {} overlaps the hidden path {}, which the untrusted profile \
                 forbids; move one of them out of the other",
                show(&plan.sandbox.workspace),
                show(path)
            )));
        }
    }
    Ok(())
}

fn is_secret_name(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_uppercase();
    let marks = |word: &str| WORDS.contains(&word) || ENDINGS.iter().any(|end| word.ends_with(end));
    name != "PWD" && name.split(|c: char| !c.is_ascii_alphabetic()).any(marks)
}

pub(crate) fn is_secret_value(value: &OsStr) -> bool {
    let value = value.to_string_lossy();
    let authority = value.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    let has_password = authority
        .and_then(|authority| authority.rsplit_once('@'))
        .is_some_and(|(user, _)| user.contains(':'));
    let is_token = value.len() >= 20
        && !value.contains(' ')
        && PREFIXES.iter().any(|prefix| value.starts_with(prefix));
    has_password || is_token || value.contains("PRIVATE KEY-----")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names() {
        let secret = "AWS_SECRET_ACCESS_KEY GITHUB_TOKEN openai_api_key PGPASSWORD MYSQL_PWD \
                      SSH_AUTH_SOCK npm_config__authToken TOKEN2 GOOGLE_APPLICATION_CREDENTIALS";
        let plain = "PWD PATH MONKEY KEYBOARD GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM PASSES SEED";
        for (names, expected) in [(secret, true), (plain, false)] {
            for name in names.split_whitespace() {
                assert_eq!(is_secret_name(name.as_ref()), expected, "{name}");
            }
        }
    }

    #[test]
    fn values() {
        let cases = [
            ("postgres://app:pw@example.com/db", true),
            ("ghp_00000000000000000000", true),
            ("https://example.com:8080/a:b@c", false),
            ("ssh://git@example.com", false),
            ("sk-learn", false),
        ];
        for (value, expected) in cases {
            assert_eq!(is_secret_value(value.as_ref()), expected, "{value}");
        }
    }
}
