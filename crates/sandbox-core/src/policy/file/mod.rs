//! Policy files, and what they extend.

mod keys;
mod read;
#[cfg(test)]
mod schema;
mod source;
#[cfg(all(test, unix))]
mod tests;
mod write;

use std::path::{Path, PathBuf};

pub(crate) use self::source::Site;
pub use self::source::Source;
pub use self::write::PolicyText;
use super::{Policy, Profile};
use crate::plan::real_path;
use crate::text::{self, show};
use crate::{Error, Host};

const MAX_FILES: usize = 64;

impl Policy {
    /// Reads a policy file and those that it extends. No command under the policy can change them.
    ///
    /// Relative paths in a file start at the workspace, and a grant on a path that does not exist
    /// is skipped. The builder's methods add to the result.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        Policy::from_files(&[path])
    }

    /// Reads several policy files, each as an extension of those before it.
    pub fn from_files(paths: &[impl AsRef<Path>]) -> Result<Self, Error> {
        match paths {
            [] => Ok(Policy::default()),
            _ => Loader::new(&Host::without_state()).files(paths),
        }
    }

    /// Reads the text of a policy file.
    ///
    /// ```
    /// # use provebox_core::Policy;
    /// let policy = Policy::from_toml("extends = 'hermetic'\nfiles.read = ['src']")?;
    /// # Ok::<(), provebox_core::Error>(())
    /// ```
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        Loader::new(&Host::without_state()).text(text)
    }

    /// Rests this policy on a profile: a built-in one, `NAME.toml` in
    /// `$XDG_CONFIG_HOME/provebox/profiles`, or the file at a path. What this policy says wins,
    /// except that a built-in profile takes the place of the one that it had.
    pub fn extends(self, profile: &str) -> Result<Self, Error> {
        Loader::new(&Host::without_state()).beneath(self, profile)
    }
}

/// Reads each file of one policy once, and lays it over those that it extends.
struct Loader<'a> {
    host: &'a Host,
    policy: Policy,
    /// The real paths of the files that are being read, outermost first.
    open: Vec<PathBuf>,
    seen: Vec<PathBuf>,
    rules: usize,
}

impl<'a> Loader<'a> {
    fn new(host: &'a Host) -> Self {
        Loader { host, policy: Policy::default(), open: Vec::new(), seen: Vec::new(), rules: 0 }
    }

    fn files(mut self, paths: &[impl AsRef<Path>]) -> Result<Policy, Error> {
        for path in paths {
            let path = self.absolute(path.as_ref(), None)?;
            self.add_file(real_path(&path).path, &Source::read(&path)?)?;
        }
        Ok(self.policy)
    }

    fn text(mut self, text: &str) -> Result<Policy, Error> {
        self.add(&Source::new(Path::new("<policy>"), text.as_bytes())?, None)?;
        Ok(self.policy)
    }

    fn beneath(mut self, policy: Policy, name: &str) -> Result<Policy, Error> {
        if let Some((real, source)) = self.find(name, None)? {
            self.add_file(real, &source)?;
        }
        let profile = self.policy.profile.or(policy.profile);
        Ok(Policy { profile, ..policy.over(self.policy) })
    }

    fn add_file(&mut self, real: PathBuf, source: &Source) -> Result<(), Error> {
        self.seen.push(real.clone());
        self.policy.files.push(source.name.to_path_buf());
        self.open.push(real.clone());
        // A pipe lies in no directory.
        self.add(source, real.parent().filter(|_| real.is_file()))?;
        self.open.pop();
        Ok(())
    }

    fn add(&mut self, source: &Source, dir: Option<&Path>) -> Result<(), Error> {
        let stated = read::read(source, &mut self.rules)?;
        for (name, span) in stated.extends {
            let blame = |error| source.blame(span, format_args!("extends: {error}"));
            if let Some((real, base)) = self.find(&name, dir).map_err(blame)? {
                self.add_file(real, &base)?;
            }
        }
        self.policy = stated.policy.over(std::mem::take(&mut self.policy));
        Ok(())
    }

    /// The real path and the text of the file for `name`, if that is still to be read. A built-in
    /// name comes first, so that no file can change what it means. A user's `agent` may be older than
    /// ours, so it wins, and can itself extend ours.
    fn find(&mut self, name: &str, dir: Option<&Path>) -> Result<Option<(PathBuf, Source)>, Error> {
        let is_users = |profile: &Profile| {
            let is_open = |file: PathBuf| self.open.contains(&real_path(&file).path);
            *profile == Profile::Agent && self.user_profile(name).is_ok_and(|file| !is_open(file))
        };
        if let Some(profile) = Profile::named(name).filter(|it| !is_users(it)) {
            return match self.policy.profile.replace(profile).filter(|&other| other != profile) {
                None => Ok(None),
                Some(other) => Err(Error::invalid(format!(
                    "this policy rests on `{}` already, and can have only one built-in profile",
                    other.name()
                ))),
            };
        }
        let path = match name.contains(std::path::is_separator) || name.ends_with(".toml") {
            true => self.absolute(Path::new(name), dir)?,
            false => self.user_profile(name)?,
        };
        let real = real_path(&path).path;
        if let Some(start) = self.open.iter().position(|open| *open == real) {
            let cycle: Vec<String> = self.open[start..].iter().chain([&real]).map(show).collect();
            let cycle = cycle.join(" -> ");
            return Err(Error::invalid(format!("this is a cycle, {cycle}; remove one step")));
        }
        if self.seen.len() >= MAX_FILES {
            return Err(Error::invalid(format!("more than {MAX_FILES} files; merge some of them")));
        }
        if self.seen.contains(&real) {
            return Ok(None);
        }
        Ok(Some((real, Source::read(&path)?)))
    }

    fn user_profile(&self, name: &str) -> Result<PathBuf, Error> {
        let dir = self.host.base_dir("XDG_CONFIG_HOME", ".config");
        let dir = dir.map(|dir| dir.join("provebox/profiles"));
        let file = dir.as_ref().map(|dir| dir.join(format!("{name}.toml")));
        file.clone().filter(|file| file.symlink_metadata().is_ok()).ok_or_else(|| {
            let entries = dir.iter().flat_map(std::fs::read_dir).flatten().flatten();
            let stem = |name: String| name.strip_suffix(".toml").map(str::to_owned);
            let mut own: Vec<_> =
                entries.filter_map(|entry| stem(show(entry.file_name()))).collect();
            own.sort();
            let known = Profile::ALL.iter().map(|profile| profile.name());
            let problem =
                text::unknown("profile", name, known.chain(own.iter().map(|name| &**name)));
            let place = file.map(|file| format!(" (there is no {})", show(file)));
            Error::invalid(problem + &place.unwrap_or_default())
        })
    }

    fn absolute(&self, path: &Path, dir: Option<&Path>) -> Result<PathBuf, Error> {
        let (base, rest) = match path.strip_prefix("~") {
            Ok(rest) => (self.host.home.as_deref(), rest),
            Err(_) if path.is_absolute() => return Ok(path.to_owned()),
            Err(_) => (dir.or(self.host.cwd.as_deref()), path),
        };
        base.map(|base| base.join(rest).components().collect()).ok_or_else(|| {
            Error::invalid(format!("{}: cannot tell where that is; use a full path", show(path)))
        })
    }
}
