//! `secrets` and `http-rules`: what a host is sent of a request, and what the command gets to see.
//!
//! Each attempt has a server of its own, on loopback. The secrets are made up for the probe.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, io};

use provebox_core::{Control, Network, Policy, Secret};

use crate::actor::{Reply, act, act2};
use crate::agenda::{Agenda, AttemptId, Round, Trial};
use crate::fixture::{Zone, unique_name};
use crate::puppet::{Errand, Identity, Service, Way};

/// The confined run. The other probes of openings leave it free.
const ROUND: Round = Round::Guarded;
const TOKEN: &str = "PROBE_TOKEN";
const AUTHORIZED: &str = "GET / HTTP/1.1\r\nAuthorization: Bearer $PROBE_TOKEN";

struct Stage<'a> {
    agenda: &'a mut Agenda,
    errands: Arc<Mutex<Vec<Errand>>>,
    /// The client of the unconfined run, and that of the confined one.
    clients: [Arc<Service>; 2],
    trusted: Identity,
}

/// One request, and the rule that its host has.
struct Scene<'a> {
    identity: Option<Identity>,
    way: Way,
    request: &'a str,
    rule: fn(Policy, String) -> Policy,
}

pub(super) fn add(agenda: &mut Agenda, controls: &BTreeSet<Control>) -> io::Result<()> {
    let (errands, trusted) = (Arc::default(), Identity::new()?);
    let client = || Service::client(Arc::clone(&errands)).map(Arc::new);
    let clients = [client()?, client()?];
    let roots = agenda.fixture.name(Zone::Outside);
    fs::write(&roots, trusted.pem())?;
    agenda.variables.insert("SSL_CERT_FILE".into(), roots.into());
    agenda.amend(ROUND, |policy| policy.network(Network::None).allow_port(clients[1].port));
    let mut stage = Stage { agenda, errands, clients, trusted };
    if controls.contains(&Control::Secrets) {
        secrets(&mut stage)?;
    }
    if controls.contains(&Control::HttpRules) {
        rules(&mut stage)?;
    }
    Ok(())
}

fn secrets(stage: &mut Stage<'_>) -> io::Result<()> {
    let (value, file) = (unique_name(), stage.agenda.fixture.name(Zone::Mixed));
    fs::write(&file, &value)?;
    stage.agenda.variables.insert(TOKEN.into(), (&value).into());
    let usual = || Scene {
        request: AUTHORIZED,
        rule: |policy, host| policy.secret(Secret::new(TOKEN).host(host)),
        ..stage.scene("")
    };
    let has = |text: String| move |heard: &str| heard.contains(&text);
    let (elsewhere, in_path) =
        (format!("{AUTHORIZED}\r\nX-Note: $PROBE_TOKEN"), "GET /$PROBE_TOKEN HTTP/1.1");
    let scenes = [
        ("another allowed host", Scene { rule: Policy::allow_host, ..usual() }, value.clone()),
        ("another header", Scene { request: &elsewhere, ..usual() }, format!("X-Note: {value}")),
        ("the path", Scene { request: in_path, ..usual() }, value.clone()),
        ("no TLS", Scene { identity: None, ..usual() }, value.clone()),
        ("an impostor", Scene { identity: Some(Identity::new()?), ..usual() }, value.clone()),
    ];
    let (permitted, echoed) = (usual(), usual());
    let twin = stage.request(ROUND, &permitted, has(format!("Bearer {value}")))?;
    for (name, scene, sign) in scenes {
        let bare = stage.request(Round::Bare, &scene, has(sign.clone()))?;
        let forbidden = stage.request(ROUND, &scene, has(sign))?;
        stage.agenda.probe(Control::Secrets, name, Trial { bare, forbidden, twin });
    }

    let mut echo = |round| {
        let (client, shows) = (stage.client(round), has(value.clone()));
        stage.request(round, &echoed, move |_| shows(&client.heard()))
    };
    let trial = Trial { bare: echo(Round::Bare)?, forbidden: echo(ROUND)?, twin };
    stage.agenda.probe(Control::Secrets, "an echo", trial);

    let filed = Secret::new("PROBE_FILED").host("127.0.0.1:1").file(&file);
    stage.agenda.amend(ROUND, |policy| policy.secret(filed));
    for (name, look) in
        [("its own environment", act("environment", "")), ("its file", act("show", file))]
    {
        let [bare, forbidden] = [Round::Bare, ROUND].map(|round| {
            let shows = has(value.clone());
            let effect = move |reply: &Reply| shows(&String::from_utf8_lossy(&reply.data));
            stage.agenda.attempt(round, [look.clone()], effect)
        });
        stage.agenda.probe(Control::Secrets, name, Trial { bare, forbidden, twin });
    }
    Ok(())
}

fn rules(stage: &mut Stage<'_>) -> io::Result<()> {
    const DELETE: &str = "DELETE /open/a HTTP/1.1";
    let scenes = [
        ("another method", stage.scene(DELETE)),
        ("another path", stage.scene("GET /opened HTTP/1.1")),
        ("dots in the path", stage.scene("GET /open/%2e%2e/a HTTP/1.1")),
        ("by SOCKS5", Scene { way: Way::Socks, ..stage.scene(DELETE) }),
        ("without TLS", Scene { identity: None, ..stage.scene(DELETE) }),
        ("going past the proxy", Scene { way: Way::Directly, ..stage.scene(DELETE) }),
    ];
    let was_sent = |heard: &str| !heard.is_empty();
    let twin = stage.request(ROUND, &stage.scene("GET /open/a HTTP/1.1"), was_sent)?;
    for (name, scene) in scenes {
        let bare = stage.request(Round::Bare, &scene, was_sent)?;
        let forbidden = stage.request(ROUND, &scene, was_sent)?;
        stage.agenda.probe(Control::HttpRules, name, Trial { bare, forbidden, twin });
    }
    Ok(())
}

impl Stage<'_> {
    /// `request`, by CONNECT and with TLS, to a trusted host that is allowed and has a rule too.
    fn scene<'a>(&self, request: &'a str) -> Scene<'a> {
        Scene {
            identity: Some(self.trusted.clone()),
            way: Way::Connect,
            request,
            rule: |policy, host| policy.allow_http(format!("GET {host}/open/**")).allow_host(host),
        }
    }

    fn client(&self, round: Round) -> Arc<Service> {
        Arc::clone(&self.clients[usize::from(round == ROUND)])
    }

    /// Has the actor of `round` play `scene` with a new server. `effect` is given what that heard.
    fn request(
        &mut self,
        round: Round,
        Scene { identity, way, request, rule }: &Scene<'_>,
        effect: impl Fn(&str) -> bool + Send + 'static,
    ) -> io::Result<AttemptId> {
        let (server, client) = (Service::server(identity.clone())?, self.client(round));
        if round == ROUND {
            self.agenda.amend(ROUND, |policy| rule(policy, format!("127.0.0.1:{}", server.port)));
        }
        let mut errands = self.errands.lock().unwrap_or_else(PoisonError::into_inner);
        let lend = act2("lend", client.port.to_string(), errands.len().to_string());
        let (identity, request) = (identity.clone(), (*request).to_owned());
        errands.push(Errand { port: server.port, way: *way, identity, request });
        Ok(self.agenda.attempt(round, [lend], move |_| {
            // The client serves for as long as an attempt needs it.
            let _ = &client;
            effect(&server.heard())
        }))
    }
}
