//! What is done to each request to a host that has a secret or a rule, and to its answer.

use std::sync::Arc;

use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::{Request, Response, StatusCode, Version};
use provebox_core::hosts::{RequestPath, RequestRule, Target};
use provebox_core::{Flag, Hint, Remedy};

use crate::context::Context;
use crate::dial::Refusal;
use crate::scrub::{Scrubber, Swap};
use crate::vault::Lapse;

/// Some servers take the method or the path from these, and not from the request's first line.
const OVERRIDES: [&str; 5] = [
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];
/// The most characters of a request that a denial quotes.
const QUOTED: usize = 300;

/// A request that may be sent.
pub(crate) struct Vetted {
    /// The request, for a denial.
    name: String,
    /// One for each header that was given a secret.
    filled: Vec<Arc<Swap>>,
}

impl Context {
    /// Checks `request` against the rules, and then fills in the secrets. It is left with only a path
    /// and a query for its URL. Where there are rules, that path is the one that was checked.
    pub(crate) async fn vet(
        &self,
        request: &mut Request<Incoming>,
        target: &Target,
        is_tls: bool,
    ) -> Result<Vetted, Refusal> {
        let (inspection, method) = (&self.routes.inspection, request.method().to_string());
        let mut path = request.uri().path().to_owned();
        let name = format!("{method} {target}{path}").chars().take(QUOTED).collect();
        let reword = |why| self.deny(&name, "this request is refused", &Hint::Reword(why));
        if method.eq_ignore_ascii_case("CONNECT") {
            return Err(reword("it asks for a tunnel that cannot be read"));
        }
        if inspection.has_rules(target) {
            // CGI and its heirs do not tell an underscore from a dash.
            if request
                .headers()
                .keys()
                .any(|it| OVERRIDES.contains(&&*it.as_str().replace('_', "-")))
            {
                return Err(reword("a header of it overrides its method or its path"));
            }
            let normal = RequestPath::parse(&path).map_err(reword)?;
            if !inspection.allows(target, &method, &normal) {
                let rule = RequestRule::text_for(&method, target, &normal);
                let rule = rule.ok_or_else(|| reword("its method is odd, or its path too long"))?;
                let hint = Hint::Add(Remedy::new(Flag::AllowHttp, rule));
                return Err(self.deny(&name, "no rule allows this request", &hint));
            }
            path = normal.to_string();
            // A host that expects no body would take it for the next request.
            let expects_body = ["POST", "PUT", "PATCH"].contains(&&*method);
            if !expects_body
                && !request.body().is_end_stream()
                && request.version() < Version::HTTP_2
            {
                request.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
        }
        if let Some(query) = request.uri().query() {
            path.extend(["?", query]);
        }
        *request.uri_mut() = path.parse().map_err(|_| reword("its path is malformed"))?;
        if !inspection.has_secret(target) {
            return Ok(Vetted { name, filled: Vec::new() });
        }

        if ["TRACE", "TRACK"].iter().any(|it| method.eq_ignore_ascii_case(it)) {
            return Err(reword("this method has the host send a secret back"));
        }
        let headers = request.headers_mut();
        // A value could not be found in a compressed answer.
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
        for name in ["grpc-accept-encoding", "connect-accept-encoding"] {
            headers
                .get_mut(name)
                .into_iter()
                .for_each(|it| *it = HeaderValue::from_static("identity"));
        }
        let filled = match is_tls {
            true => self.vault.fill(headers, target).await.map_err(|Lapse(secret, why)| {
                self.deny(&name, "it cannot be sent", &Hint::Renew(secret.clone(), why));
                // The cause may quote what only the caller is to know.
                Refusal::Denied(format!("{name}: the secret {secret} has no current value"))
            })?,
            false if self.vault.is_used(headers, target) => {
                return Err(self.deny(&name, "it has a secret's placeholder", &Hint::UseTls));
            }
            false => Vec::new(),
        };
        Ok(Vetted { name, filled })
    }

    /// What takes the secrets out of `answer`, if `target` could know one.
    pub(crate) fn scrubber(
        &self,
        Vetted { name, filled }: Vetted,
        answer: &Response<Incoming>,
        target: &Target,
    ) -> Result<Option<Scrubber>, Refusal> {
        if !self.routes.inspection.has_secret(target) {
            return Ok(None);
        }
        let codings =
            ["content-encoding", "transfer-encoding", "grpc-encoding", "connect-content-encoding"];
        let mut codings = codings.iter().flat_map(|name| answer.headers().get_all(*name));
        let is_plain = |coding: &HeaderValue| {
            ["", "identity", "chunked"]
                .iter()
                .any(|it| coding.as_bytes().eq_ignore_ascii_case(it.as_bytes()))
        };
        let is_extended = answer.status() == StatusCode::SWITCHING_PROTOCOLS
            && answer.headers().contains_key(header::SEC_WEBSOCKET_EXTENSIONS);
        let is_compressed = !answer.body().is_end_stream() && !codings.all(is_plain);
        if !filled.is_empty() && (is_extended || is_compressed) {
            return Err(self.deny(&name, "its answer is withheld", &Hint::Uncompress));
        }
        Ok(Some(Scrubber::following(self.vault.swaps(), filled)))
    }
}
