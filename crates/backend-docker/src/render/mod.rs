//! From a plan to a container, and the recipe for the init inside.

mod layout;
pub(crate) mod paths;
mod podman;
mod spec;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};

use provebox_core::text::word;
use provebox_core::{FileKind, Network, Origin, Plan, Routes, SpawnError};
use provebox_egress::{Proxy, ports_inside};
use provebox_linux::frame::MAX_PORTS;
use provebox_linux::landlock::{self, ABI_REFER, Rights, System};
use provebox_linux::limits::{Sampled, TreeLimits};
use provebox_linux::view::{Item, View};
use provebox_linux::{Arrange, Isolate, Node, Parts, Piece, Recipe, network, seccomp};

pub(crate) use self::layout::{Layout, Mount};
pub(crate) use self::spec::Particulars;
use crate::image::Image;

/// Where the relay and the init are in a container.
const OWN: &str = "/.provebox";
/// Where they are on the stage.
pub(crate) const PROGRAMS: &str = "programs";
const LEAST_MEMORY: u64 = 6 << 20;
/// For an image that sets no `PATH`.
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What rendering needs to know of the host and the engine.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    /// The Landlock ABI of the engine's kernel, or 0.
    pub(crate) landlock_abi: u32,
    /// Who the caller is inside a container.
    pub(crate) user: User,
    pub(crate) hostname: Option<String>,
    pub(crate) image: Image,
    /// The directories that the default read of `/` shows.
    pub(crate) system: BTreeSet<PathBuf>,
    /// The real path of the home directory, for the empty image.
    pub(crate) home: Option<PathBuf>,
    /// The host's mount points.
    pub(crate) mounts: BTreeMap<PathBuf, FileKind>,
    pub(crate) is_podman: bool,
    /// Whether a container's root is an ordinary user of the host.
    pub(crate) is_rootless: bool,
    /// Whether the host's paths are Windows paths.
    pub(crate) drive_letters: bool,
    /// Whether a terminal of the host can be mounted. Otherwise its bytes travel through pipes.
    pub(crate) shares_terminals: bool,
    /// The plan's limit on memory, if the engine can give it.
    pub(crate) memory: Option<u64>,
    /// Likewise on processes.
    pub(crate) processes: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct User {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(crate) groups: Vec<u32>,
}

/// How one command is confined.
#[derive(Debug)]
pub(crate) struct Rendering {
    facts: Facts,
    network: Network,
    routes: Routes,
    pub(crate) layout: Layout,
    /// The engine's own mounts that it is to make read-only.
    sealed: Vec<String>,
    temp_size: Option<u64>,
    /// What the init does. A `Verify` step's identity, if it has one, is yet to be filled in.
    pub(crate) recipe: Recipe,
}

/// The container and the recipe that enforce `plan`.
pub(crate) fn render(plan: &Plan, facts: Facts) -> Result<Rendering, SpawnError> {
    if facts.memory.is_some_and(|bytes| bytes < LEAST_MEMORY) {
        return Err(unsupported("start a container in less than 6 MiB; raise --memory"));
    }
    let relocated = facts.drive_letters.then(|| plan.relocated(paths::inside)).transpose()?;
    let plan = relocated.as_ref().unwrap_or(plan);
    network::check_sockets(plan, facts.landlock_abi, provebox_linux::broker::Support::None(""))?;
    if ports_inside(plan.routes()).len() > MAX_PORTS {
        return Err(unsupported(&format!("relay more than {MAX_PORTS} ports; allow fewer")));
    }
    let View { mut items, mut private, mut temp } = View::of(plan);
    // A plan for macOS has no rule for /tmp, which is a link there.
    let tmp = Path::new("/tmp");
    if plan.rule_for(tmp).origin == Origin::Default {
        items.insert(tmp, Item::Temp);
        private.push((tmp, Rights::Write));
        temp = tmp;
    }
    // `/dev/stdin` may lead there.
    private.push((Path::new(OWN), Rights::Read));
    let mut layout = Layout::of(plan, items, &facts)?;
    layout.mounts.keys().try_for_each(|path| paths::text(path).map(drop))?;

    let arrange = Vec::from_iter(layout.mounts.iter().filter_map(|(path, mount)| {
        let identity = match mount {
            Mount::Host { .. } | Mount::Alias(_) => Some((0, 0)),
            Mount::Staged { .. } => None,
            Mount::Temp | Mount::Device => return None,
        };
        Some(Arrange::Verify { path: path.clone(), identity })
    }));
    let ruleset = (facts.landlock_abi >= ABI_REFER).then(|| {
        let in_image = (!facts.image.is_empty).then(|| plan.with_readable_root());
        let plan = in_image.as_ref().unwrap_or(plan);
        landlock::ruleset(plan, facts.landlock_abi, System::Private, &private)
    });
    let mut environment = plan.environment(temp);
    if let Some(proxy) = Proxy::inside(plan.routes()) {
        proxy.announce(plan.routes(), &mut environment);
    }
    adapt(&mut environment, &facts)?;
    let recipe = Parts {
        plan,
        isolate: vec![Isolate::CloseInherited, Isolate::AdoptOrphans],
        arrange,
        // The relay carries the connections, and the engine makes the cgroups.
        routes: None,
        tree: &TreeLimits {
            sampled: Sampled::of(plan, facts.memory.is_some(), facts.processes.is_some()),
            ..TreeLimits::default()
        },
        broker: None,
        ruleset,
        has_terminal: facts.shares_terminals && plan.terminal().is_some(),
        filter: seccomp::common(facts.landlock_abi),
        environment,
    }
    .assemble();

    layout.stage.insert(PROGRAMS.into(), Node::Directory(0o555));
    layout.mounts.insert(OWN.into(), Mount::Staged { name: PROGRAMS.into(), writable: false });
    let mut sealed = sealed(&layout, &facts.image)?;
    if facts.is_podman {
        sealed = podman::sealed(sealed, &layout, &facts);
    }
    Ok(Rendering {
        facts,
        network: plan.network(),
        routes: plan.routes().clone(),
        temp_size: plan.temp_size(),
        layout,
        sealed,
        recipe,
    })
}

