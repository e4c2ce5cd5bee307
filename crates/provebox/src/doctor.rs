//! What each backend proves on this host.

use std::path::PathBuf;

use provebox_core::{BackendReport, Certificate, Control, Error, Inquiry};
use serde::{Serialize, Serializer};

use crate::{Registry, runtime};

/// A request for a [`Diagnosis`], from [`Registry::doctor`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Doctor {
    registry: Registry,
    backend: Option<String>,
    inquiry: Inquiry,
    fresh: bool,
    announce: fn(&str, usize, usize),
}

/// What the backends prove on this host. It serializes to what `provebox doctor --json` prints.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Which of these backends would run the default policy.
    pub default: Option<String>,
    /// Where certificates are kept, if anywhere.
    pub state_dir: Option<PathBuf>,
    /// The backends, in order of preference.
    pub backends: Vec<BackendReport>,
}

impl Doctor {
    pub(crate) fn new(registry: Registry) -> Self {
        Doctor {
            registry,
            backend: None,
            inquiry: Inquiry::of_everything(),
            fresh: false,
            announce: |_, _, _| {},
        }
    }

    /// Leaves `limit` unverified, to save the time that its probe takes.
    #[doc(hidden)]
    pub fn without(mut self, limit: Control) -> Self {
        self.inquiry.limits.remove(&limit);
        self
    }

    /// Calls `announce` before each backend is examined, with its name, its number from 1, and how
    /// many there are. It must not block.
    #[doc(hidden)]
    pub fn announcing(mut self, announce: fn(&str, usize, usize)) -> Self {
        self.announce = announce;
        self
    }

    /// Looks at this backend alone. `auto` means all of them.
    pub fn backend(mut self, name: impl Into<String>) -> Self {
        self.backend = Some(name.into()).filter(|name| name != "auto");
        self
    }

    /// Examines the backends that run images with this image.
    pub fn image(mut self, name: impl Into<String>) -> Self {
        self.inquiry.image = Some(name.into());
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
            for (index, name) in names.iter().enumerate() {
                (self.announce)(name, index + 1, names.len());
                backends.push(
                    gate.report(name, &self.inquiry, state_dir.as_deref(), self.fresh).await?,
                );
            }
            let is_image = |report: &BackendReport| gate.runs_images(&report.backend);
            let wants_image = self.inquiry.image.is_some()
                || backends.iter().all(|report| is_image(report) || report.certificate.is_err());
            let mut candidates = backends.iter().filter(|report| is_image(report) == wants_image);
            let default = candidates.find(|report| report.runs_default_policy());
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
        let backends =
            self.backends.iter().map(|BackendReport { backend, certificate, .. }| One {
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
