//! From a path as it was written to where it leads.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::realpath::{Real, Recent, real_path, real_path_from};
use super::{FileKind, Link};
use crate::policy::Place;
use crate::text::{show, word};
use crate::{Error, Flag, Host};

/// Knows where relative paths start.
pub(super) struct Locator<'a> {
    pub(super) host: &'a Host,
    /// Its real path, once that is known.
    pub(super) workspace: Option<&'a Path>,
    /// Where the directories of earlier paths led. A build's inputs share a few.
    directories: RefCell<BTreeMap<OsString, (PathBuf, Vec<Link>)>>,
    recent: RefCell<Recent>,
}

/// An error about `place`, which `flag` or the key of that name gave.
pub(super) fn invalid(flag: Flag, place: &Place, problem: impl std::fmt::Display) -> Error {
    let path = word(&place.path);
    Error::invalid(match &place.file {
        Some(file) => format!("{}: {} {path}: {problem}", show(&**file), flag.name()),
        None => format!("{flag} {path}: {problem}"),
    })
}

/// Why there is nothing at `real`.
pub(super) fn absence(real: &Real) -> String {
    match &real.obstacle {
        Some(error) => format!("{} cannot be reached: {error}", show(&real.path)),
        None => format!("{} does not exist", show(&real.path)),
    }
}

impl<'a> Locator<'a> {
    pub(super) fn new(host: &'a Host, workspace: Option<&'a Path>) -> Self {
        Locator { host, workspace, directories: RefCell::default(), recent: RefCell::default() }
    }

    pub(super) fn directory(&self, flag: Flag, place: &Place) -> Result<Real, Error> {
        let real = self.existing(flag, place)?;
        match real.kind {
            FileKind::Directory => Ok(real),
            _ => Err(invalid(flag, place, "this is a file; name a directory")),
        }
    }

    pub(super) fn existing(&self, flag: Flag, place: &Place) -> Result<Real, Error> {
        let real = self.locate(flag, place)?;
        if real.kind != FileKind::Absent {
            return Ok(real);
        }
        let remedy = if real.obstacle.is_some() { "" } else { "create it first, or " };
        Err(invalid(flag, place, format_args!("{}; {remedy}correct the path", absence(&real))))
    }

    pub(super) fn locate(&self, flag: Flag, place: &Place) -> Result<Real, Error> {
        let (base, rest) = self.start(flag, place)?;
        let Some((dir, name)) = rest.parent().zip(rest.file_name()) else {
            return Ok(real_path_from(&base, rest));
        };
        let (key, mut known) = (base.join(dir).into_os_string(), self.directories.borrow_mut());
        if let Some((path, links)) = known.get(&key).cloned() {
            let dir = Real { path, kind: FileKind::Directory, links, obstacle: None };
            return Ok(self.recent.borrow_mut().join(dir, name));
        }
        let dir = real_path_from(&base, dir);
        if dir.kind == FileKind::Directory {
            known.insert(key, (dir.path.clone(), dir.links.clone()));
        }
        Ok(dir.join(name))
    }

    /// The real directory that `place` starts at, and the rest of it.
    pub(super) fn start<'p>(
        &self,
        flag: Flag,
        place: &'p Place,
    ) -> Result<(PathBuf, &'p Path), Error> {
        let (path, fail) = (&*place.path, |problem| invalid(flag, place, problem));
        let bytes = path.as_os_str().as_encoded_bytes();
        if bytes.is_empty() || bytes.contains(&0) {
            return Err(fail("a path cannot be empty or hold a NUL byte; correct it"));
        }
        if bytes[0] == b'~'
            && let Ok(rest) = path.strip_prefix("~")
        {
            let home = self.host.home.as_ref();
            let home = home.ok_or_else(|| fail("there is no home directory; set HOME"))?;
            return Ok((real_path(home).path, rest));
        }
        if path.is_absolute() {
            return Ok((PathBuf::new(), path));
        }
        let base = self.workspace.filter(|_| place.file.is_some()).or(self.host.cwd.as_deref());
        let base =
            base.ok_or_else(|| fail("the current directory is gone; use an absolute path"))?;
        Ok((base.to_owned(), path))
    }
}
