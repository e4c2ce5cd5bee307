//! Where this process may make a cgroup.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::systemd;
use crate::limits::{Allotment, Home};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Controller {
    Memory,
    Pids,
}

impl Controller {
    pub(super) fn name(self) -> &'static str {
        match self {
            Controller::Memory => "memory",
            Controller::Pids => "pids",
        }
    }
}

/// This process's place in one hierarchy.
#[derive(Debug, PartialEq, Eq)]
struct Place {
    /// As v1 lists them. For v2 it is empty.
    controllers: String,
    mount: PathBuf,
    own: PathBuf,
}

pub(super) struct Hierarchies(Vec<Place>);

impl Hierarchies {
    pub(super) fn current() -> Self {
        let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        Hierarchies::parse(&read("/proc/self/cgroup"), &read("/proc/self/mountinfo"))
    }

    fn parse(memberships: &str, mounts: &str) -> Self {
        let place = |membership: &str| {
            let (controllers, path) = membership.split_once(':')?.1.split_once(':')?;
            // A later mount covers an earlier one.
            mounts.lines().rev().find_map(|line| {
                let (front, back) = line.split_once(" - ")?;
                let (mut front, mut back) = (front.split(' ').skip(3), back.split(' '));
                let (root, mount) = (front.next()?, Path::new(front.next()?));
                let is_it = match (back.next()?, back.nth(1)?) {
                    ("cgroup2", _) => controllers.is_empty(),
                    ("cgroup", options) => controllers.split(',').all(|c| lists(options, ',', c)),
                    _ => false,
                };
                let rest = Path::new(path).strip_prefix(root).ok().filter(|_| is_it)?;
                let (controllers, own) = (controllers.into(), mount.iter().chain(rest).collect());
                (!rest.starts_with("..")).then(|| Place { controllers, mount: mount.into(), own })
            })
        };
        Hierarchies(memberships.lines().filter_map(place).collect())
    }

    /// Where one cgroup can have all of `wanted`.
    pub(super) fn home(&self, wanted: &[Controller]) -> Option<Home> {
        let has = |list: &str, separator| wanted.iter().all(|c| lists(list, separator, c.name()));
        if let Some(Place { own, .. }) = self.0.iter().find(|place| has(&place.controllers, ',')) {
            return is_ours(own).then(|| Home::V1(own.clone()));
        }
        let Place { mount, own, .. } = self.unified()?;
        let offers = |dir: &Path| has(&read(dir, "cgroup.controllers"), ' ');
        // A cgroup that holds processes cannot hand controllers down, unless it is the root. So
        // the new one is usually a sibling of ours.
        let is_parent = |dir: &Path| {
            !dir.join("cgroup.type").exists()
                || read(dir, "cgroup.procs").is_empty() && read(dir, "cgroup.type") == "domain"
        };
        let mut above = own.ancestors().take_while(|dir| dir.starts_with(mount));
        let home = match above.find(|dir| offers(dir) && is_parent(dir) && is_ours(dir)) {
            Some(dir) => Home::V2(dir.into()),
            None => Home::Systemd(systemd::manager(mount).filter(|dir| offers(dir))?),
        };
        // Going there must not shed a quota that the caller is under.
        let has_quota = |dir| read(dir, "cpu.max").starts_with(|c: char| c.is_ascii_digit());
        let sheds_quota = self.left_for(&home).any(has_quota);
        (!sheds_quota).then_some(home)
    }

    /// The cgroups for these limits, leaving out what has no home.
    pub(super) fn allot(&self, memory: Option<u64>, processes: Option<u64>) -> Vec<Allotment> {
        let of_memory = memory.and_then(|_| self.home(&[Controller::Memory]));
        let of_pids = processes.and_then(|_| self.home(&[Controller::Pids]));
        let shared = of_memory.as_ref().and(of_pids.as_ref());
        let shared = shared.and_then(|_| self.home(&[Controller::Memory, Controller::Pids]));
        // A process is in only one cgroup of v2.
        let is_v1 = |home: &Home| matches!(home, Home::V1(_));
        let of_pids = of_pids.filter(|home| is_v1(home) || of_memory.as_ref().is_none_or(is_v1));
        let homes = match shared {
            Some(_) => [(shared, memory, processes), (None, None, None)],
            None => [(of_memory, memory, None), (of_pids, None, processes)],
        };
        let allot = |(home, memory, processes): (Option<Home>, _, _)| {
            let home = home?;
            // Nor may going there raise a limit that the caller is under.
            let least = |asked: Option<u64>, file| {
                let left = self.left_for(&home).filter_map(|dir| read(dir, file).parse().ok());
                left.chain(asked).min()
            };
            let (memory, processes) = (least(memory, "memory.max"), least(processes, "pids.max"));
            Some(Allotment { home, memory, processes })
        };
        homes.into_iter().filter_map(allot).collect()
    }

