//! Where the command finds the proxy, and how it learns that.

use std::collections::BTreeMap;
use std::ffi::OsString;

use provebox_core::Routes;

/// Above the ports that Linux hands out by itself, and no server's habit.
const USUAL_PORT: u16 = 61_080;
/// The name that goes with a secret.
const USER: &str = "provebox";

/// The proxy's place on the command's `127.0.0.1`.
#[derive(Clone, PartialEq, Eq)]
pub struct Proxy {
    /// Its TCP port.
    pub port: u16,
    /// What a client must show, where others could connect too.
    pub(crate) secret: Option<String>,
}

/// The loopback ports to listen on in a run's own network.
pub fn ports_inside(routes: &Routes) -> Vec<u16> {
    let proxy = Proxy::inside(routes).map(|proxy| proxy.port);
    proxy.into_iter().chain(routes.ports.iter().copied()).collect()
}

impl Proxy {
    /// Its place in a run's own network, if `routes` need a proxy.
    pub fn inside(routes: &Routes) -> Option<Self> {
        let is_free = |port: &u16| !routes.ports.contains(port) && !routes.published.contains(port);
        let port = (USUAL_PORT..=u16::MAX).find(is_free).unwrap_or(USUAL_PORT);
        routes.hosts.allow_any().then_some(Proxy { port, secret: None })
    }

    /// Adds the variables that tools read to `env`, except where the user chose a value.
    pub fn announce(&self, routes: &Routes, env: &mut BTreeMap<OsString, OsString>) {
        let login = self.secret.as_ref().map(|secret| format!("{USER}:{secret}@"));
        let url = |scheme| {
            format!("{scheme}://{}127.0.0.1:{}", login.as_deref().unwrap_or(""), self.port)
        };
        // With loopback allowed, the proxy itself tells the host's servers from the run's.
        let bypass = !routes.hosts.allow_loopback();
        let no_proxy = if bypass { "localhost,127.0.0.1,::1" } else { "" };
        for (name, value) in [
            ("http_proxy", url("http")),
            ("https_proxy", url("http")),
            ("all_proxy", url("socks5h")),
            ("no_proxy", no_proxy.to_owned()),
        ] {
            let spellings = [name.into(), OsString::from(name.to_uppercase())];
            let chosen = spellings.iter().find_map(|name| env.get(name)).cloned();
            let value = chosen.unwrap_or(value.into());
            for name in spellings {
                env.entry(name).or_insert_with(|| value.clone());
            }
        }
        env.entry("NODE_USE_ENV_PROXY".into()).or_insert("1".into());

        // The JVM reads none of those. Of two settings it takes the later, so the user's go last.
        let options = env.entry("JAVA_TOOL_OPTIONS".into()).or_default();
        let theirs = std::mem::replace(options, self.java_properties(bypass).into());
        if !theirs.is_empty() {
            options.extend([" ".into(), theirs]);
        }
    }

    fn java_properties(&self, bypass: bool) -> String {
        let mut properties = Vec::new();
        for scheme in ["http", "https"] {
            properties.push(format!("-D{scheme}.proxyHost=127.0.0.1"));
            properties.push(format!("-D{scheme}.proxyPort={}", self.port));
            if let Some(secret) = &self.secret {
                properties.push(format!("-D{scheme}.proxyUser={USER}"));
                properties.push(format!("-D{scheme}.proxyPassword={secret}"));
            }
        }
        properties.extend((!bypass).then(|| "-Dhttp.nonProxyHosts=".into()));
        let basic = "-Djdk.http.auth.tunneling.disabledSchemes=";
        properties.extend(self.secret.is_some().then(|| basic.into()));
        properties.join(" ")
    }

    /// Whether a client that gave `password` is served. The time taken tells nothing of the secret.
    pub(crate) fn admits(&self, password: &[u8]) -> bool {
        self.secret.as_ref().is_none_or(|secret| {
            let difference = secret.bytes().zip(password).fold(0, |all, (a, b)| all | (a ^ b));
            std::hint::black_box(difference) == 0 && secret.len() == password.len()
        })
    }
}