/// Puts the image's variables beneath the plan's.
fn adapt(env: &mut BTreeMap<OsString, OsString>, facts: &Facts) -> Result<(), SpawnError> {
    if let Some(home) = env.get_mut(OsStr::new("HOME")).filter(|_| facts.drive_letters) {
        *home = paths::inside(Path::new(home))?.into();
    }
    let own = facts.image.env.iter().filter_map(|pair| pair.split_once('='));
    for (name, value) in own.chain([("PATH", USUAL_PATH)]) {
        env.entry(name.into()).or_insert(value.into());
    }
    Ok(())
}

/// Root owns what is in `/dev` and `/proc`, and a mode that it sets in `/proc` changes for the
/// whole machine. An image's volumes would take writes and throw them away.
fn sealed(layout: &Layout, image: &Image) -> Result<Vec<String>, SpawnError> {
    let mut sealed = vec!["/dev".to_owned(), "/proc".to_owned()];
    // With cgroup v1 that is a writable file system of root's, too.
    let cgroups = Path::new("/sys/fs/cgroup");
    if !layout.mounts.contains_key(cgroups) {
        sealed.push(cgroups.display().to_string());
    }
    for volume in image.volumes.iter().map(|path| format!("/{}", path.trim_matches('/'))) {
        if layout.mounts.contains_key(Path::new(&volume)) {
            continue;
        }
        if let Some((dir, Mount::Host { .. } | Mount::Staged { .. })) =
            layout.above(Path::new(&volume))
        {
            let (dir, volume) = (word(dir), word(&volume));
            return Err(unsupported(&format!(
                "show {dir} whole, since the image has a volume at {volume}; grant that too"
            )));
        }
        sealed.push(volume);
    }
    Ok(sealed)
}

fn unsupported(what: &str) -> SpawnError {
    SpawnError::Unsupported(format!("Docker cannot {what}, or use another backend"))
}

impl fmt::Display for Rendering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Facts { image, user: User { uid, gid, .. }, .. } = &self.facts;
        let image = if image.is_empty { "an empty image".into() } else { word(&image.id) };
        let network = if self.network == Network::Open { "the host's" } else { "no" };
        writeln!(f, "a container of {image}, read-only, as {uid}:{gid}, with {network} network")?;
        if !self.routes.is_empty() {
            writeln!(f, "  relay {}", self.routes)?;
        }
        for (what, most) in
            [("bytes of memory", self.facts.memory), ("processes", self.facts.processes)]
        {
            most.iter().try_for_each(|most| writeln!(f, "  allow {most} {what}"))?;
        }
        for (path, node) in &self.layout.stage {
            writeln!(f, "  {}", Piece::Stage(path.clone(), node.clone()))?;
        }
        let mode = |writable: &bool| if *writable { "writable" } else { "read-only" };
        for (path, mount) in &self.layout.mounts {
            let path = word(path);
            match mount {
                Mount::Host { writable } => writeln!(f, "  mount {path} {}", mode(writable)),
                Mount::Staged { name, writable } => {
                    writeln!(f, "  mount staged {} at {path} {}", word(name), mode(writable))
                }
                Mount::Temp => writeln!(f, "  mount a new {path} writable"),
                Mount::Alias(source) => writeln!(f, "  mount {} at {path}", word(source)),
                Mount::Device => writeln!(f, "  pass the device {path}"),
            }?;
        }
        self.sealed.iter().try_for_each(|path| writeln!(f, "  make {} read-only", word(path)))?;
        write!(f, "{}", self.recipe)
    }
}
