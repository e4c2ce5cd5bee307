//! Copies of the system's ssh settings that belong to the user.
//!
//! In an ordinary user's namespace root's files belong to nobody, and ssh refuses to include such a
//! file. So a backend with mounts shows a copy in the place of each.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::{Access, Plan, host, plan};

const FILES: [&str; 2] = ["/etc/ssh/ssh_config", "/etc/crypto-policies/back-ends/openssh.config"];
const DIRECTORY: &str = "/etc/ssh/ssh_config.d";
/// Larger files, and those past this many, are left as they are.
const LARGEST: u64 = 1 << 20;
const MOST: usize = 32;

/// The real path of each original, and its copy. Without them the run still works.
pub(super) fn copies(plan: &Plan) -> Vec<(PathBuf, PathBuf)> {
    let is_needed = host::uid() != 0
        && plan.image().is_none()
        && plan.rule_for(FILES[0]).access == Access::Read;
    let Some(dir) = plan.state_dir().filter(|_| is_needed) else { return Vec::new() };
    let included = fs::read_dir(DIRECTORY).into_iter().flatten().flatten().map(|it| it.path());
    let files = FILES.map(PathBuf::from).into_iter().chain(included).take(MOST);
    let originals = files.filter_map(|file| plan::canonical(&file).ok());
    let readable = originals.filter(|file| plan.rule_for(file).access == Access::Read);
    readable.filter_map(|file| copy(&file, &dir.join("ssh")).map(|copy| (file, copy))).collect()
}

/// A copy is named after its original's stamp, so it is made once.
fn copy(original: &Path, dir: &Path) -> Option<PathBuf> {
    let is_sound = |it: &fs::Metadata| it.is_file() && it.uid() == 0 && it.mode() & 0o026 == 0o004;
    let file = original.metadata().ok().filter(is_sound).filter(|it| it.len() < LARGEST)?;
    let mut stamp = DefaultHasher::new();
    (original, file.ino(), file.len(), file.ctime(), file.ctime_nsec()).hash(&mut stamp);
    let copy = dir.join(format!("{:016x}", stamp.finish()));
    if !copy.is_file() {
        host::make_private_dir(dir, true).ok()?;
        let draft = dir.join(format!("draft-{:016x}", fastrand::u64(..)));
        let mut options = fs::File::options();
        let mut new = options.write(true).create_new(true).mode(0o444).open(&draft).ok()?;
        let written = fs::read(original).and_then(|text| new.write_all(&text));
        // Not a rename, which would take the mounts of a run that has just made the same copy.
        let _ = written.and_then(|()| fs::hard_link(&draft, &copy));
        let _ = fs::remove_file(draft);
    }
    copy.is_file().then_some(copy)
}
