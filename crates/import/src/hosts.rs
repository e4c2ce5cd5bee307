//! Lists of domains on their way in.

use super::{Node, Output};
use provebox_core::Error;

/// What an entry without a port reaches here. In the other tools it reaches every port.
const WEB_PORTS: [&str; 2] = ["80", "443"];

/// A pattern for hosts, with an optional `:PORT`, and the setting that it comes from.
pub(crate) type Domain<'a> = (String, Node<'a>);

impl Output {
    pub(crate) fn domains(
        &mut self,
        allowed: &[Domain<'_>],
        denied: &[Domain<'_>],
    ) -> Result<(), Error> {
        let is_closed =
            |port| denied.iter().any(|(text, _)| text == "*" || split(text) == ("*", Some(port)));
        let mut allows_any = false;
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
            match entry {
                Ok(entry) => self.add_because("network.allow_hosts", &entry, from, &why)?,
                Err(why) => {
                    self.leave_out(from, why);
                    continue;
                }
            }
            allows_any = true;
        }
        for (text, from) in denied.iter().filter(|_| allows_any) {
            match split(text) {
                ("*", _) => {}
                (host, _) if !is_expressible(host) => {
                    return Err(from.inexpressible("a pattern for hosts can only start with `*.`"));
                }
                _ => self.add("network.deny_hosts", text, from)?,
            }
        }
        Ok(())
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
