//! What Seatbelt is reported to do with a profile, worked out from its text and parameters.
//!
//! Among the rules that name an operation exactly the last match wins. If none matches, the same
//! goes for those that name it by a wildcard, and then for `default`.

use std::collections::HashMap;
use std::path::Path;

use crate::render::Profile;

/// Operations that `default` does not reach.
const OPEN_UNLESS_NAMED: &[&str] = &["file-clone", "file-link", "file-map-executable"];

#[derive(Debug)]
enum Term {
    Word(String),
    List(Vec<Term>),
}

/// What an operation is applied to.
#[derive(Clone, Copy, Debug)]
pub(super) enum Object<'a> {
    #[cfg_attr(windows, expect(dead_code, reason = "only the tests of sessions use it"))]
    Nothing,
    File(&'a Path),
    Service(&'a str),
    Sysctl(&'a str),
    /// The ends are `local` and `remote`.
    Socket {
        end: &'a str,
        path: &'a Path,
    },
    Ip {
        protocol: &'a str,
        local: Address,
        remote: Option<Address>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Address {
    pub(super) is_loopback: bool,
    pub(super) port: u16,
}

struct Rule {
    allows: bool,
    operations: Vec<String>,
    filters: Vec<Term>,
}

pub(super) struct Model(Vec<Rule>);

impl Model {
    /// It reads what `sandbox-exec` would be given.
    pub(super) fn new(profile: &Profile) -> Self {
        let options: Vec<_> =
            profile.options().into_iter().map(|word| word.into_string().unwrap()).collect();
        assert_eq!(options[0], "-p");
        let definitions = options[2..].chunks(2).map(|pair| {
            assert_eq!(pair[0], "-D");
            pair[1].split_once('=').unwrap()
        });
        let spaced = options[1].replace('(', " ( ").replace(')', " ) ");
        assert_eq!(spaced.matches('(').count(), spaced.matches(')').count());
        let terms = parse(&mut spaced.split_whitespace(), &definitions.collect());
        let rule = |term| {
            let Term::List(mut parts) = term else { panic!("{term:?} is no rule") };
            let filters = parts.extract_if(.., |part| matches!(part, Term::List(_))).collect();
            let words: Vec<_> = parts.iter().map(|part| word(part).to_owned()).collect();
            assert!(["allow", "deny"].contains(&words[0].as_str()));
            Rule { allows: words[0] == "allow", operations: words[1..].to_vec(), filters }
        };
        assert!(options[1].starts_with("(version 1)\n(deny default)\n"));
        Model(terms.into_iter().skip(2).map(rule).collect())
    }

    pub(super) fn allows(&self, operation: &str, object: Object<'_>) -> bool {
        let last = |names: &dyn Fn(&str) -> bool| {
            let named = self.0.iter().rev().filter(|it| it.operations.iter().any(|it| names(it)));
            named
                .filter(|it| it.filters.is_empty() || it.filters.iter().any(|it| fits(it, object)))
                .map(|rule| rule.allows)
                .next()
        };
        let covers =
            |name: &str| name.strip_suffix('*').is_some_and(|it| operation.starts_with(it));
        let named = last(&|name| name == operation).or_else(|| last(&covers));
        named.unwrap_or(OPEN_UNLESS_NAMED.contains(&operation))
    }

    pub(super) fn may(&self, operation: &str, path: impl AsRef<Path>) -> bool {
        self.allows(operation, Object::File(path.as_ref()))
    }
}

/// Reads terms up to a closing bracket, with each parameter replaced by its value.
fn parse<'a>(
    tokens: &mut impl Iterator<Item = &'a str>,
    values: &HashMap<&str, &str>,
) -> Vec<Term> {
    let mut terms = Vec::new();
    while let Some(token) = tokens.next().filter(|&token| token != ")") {
        terms.push(match token {
            "(" => match parse(tokens, values) {
                list if word(&list[0]) == "param" => Term::Word(values[word(&list[1])].to_owned()),
                list => Term::List(list),
            },
            _ => Term::Word(token.trim_matches('"').to_owned()),
        });
    }
    terms
}

fn word(term: &Term) -> &str {
    match term {
        Term::Word(word) => word,
        Term::List(_) => panic!("{term:?} is no word"),
    }
}

fn fits(filter: &Term, object: Object<'_>) -> bool {
    let Term::List(parts) = filter else { panic!("{filter:?} is no filter") };
    match (word(&parts[0]), object) {
        ("literal", Object::File(path)) => path.as_os_str() == word(&parts[1]),
        ("subpath", Object::File(path)) => {
            let (path, top) = (path.to_str().unwrap(), word(&parts[1]));
            path.strip_prefix(top)
                .is_some_and(|it| it.is_empty() || it.starts_with('/') || top == "/")
        }
        ("global-name", Object::Service(name)) | ("sysctl-name", Object::Sysctl(name)) => {
            name == word(&parts[1])
        }
        ("sysctl-name-prefix", Object::Sysctl(name)) => name.starts_with(word(&parts[1])),
        (side @ ("local" | "remote"), Object::Socket { end, path }) => {
            side == end && word(&parts[1]) == "unix-socket" && fits(&parts[2], Object::File(path))
        }
        (side @ ("local" | "remote"), Object::Ip { protocol, local, remote }) => {
            let address = if side == "local" { Some(local) } else { remote };
            let is_kind = ["ip", protocol].contains(&word(&parts[1]));
            address.filter(|_| is_kind).is_some_and(|address| {
                let (host, port) = word(&parts[2]).split_once(':').unwrap();
                assert!(["*", "localhost"].contains(&host), "Seatbelt knows no other host");
                (host == "*" || address.is_loopback)
                    && (port == "*" || port.parse() == Ok(address.port))
            })
        }
        ("regex", Object::File(path)) => {
            assert_eq!(word(&parts[1]), "#\"^/dev/ttys[0-9]+$");
            path.to_str().unwrap().starts_with("/dev/ttys")
        }
        ("require-all", _) => parts[1..].iter().all(|part| fits(part, object)),
        // No object here comes with an extension, or is an ioctl or a process.
        ("extension" | "ioctl-command" | "target", _) => false,
        (kind, _) => panic!("the model does not know `{kind}` for {object:?}"),
    }
}
