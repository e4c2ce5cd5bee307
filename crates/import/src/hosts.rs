//! Lists of domains on their way in.

use super::{Node, Output};
use provebox_core::{Error, Secret};

/// What an entry without a port reaches here. In the other tools it reaches every port.
const WEB_PORTS: [&str; 2] = ["80", "443"];

/// A pattern for hosts, with an optional `:PORT`, and the setting that it comes from.
pub(crate) type Domain<'a> = (String, Node<'a>);

/// The hosts that the policy allows, each as it was added.
#[derive(Default)]
pub(crate) struct Reach(Vec<String>);

impl Reach {
    /// The rules for what it has in common with `wanted`. A secret allows its hosts, so it gets only these.
    pub(crate) fn within(&self, wanted: &str) -> Vec<String> {
        let wanted = wanted.to_ascii_lowercase();
        let (host, port) = split(&wanted);
        let covers = |wide: &str, narrow: &str| match wide.strip_prefix('*') {
            Some(ending) => narrow.ends_with(ending),
            None => wide == narrow,
        };
        let common = |entry: &String| {
            let (ours, our_port) = split(entry);
            let host =
                if covers(ours, host) { host } else { Some(ours).filter(|it| covers(host, it))? };
            match (our_port, port) {
                (None, None) => Some(host.to_owned()),
                (None, Some(port)) => WEB_PORTS.contains(&port).then(|| format!("{host}:{port}")),
                (Some(ours), _) => {
                    port.is_none_or(|it| it == ours).then(|| format!("{host}:{ours}"))
                }
            }
        };
        self.0.iter().filter(|_| host == "*" || is_expressible(host)).filter_map(common).collect()
    }
}

impl Output {
    /// With `methods`, the hosts get only requests with those.
    pub(crate) fn domains(
        &mut self,
        allowed: &[Domain<'_>],
        denied: &[Domain<'_>],
        methods: Option<&str>,
    ) -> Result<Reach, Error> {
        let is_closed =
            |port| denied.iter().any(|(text, _)| text == "*" || split(text) == ("*", Some(port)));
        let mut reach = Reach::default();
        for (text, from) in allowed {
            let (host, port) = split(text);
            let wanted = port.map_or(WEB_PORTS.to_vec(), |port| vec![port]);
            let open: Vec<&str> = wanted.iter().copied().filter(|port| !is_closed(port)).collect();
            let entry = match open[..] {
                _ if !is_expressible(host) => Err("a pattern can only start with `*.`"),
                [] => Err("every host is denied on its ports"),
                [port] => Ok(format!("{host}:{port}")),
                _ => Ok(host.to_owned()),
            };
            let why = format!(
                "{}{}",
                from.key,
                if port.is_none() { "; only the web's ports" } else { "" }
            );
            match (&entry, methods) {
                (Ok(entry), None) => self.add_because("network.allow_hosts", entry, from, &why)?,
                (Ok(entry), Some(methods)) => {
                    let rule = format!("{methods} {entry}/**");
                    self.add_because("network.allow_http", &rule, from, &why)?;
                }
                (Err(why), _) => self.leave_out(from, why),
            }
            reach.0.extend(entry.map(|entry| entry.to_ascii_lowercase()));
        }
        for (text, from) in denied.iter().filter(|_| !reach.0.is_empty()) {
            match split(text) {
                ("*", _) => {}
                (host, _) if !is_expressible(host) => {
                    return Err(from.inexpressible("a pattern for hosts can only start with `*.`"));
                }
                _ => self.add("network.deny_hosts", text, from)?,
            }
        }
        Ok(reach)
    }

    /// Adds `secret` for `hosts`, if there is any. It tells whether it did.
    pub(crate) fn secret(
        &mut self,
        secret: Secret,
        hosts: Vec<String>,
        from: &Node<'_>,
    ) -> Result<bool, Error> {
        if hosts.is_empty() {
            self.leave_out(from, "none of this secret's hosts is allowed, so it is withheld");
            return Ok(false);
        }
        let why = format!("{}; it must be set", from.key);
        let secret = hosts.into_iter().fold(secret, Secret::host);
        self.0.add_secret(&secret, &why).map(|()| true).map_err(|error| from.error(error))
    }
}

fn split(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
            (host, Some(port.trim_start_matches('0')))
        }
        _ => (text, None),
    }
}

fn is_expressible(host: &str) -> bool {
    !host.strip_prefix("*.").unwrap_or(host).contains(['*', '?'])
}