    fn unified(&self) -> Option<&Place> {
        self.0.iter().find(|place| place.controllers.is_empty())
    }

    /// The cgroups that hold us, and would not hold a new one in `home`.
    fn left_for<'a>(&'a self, home: &'a Home) -> impl Iterator<Item = &'a Path> {
        let place = self.unified().filter(|_| !matches!(home, Home::V1(_)));
        let above = place.into_iter().flat_map(|place| place.own.ancestors());
        above.take_while(|dir| !home.dir().starts_with(dir))
    }
}

/// Opening tells of a sandbox around us too, which `access` does not.
fn is_ours(dir: &Path) -> bool {
    rustix::fs::access(dir, rustix::fs::Access::WRITE_OK).is_ok()
        && File::options().write(true).open(dir.join("cgroup.procs")).is_ok()
}

/// Empty if it cannot be read.
pub(super) fn read(dir: &Path, file: &str) -> String {
    fs::read_to_string(dir.join(file)).unwrap_or_default().trim().to_owned()
}

pub(super) fn lists(list: &str, separator: char, name: &str) -> bool {
    list.split(separator).any(|entry| entry == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_found_through_the_mount_that_shows_it() {
        let mounts = "1 0 0:1 /box /c/mem rw - cgroup cgroup rw,memory\n\
                      2 0 0:2 /other /c/pids rw - cgroup cgroup rw,pids\n\
                      3 0 0:3 / /c/unified rw shared:4 - cgroup2 none rw\n";
        let places = Hierarchies::parse("4:memory:/box/a:b\n3:pids:/box\n0::/\n", mounts).0;
        let found: Vec<_> =
            places.iter().map(|p| (&*p.controllers, p.own.to_str().unwrap())).collect();
        assert_eq!(found, [("memory", "/c/mem/a:b"), ("", "/c/unified")]);
        assert_eq!(Hierarchies::parse("0::/../outside\n", mounts).0, []);
    }

    #[test]
    fn a_sibling_in_v2_keeps_the_callers_bounds() {
        let top = tempfile::tempdir().unwrap();
        let (slice, own) = (top.path().join("slice"), top.path().join("slice/own"));
        fs::create_dir_all(&own).unwrap();
        for (dir, procs) in [(&slice, ""), (&own, "7")] {
            fs::write(dir.join("cgroup.controllers"), "cpu memory pids\n").unwrap();
            fs::write(dir.join("cgroup.type"), "domain\n").unwrap();
            fs::write(dir.join("cgroup.procs"), procs).unwrap();
            fs::write(dir.join("cpu.max"), "max 100000\n").unwrap();
        }
        fs::write(own.join("memory.max"), "5000\n").unwrap();
        fs::write(own.join("pids.max"), "max\n").unwrap();
        let mounts = format!("1 0 0:1 / {} rw - cgroup2 none rw", top.path().display());
        let hierarchies = Hierarchies::parse("0::/slice/own", &mounts);
        let of =
            |memory, processes| [Allotment { home: Home::V2(slice.clone()), memory, processes }];
        assert_eq!(hierarchies.allot(Some(100), None), of(Some(100), None));
        assert_eq!(hierarchies.allot(Some(9000), Some(3)), of(Some(5000), Some(3)));
        assert_eq!(hierarchies.allot(None, Some(3)), of(Some(5000), Some(3)));
        fs::write(own.join("cpu.max"), "50000 100000\n").unwrap();
        assert_eq!(hierarchies.allot(Some(100), None), []);
    }
}
