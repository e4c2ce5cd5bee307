//! A whole policy as bytes, for another process of the same version. Unlike a policy file, this keeps
//! what files have said of it, and paths that are not text.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Openings, PathRule, Place, Policy, Profile, Site, Variable};
use crate::{Control, Error, Limits, Network};

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Packed {
    profile: Option<Profile>,
    files: Vec<OsString>,
    backend: Option<String>,
    backend_site: Option<Site>,
    image: Option<String>,
    workspace: Option<Place>,
    cwd: Option<Place>,
    scratch: Option<Place>,
    paths: Vec<PathRule>,
    network: Option<String>,
    openings: Openings,
    env: Vec<(OsString, Variable)>,
    #[serde(with = "PackedLimits")]
    limits: Limits,
    waived: BTreeSet<Control>,
    required: BTreeSet<Control>,
    trace: Option<bool>,
    checkpoint: Option<bool>,
}

#[derive(Deserialize, Serialize)]
#[serde(remote = "Limits", deny_unknown_fields)]
struct PackedLimits {
    timeout: Option<Duration>,
    max_output: Option<u64>,
    keep_output: Option<u64>,
    cpu_time: Option<Duration>,
    total_cpu_time: Option<Duration>,
    memory: Option<u64>,
    address_space: Option<u64>,
    file_size: Option<u64>,
    processes: Option<u64>,
}

/// A [`Place`]'s path and file.
#[derive(Deserialize, Serialize)]
pub(super) struct PackedPlace(OsString, Option<OsString>);

impl Policy {
    /// All of it but its callbacks and the values of its secrets.
    #[doc(hidden)]
    pub fn pack(&self) -> Vec<u8> {
        let it = self.clone();
        let packed = Packed {
            profile: it.profile,
            files: it.files.into_iter().map(OsString::from).collect(),
            backend: it.backend,
            backend_site: it.backend_site,
            image: it.image,
            workspace: it.workspace,
            cwd: it.cwd,
            scratch: it.scratch,
            paths: it.paths,
            network: it.network.map(|mode| mode.name().to_owned()),
            openings: it.openings,
            env: it.env.into_iter().collect(),
            limits: it.limits,
            waived: it.waived,
            required: it.required,
            trace: it.trace,
            checkpoint: it.checkpoint,
        };
        serde_json::to_vec(&packed).expect("it has no odd keys")
    }

    /// The policy that [`pack`](Policy::pack) was given.
    #[doc(hidden)]
    pub fn unpack(bytes: &[u8]) -> Result<Self, Error> {
        let it: Packed = serde_json::from_slice(bytes).map_err(|error| {
            Error::invalid(format!("this policy is from another version ({error}); make it again"))
        })?;
        Ok(Policy {
            profile: it.profile,
            files: it.files.into_iter().map(PathBuf::from).collect(),
            backend: it.backend,
            backend_site: it.backend_site,
            image: it.image,
            workspace: it.workspace,
            cwd: it.cwd,
            scratch: it.scratch,
            paths: it.paths,
            network: it.network.as_deref().map(str::parse::<Network>).transpose()?,
            openings: it.openings,
            judge: None,
            env: it.env.into_iter().collect(),
            limits: it.limits,
            waived: it.waived,
            required: it.required,
            trace: it.trace,
            checkpoint: it.checkpoint,
        })
    }
}

impl From<Place> for PackedPlace {
    fn from(Place { path, file }: Place) -> Self {
        PackedPlace(path.into(), file.map(|file| file.as_os_str().into()))
    }
}

impl From<PackedPlace> for Place {
    fn from(PackedPlace(path, file): PackedPlace) -> Self {
        Place { path: path.into(), file: file.map(|file| PathBuf::from(file).into()) }
    }
}
