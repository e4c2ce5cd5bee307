//! What each backend proves on this host.

use std::path::PathBuf;

use provebox_core::{Certificate, Control, Error, Inquiry, Report};
use serde::{Serialize, Serializer};

use crate::{Registry, runtime};

/// A request for a [`Diagnosis`], from [`Registry::doctor`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Doctor {
    registry: Registry,
    backend: Option<String>,
    fresh: bool,
}

/// What the backends prove on this host. It serializes to what `provebox doctor --json` prints.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The first of these backends that can run the default policy.
    pub default: Option<String>,
    /// Where certificates are kept, if anywhere.
    pub state_dir: Option<PathBuf>,
    /// The backends, in order of preference.
    pub backends: Vec<Report>,
}

impl Doctor {
    pub(crate) fn new(registry: Registry) -> Self {
        Doctor { registry, backend: None, fresh: false }
    }

    /// Looks at this backend alone. `auto` means all of them.
    pub fn backend(mut self, name: impl Into<String>) -> Self {
        self.backend = Some(name.into()).filter(|name| name != "auto");
        self
    }

    /// Runs the probes again, even where a certificate is kept.
    pub fn fresh(mut self, fresh: bool) -> Self {
        self.fresh = fresh;
        self
    }

    /// Examines the backends. It fails if the one named is not registered.
    pub async fn run(self) -> Result<Diagnosis, Error> {
        let state_dir = self.registry.host().state_dir;
        runtime::run(async move {
            let gate = &self.registry.gate;
            let names: Vec<&str> = match &self.backend {
                Some(name) => vec![name],
                None => gate.names().collect(),
            };
            let mut backends = Vec::new();
            for name in names {
                backends.push(
                    gate.report(name, &Inquiry::default(), state_dir.as_deref(), self.fresh)
                        .await?,
                );
            }
            let default = backends.iter().find(|report| runs_default_policy(report));
            Ok(Diagnosis {
                default: default.map(|report| report.backend.clone()),
                state_dir,
                backends,
            })
        })
        .await
    }

    /// The blocking twin of [`run`](Doctor::run).
    pub fn run_blocking(self) -> Result<Diagnosis, Error> {
        pollster::block_on(self.run())
    }
}

fn runs_default_policy(report: &Report) -> bool {
    report.certificate.as_ref().is_ok_and(|certificate| {
        Control::BASELINE.iter().all(|&control| certificate.verdict(control).state.holds())
    })
}

impl Serialize for Diagnosis {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Whole<'a> {
            default: &'a Option<String>,
            state_dir: Option<String>,
            backends: Vec<One<'a>>,
        }
        #[derive(Serialize)]
        struct One<'a> {
            name: &'a str,
            available: bool,
            reason: Option<String>,
            #[serde(serialize_with = "map_or_empty")]
            controls: Option<&'a Certificate>,
        }
        let backends = self.backends.iter().map(|Report { backend, certificate, .. }| One {
            name: backend,
            available: certificate.is_ok(),
            reason: certificate.as_ref().err().map(ToString::to_string),
            controls: certificate.as_ref().ok(),
        });
        let state_dir = self.state_dir.as_ref().map(|dir| dir.to_string_lossy().into_owned());
        Whole { default: &self.default, state_dir, backends: backends.collect() }
            .serialize(serializer)
    }
}

fn map_or_empty<S: Serializer>(
    certificate: &Option<&Certificate>,
    to: S,
) -> Result<S::Ok, S::Error> {
    to.collect_map(certificate.iter().flat_map(|certificate| certificate.verdicts()))
}
