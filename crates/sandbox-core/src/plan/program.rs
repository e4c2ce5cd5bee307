//! Finding what a program needs in order to start.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::realpath::{Real, real_path, real_path_from};
use super::{Access, FileKind, Rule, profile, rule_for};
use crate::host::{self, path_from_bytes};

/// The kernel follows no longer a chain of interpreters.
const MAX_INTERPRETERS: usize = 5;

/// Where programs are looked for, and what no installation may take in.
pub(super) struct Search<'a> {
    pub(super) path: &'a OsStr,
    pub(super) cwd: &'a Path,
    pub(super) workspace: &'a Path,
    pub(super) home: Option<&'a Path>,
    /// Whether the profile reads the whole host.
    pub(super) is_open: bool,
}

impl Search<'_> {
    /// The packages that hold `program` and its interpreters.
    ///
    /// A command may have made a link or a script wherever `rules` let it write, so those can lead
    /// only to what is on `PATH`.
    pub(super) fn installation(&self, program: &OsStr, rules: &[Rule]) -> Vec<Real> {
        let is_writable = |path: &Path| rule_for(rules, path).access == Access::Write;
        let mut found = Vec::new();
        let mut next = vec![(PathBuf::from(program), true)];
        for _ in 0..MAX_INTERPRETERS {
            let Some((name, is_trusted)) = next.pop() else { break };
            let Some((launcher, real)) = self.find(&name) else { continue };
            let is_planted = real.links.iter().any(|link| is_writable(&link.path));
            let is_named = is_trusted || name.components().count() == 1;
            if (is_planted || !is_named) && !self.is_on_path(&real.path) {
                continue;
            }
            let is_system = profile::is_runtime(&launcher) && profile::is_runtime(&real.path);
            // Even the system's own script may name an interpreter that `PATH` finds elsewhere.
            if !(is_system && self.is_open) {
                let is_trusted = !is_writable(&real.path);
                next.extend(interpreter(&real.path).map(|name| (name, is_trusted)));
            }
            if is_system {
                continue;
            }
            found.extend(self.package(&real.path).iter().map(|dir| real_path(dir)));
            // Python finds a virtual environment from its launcher, not from its real file.
            let environment =
                launcher.ancestors().nth(2).filter(|dir| dir.join("pyvenv.cfg").is_file());
            found.extend(
                environment.map(real_path).filter(|dir| !self.is_wide(&dir.path) && !is_planted),
            );
            found.push(real);
        }
        found.retain(|real| real.kind != FileKind::Absent && !real.path.starts_with("/dev"));
        found
    }

    /// The path by which `name` would be executed, and where that leads.
    fn find(&self, name: &Path) -> Option<(PathBuf, Real)> {
        let dirs = match name.components().count() {
            1 => std::env::split_paths(self.path).collect(),
            _ => vec![PathBuf::new()],
        };
        let mut candidates = dirs.iter().map(|dir| self.cwd.join(dir).join(name));
        let launcher = candidates.find(|path| {
            path.metadata()
                .is_ok_and(|file| file.is_file() && host::ownership(&file).1 & 0o111 != 0)
        })?;
        let real = real_path_from(self.cwd, &launcher);
        Some((launcher, real))
    }

    fn is_on_path(&self, file: &Path) -> bool {
        let dirs = std::env::split_paths(self.path).filter(|dir| dir.is_absolute());
        profile::is_runtime(file)
            || dirs
                .filter(|dir| !dir.starts_with(self.workspace))
                .any(|dir| file.parent() == Some(&real_path(&dir).path))
    }

    /// The directories of the package that holds the real file `file`.
    fn package(&self, file: &Path) -> Vec<PathBuf> {
        let is_named = |dir: Option<&Path>, name: &str| dir.is_some_and(|dir| dir.ends_with(name));
        let is_module = |dir: &&Path| {
            let is_scope = |dir: &Path| {
                dir.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"@"))
            };
            let above =
                dir.parent().and_then(|up| if is_scope(up) { up.parent() } else { Some(up) });
            !is_scope(dir) && is_named(above, "node_modules")
        };
        // A version manager's shims are its `bin`.
        let in_bin = ["bin", "sbin", "shims"].iter().any(|name| is_named(file.parent(), name));
        let module = file.ancestors().skip(1).find(is_module);
        match module.or(file.ancestors().nth(2).filter(|_| in_bin)) {
            // It holds the user's data too.
            Some(dir) if dir.ends_with(".local") => vec![dir.join("bin"), dir.join("lib")],
            Some(dir) if !self.is_wide(dir) => vec![dir.to_owned()],
            _ => Vec::new(),
        }
    }

    /// Whether `dir` holds far more than one package.
    fn is_wide(&self, dir: &Path) -> bool {
        let shared = ["/tmp", "/var/tmp", "/private/tmp"].map(Path::new);
        self.home
            .into_iter()
            .chain([self.workspace])
            .chain(shared)
            .any(|inner| inner.starts_with(dir))
    }
}

/// What the kernel would start to run `file`, looking through `env`.
fn interpreter(file: &Path) -> Option<PathBuf> {
    let head = host::read_start(file, 4096)?;
    let Some(line) = head.strip_prefix(b"#!") else { return loader(&head) };
    let line = line.split(|&byte| byte == b'\n').next()?;
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let first = words.next()?;
    if !first.ends_with(b"/env") {
        return Some(path_from_bytes(first));
    }
    while let Some(word) = words.next() {
        match word.strip_prefix(b"-S").filter(|rest| !rest.is_empty()).unwrap_or(word) {
            b"-u" | b"--unset" | b"-C" | b"--chdir" => drop(words.next()),
            word if word.starts_with(b"-") || word.contains(&b'=') => {}
            word => return Some(path_from_bytes(word)),
        }
    }
    None
}

/// The dynamic loader that a 64-bit, little-endian ELF file names.
fn loader(head: &[u8]) -> Option<PathBuf> {
    const PT_INTERP: usize = 3;
    let number = |at: usize, size: usize| {
        let bytes = head.get(at..at.checked_add(size)?)?;
        Some(bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    };
    head.strip_prefix(b"\x7fELF\x02\x01")?;
    let (table, size, count) = (number(32, 4)?, number(54, 2)?, number(56, 2)?);
    let entry =
        (0..count).map(|n| table + n * size).find(|&at| number(at, 4) == Some(PT_INTERP))?;
    head.get(number(entry + 8, 4)?..)?.split(|&byte| byte == 0).next().map(path_from_bytes)
}
