//! One rule that allows some requests to a host.

use std::fmt;

use super::{Pattern, RequestPath, Target};
use crate::Error;
use crate::text::word;

/// The most bytes of a rule, and so of a request that a hint can offer a rule for.
const MAX_RULE: usize = 2048;

/// The methods, the host and the paths of `METHODS HOST[:PORT]/PATH`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestRule {
    /// It is empty if any will do.
    methods: Vec<String>,
    pub(crate) host: Pattern,
    segments: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Segment {
    /// This decoded text.
    Literal(String),
    /// `*`
    One,
    /// `**`
    Many,
}

impl RequestRule {
    /// Reads what was given to `flag`, which is an option or a part of a policy file.
    pub(crate) fn parse(flag: impl fmt::Display, text: &str) -> Result<Self, Error> {
        RequestRule::read(text).map_err(|problem| {
            // A URL may hold a password.
            let typed = text.rsplit('@').next().filter(|_| text.contains("://")).unwrap_or(text);
            let typed = word(typed.chars().take(300).collect::<String>());
            Error::invalid(format!(
                "{flag} {typed}: {problem}; write 'METHODS HOST/PATH', such as \
                 'GET,HEAD example.com/repos/me/**'"
            ))
        })
    }

    fn read(text: &str) -> Result<Self, String> {
        if text.len() > MAX_RULE {
            return Err(format!("it has more than {MAX_RULE} bytes"));
        }
        let (methods, place) =
            text.trim().rsplit_once(char::is_whitespace).ok_or("it names no method")?;
        let methods = methods.to_ascii_uppercase();
        let mut methods = Vec::from_iter(methods.split(',').map(|it| it.trim().to_owned()));
        if methods == ["*"] {
            methods.clear();
        } else if !methods.iter().all(|method| is_method(method)) {
            return Err("the methods are words with commas between them, or a lone *".into());
        }
        if place.contains("://") {
            return Err("a rule has no scheme".into());
        }
        if place.contains(['?', '#']) {
            return Err("a rule has no query, and allows every one".into());
        }
        let (host, path) = place.split_at(place.find('/').ok_or("it names no path")?);
        let decoded = RequestPath::parse(path)?.segments;
        let segment = |(written, decoded): (&str, String)| match written {
            "*" => Ok(Segment::One),
            "**" => Ok(Segment::Many),
            _ if written.contains('*') => Err("* and ** stand only for whole segments"),
            _ => Ok(Segment::Literal(decoded)),
        };
        let segments: Vec<_> =
            path.split('/').skip(1).zip(decoded).map(segment).collect::<Result<_, _>>()?;
        if segments.iter().filter(|segment| **segment == Segment::Many).count() > 1 {
            return Err("a path can have ** only once".into());
        }
        Ok(RequestRule { methods, host: Pattern::read(host)?, segments })
    }

    /// The text of the rule that allows this one request, if a rule can say that.
    pub fn text_for(method: &str, target: &Target, path: &RequestPath) -> Option<String> {
        let text = format!("{method} {}{}", target.as_rule(), path.to_string().replace('*', "%2A"));
        (is_method(method) && text.len() <= MAX_RULE).then_some(text)
    }

    /// Whether it allows the request, given that it is for its host.
    pub(crate) fn allows(&self, method: &str, path: &RequestPath) -> bool {
        let all_match = |ours: &[Segment], theirs: &[String]| {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| a.matches(b))
        };
        let (ours, theirs) = (&self.segments, &path.segments);
        let path_matches = match ours.iter().position(|segment| *segment == Segment::Many) {
            None => all_match(ours, theirs),
            Some(_) if theirs.len() + 1 < ours.len() => false,
            Some(at) => {
                let after = &ours[at + 1..];
                all_match(&ours[..at], &theirs[..at])
                    && all_match(after, &theirs[theirs.len() - after.len()..])
            }
        };
        path_matches && (self.methods.is_empty() || self.methods.iter().any(|it| it == method))
    }
}

impl Segment {
    fn matches(&self, decoded: &str) -> bool {
        match self {
            Segment::Literal(text) => text == decoded,
            // With an escaped slash it is two segments to some servers.
            Segment::One => !decoded.is_empty() && !decoded.contains('/'),
            Segment::Many => true,
        }
    }
}

fn is_method(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_uppercase() || b"-_".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(rule: &str, request: &str) -> bool {
        let (method, path) = request.split_once(' ').unwrap();
        RequestRule::read(rule).unwrap().allows(method, &RequestPath::parse(path).unwrap())
    }

    #[test]
    fn methods_and_segments_must_match() {
        for (rule, allowed, denied) in [
            ("get, Head a.test/a", "GET /a,HEAD /%61", "POST /a,get /a,GET /a/,GET /A,GET /ab"),
            ("* a.test/a/**", "PUT /a,GET /a/,GET /a/b/c,GET /a/b%2Fc", "GET /ab,GET /,GET /a%2Fb"),
            ("GET a.test/*/b", "GET /a/b,GET /*/b", "GET /b,GET /a/a/b,GET /a%2Fa/b"),
            ("GET a.test/a/**/a", "GET /a/a,GET /a/b/c/a", "GET /a,GET /a/a/b"),
            ("GET a.test/@a%2fb", "GET /%40a%2Fb", "GET /@a/b"),
            ("GET a.test/%2A", "GET /*", "GET /a"),
            ("GET a.test/*", "GET /a", "GET /"),
        ] {
            assert!(allowed.split(',').all(|request| allows(rule, request)), "{rule}");
            assert!(!denied.split(',').any(|request| allows(rule, request)), "{rule}");
        }
    }

    #[test]
    fn a_malformed_rule_is_explained() {
        for (rule, expected) in [
            ("a.test/a", "names no method"),
            ("GET a.test", "names no path"),
            ("GET POST a.test/", "commas"),
            ("GET https://me:hunter2@a.test/", "no scheme"),
            ("GET a.test/a?b", "no query"),
            ("GET a.test/*.tgz", "whole segments"),
            ("GET a.test/**/**", "only once"),
            ("GET a.test/a/../b", "`..`"),
            ("GET a.test:0/", "port"),
        ] {
            let error = RequestRule::parse("--allow-http", rule).unwrap_err().to_string();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn the_offered_rule_allows_the_request_and_no_other() {
        let target = Target::parse("a.test:443", None).unwrap();
        let offer = |method, path| {
            RequestRule::text_for(method, &target, &RequestPath::parse(path).unwrap())
        };
        let rule = offer("PUT", "/**/a%2fb").unwrap();
        assert_eq!(rule, "PUT a.test/%2A%2A/a%2Fb");
        assert!(allows(&rule, "PUT /**/a%2fb") && !allows(&rule, "PUT /c/a%2fb"));
        assert_eq!([offer("*", "/"), offer("get", "/")], [None, None]);
    }
}
