//! Where the command finds the proxy, and how it learns that.

use std::collections::BTreeMap;
use std::ffi::OsString;

use provebox_core::{Inspection, Routes, TRUST_VARIABLES};

/// Above the ports that Linux hands out by itself, and no server's habit.
const USUAL_PORT: u16 = 61_080;
/// The name that goes with a secret.
const USER: &str = "provebox";
/// The files in [`Inspection::directory`]: the run's authority, that with the caller's roots, and the
/// same for the JVM.
pub(crate) const AUTHORITY: &str = "authority.pem";
pub(crate) const BUNDLE: &str = "bundle.pem";
pub(crate) const JAVA_STORE: &str = "bundle.p12";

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
        for (name, values) in [
            ("http_proxy", ["http"; 2].map(url)),
            ("https_proxy", ["http"; 2].map(url)),
            // httpx takes the first, and cannot even start if that is SOCKS.
            ("all_proxy", ["http", "socks5h"].map(url)),
            ("no_proxy", [no_proxy; 2].map(str::to_owned)),
        ] {
            let spellings = [name.into(), OsString::from(name.to_uppercase())];
            let chosen = spellings.iter().find_map(|name| env.get(name)).cloned();
            for (name, value) in spellings.into_iter().zip(values) {
                env.entry(name).or_insert_with(|| chosen.clone().unwrap_or(value.into()));
            }
        }
        env.entry("NODE_USE_ENV_PROXY".into()).or_insert("1".into());

        let mut properties = OsString::from(self.java_properties(bypass));
        if !routes.inspection.is_empty() {
            announce_authority(&routes.inspection, env, &mut properties);
        }

        // The JVM reads none of those. Of two settings it takes the later, so the user's go last.
        let options = env.entry("JAVA_TOOL_OPTIONS".into()).or_default();
        let theirs = std::mem::replace(options, properties);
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

/// Has clients trust the run's authority, except where the user chose a value.
fn announce_authority(
    Inspection { directory, roots, .. }: &Inspection,
    env: &mut BTreeMap<OsString, OsString>,
    java_properties: &mut OsString,
) {
    for &name in TRUST_VARIABLES {
        // Node adds this file to its own roots, and is slow to read a large one.
        let is_added = name == "NODE_EXTRA_CA_CERTS" && roots.more.iter().all(|it| it.0 != name);
        let file = directory.join(if is_added { AUTHORITY } else { BUNDLE });
        env.entry(name.into()).or_insert(file.into());
    }
    // The JVM splits its options at spaces, but not within quotes.
    let store = directory.join(JAVA_STORE).to_string_lossy().replace('\'', "'\"'\"'");
    java_properties.push(format!(" -Djavax.net.ssl.trustStore='{store}'"));
}
