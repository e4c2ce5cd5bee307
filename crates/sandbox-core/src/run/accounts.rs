//! Names for a user and a group that the host's files do not list.
//!
//! Such a user has none, or gets one from a directory service whose socket no sandbox can reach.
//! Either way `ssh`, `whoami` and the JVM would find nobody. So a backend with mounts shows a copy
//! of the file with one more line.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::{Access, Plan, Scratch, host, plan};

/// Files larger than this are left as they are.
const LARGEST: u64 = 4 << 20;

/// The copies that one run is shown.
pub(crate) struct Accounts {
    /// The real path of each original, and its copy.
    pub(super) copies: Vec<(PathBuf, PathBuf)>,
    pub(super) name: String,
    _dir: Scratch,
}

impl Accounts {
    /// Makes them, if they are needed and can be made. Without them the run still works.
    pub(super) fn of(plan: &Plan) -> Option<Accounts> {
        let uid = host::uid();
        if !cfg!(target_os = "linux") || uid == 0 || plan.image().is_some() {
            return None;
        }
        let read = |file| {
            host::read_start(Path::new(file), LARGEST).filter(|text| (text.len() as u64) < LARGEST)
        };
        let users = read("/etc/passwd").filter(|text| !lists(text, uid))?;
        let var = |name| plan.command.env.get(OsStr::new(name)).and_then(|value| value.to_str());
        let plain = |name| var(name).filter(|text| !text.contains([':', '\n']));
        let name = unused(&users, [plain("USER"), plain("LOGNAME")], uid);
        let (gid, home, shell) =
            (host::gid(), plain("HOME").unwrap_or("/tmp"), plain("SHELL").unwrap_or("/bin/sh"));
        let user = ("/etc/passwd", users, format!("{name}:x:{uid}:{gid}:{name}:{home}:{shell}\n"));
        let group = read("/etc/group").filter(|text| !lists(text, gid)).map(|groups| {
            let line = format!("{}:x:{gid}:\n", unused(&groups, [Some(&name), None], gid));
            ("/etc/group", groups, line)
        });

        // No command can write there, so none can swap a copy for a link before it is mounted.
        let dir = Scratch::new_in(plan.state_dir()?).ok()?;
        let mut copies = Vec::new();
        for (file, mut text, line) in [user].into_iter().chain(group) {
            let original = plan::canonical(Path::new(file)).ok()?;
            if plan.rule_for(&original).access == Access::Read {
                text.extend(text.last().is_some_and(|&last| last != b'\n').then_some(b'\n'));
                text.extend(line.bytes());
                let copy = dir.path().join(Path::new(file).file_name()?);
                std::fs::write(&copy, text).ok()?;
                copies.push((original, copy));
            }
        }
        Some(Accounts { copies, name, _dir: dir })
    }
}

/// The field `index` of each line.
fn column(table: &[u8], index: usize) -> impl Iterator<Item = &[u8]> {
    let lines = table.split(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"#"));
    lines.filter_map(move |line| line.split(|&byte| byte == b':').nth(index))
}

fn lists(table: &[u8], id: u32) -> bool {
    let id = id.to_string();
    column(table, 2).any(|field| field == id.as_bytes())
}

/// The first of `names` that can be an entry's and is nobody's yet, or one made from `id`.
fn unused(table: &[u8], names: [Option<&str>; 2], id: u32) -> String {
    let is_free = |name: &&str| {
        name.starts_with(|first: char| first.is_alphanumeric() || first == '_')
            && column(table, 0).all(|taken| taken != name.as_bytes())
    };
    names.into_iter().flatten().find(is_free).map_or_else(|| format!("user{id}"), str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &[u8] = b"root:x:0:0::/root:/bin/sh\n#old:x:7:7::/:\n\nsvc:x:100:7::/:\n+";

    #[test]
    fn only_an_entrys_own_id_counts() {
        assert_eq!([0, 100, 7, 10].map(|id| lists(TABLE, id)), [true, true, false, false]);
    }

    #[test]
    fn a_name_that_is_taken_or_special_is_passed_over() {
        assert_eq!(unused(TABLE, [Some("root"), Some("dev")], 5), "dev");
        assert_eq!(unused(TABLE, [Some("+dev"), Some("")], 5), "user5");
    }
}
