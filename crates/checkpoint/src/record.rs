//! The file that each checkpoint has, and finding one.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::objects::{Lock, PATIENCE, damaged};
use crate::tree::{Body, Listing, Node, Slot, Wanted};
use crate::{Checkpoint, Store};

/// What a checkpoint covers. All paths are real.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Scope {
    /// The workspace, and then the git directories that lie outside it.
    pub roots: Vec<OsString>,
    /// How a path is treated, with what is beneath it down to the next of these.
    pub zones: Vec<(OsString, Zone)>,
}

/// How a path is treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Zone {
    /// It is recorded.
    Covered,
    /// The command cannot change it, so it is passed over in silence.
    Protected,
    /// It is not read, and is named as not covered.
    Hidden,
}

/// One checkpoint. Like the types of `tree`, this is part of the stored format.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Record {
    /// When it was begun, in microseconds since 1970, or else just after the one before.
    pub(crate) number: u64,
    /// What it covers.
    pub scope: Scope,
    pub(crate) command: String,
    /// The checkpoint that it took back, if it is an undo's.
    pub(crate) undoes: Option<u64>,
    pub(crate) before: Node,
    /// The tree at the end, and how many paths changed.
    pub(crate) after: Option<(Node, u64)>,
}

/// A record's file, named by its number and by a hash of its workspace.
pub(crate) struct Filed {
    pub(crate) number: u64,
    tag: String,
    pub(crate) path: PathBuf,
}

impl Scope {
    pub(crate) fn workspace(&self) -> &Path {
        self.roots[0].as_ref()
    }

    /// The way from the workspace to the absolute `path`.
    pub fn relative(&self, path: &Path) -> PathBuf {
        let mut ways = self.workspace().ancestors().enumerate();
        let found = ways.find_map(|(up, dir)| Some((up, path.strip_prefix(dir).ok()?)));
        let (up, down) = found.unwrap_or((0, path));
        let way = PathBuf::from_iter(
            std::iter::repeat_n(Component::ParentDir, up).chain(down.components()),
        );
        if way.as_os_str().is_empty() { ".".into() } else { way }
    }

    /// The git directory that the absolute `path` is in, if any.
    pub(crate) fn git_directory<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let is_one = |dir: &&Path| {
            dir.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"))
                || self.roots[1..].iter().any(|root| root == dir)
        };
        path.ancestors().take_while(|dir| *dir != self.workspace()).filter(is_one).last()
    }

    /// Reads the `paths` that a user gave, from the workspace. No link in the workspace is followed.
    pub(crate) fn wanted(&self, paths: &[PathBuf]) -> io::Result<Wanted> {
        let place = |given: &PathBuf| {
            let mut path = PathBuf::new();
            for component in self.workspace().join(given).components() {
                match component {
                    Component::ParentDir => drop(path.pop()),
                    component => path.push(component),
                }
                // The way to the workspace may have links.
                if !path.starts_with(self.workspace())
                    && let Some(real) =
                        path.canonicalize().ok().filter(|it| self.workspace().starts_with(it))
                {
                    path = real;
                }
            }
            let touches =
                |root: &OsString| path.starts_with(root) || Path::new(root).starts_with(&path);
            let outside = format!("{given:?} is not in the workspace {:?}", self.workspace());
            if self.roots.iter().any(touches) { Ok(path) } else { Err(invalid(outside)) }
        };
        paths.iter().map(place).collect::<io::Result<_>>().map(Wanted)
    }
}

impl Record {
    pub(crate) fn id(&self) -> String {
        id(self.number)
    }

    pub(crate) fn tops(&self) -> impl DoubleEndedIterator<Item = &Node> {
        [&self.before].into_iter().chain(self.after.as_ref().map(|(top, _)| top))
    }
}

/// What a record keeps of a saved tree.
pub(crate) fn top_of(tree: &Node) -> Node {
    let parts = Some(tree).listing().map(|listing| listing.parts.clone()).unwrap_or_default();
    Node::bare(Body::Dir(Listing { parts, ..Listing::default() }))
}

pub(crate) fn invalid(problem: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, problem)
}

pub(crate) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}

fn id(number: u64) -> String {
    format!("{number:x}")
}

fn tag(workspace: &Path) -> String {
    blake3::hash(workspace.as_os_str().as_encoded_bytes()).to_hex()[..32].to_owned()
}

impl Store {
    /// The records of all workspaces, the latest first.
    pub(crate) fn filed(&self) -> io::Result<Vec<Filed>> {
        let (dir, mut all) = (self.dir.join("records"), Vec::new());
        let entries = match fs::read_dir(dir) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(all),
            entries => entries?,
        };
        let filed = |path: PathBuf| {
            let (number, tag) = path.file_name()?.to_str()?.split_once('-')?;
            Some(Filed { number: u64::from_str_radix(number, 16).ok()?, tag: tag.into(), path })
        };
        for entry in entries {
            all.extend(filed(entry?.path()));
        }
        all.sort_by_key(|it| std::cmp::Reverse(it.number));
        Ok(all)
    }

    pub(crate) fn filed_for(&self, workspace: &Path) -> io::Result<Vec<Filed>> {
        let tag = tag(workspace);
        Ok(self.filed()?.into_iter().filter(|it| it.tag == tag).collect())
    }

    pub(crate) fn read(&self, filed: &Filed) -> io::Result<Record> {
        let bytes = fs::read(&filed.path)?;
        let whole =
            bytes.split_first_chunk::<32>().filter(|(hash, rest)| blake3::hash(rest) == **hash);
        whole
            .and_then(|(_, rest)| postcard::from_bytes(rest).ok())
            .ok_or_else(|| damaged(&filed.path))
    }

    pub(crate) fn path_for(&self, record: &Record) -> PathBuf {
        self.dir.join(format!("records/{}-{}", record.id(), tag(record.scope.workspace())))
    }

    /// A number for a new record.
    pub(crate) fn next_number(&self) -> io::Result<(u64, Lock)> {
        let turn = self.lock("numbers.lock", true, PATIENCE)?;
        Ok((now().max(self.filed()?.first().map_or(0, |latest| latest.number + 1)), turn))
    }

    /// Writes `record` whole or not at all. It is not pruned while the result is held.
    pub(crate) fn write(&self, record: &Record) -> io::Result<File> {
        let (bytes, path) =
            (postcard::to_stdvec(record).map_err(io::Error::other)?, self.path_for(record));
        let mut draft = self.draft()?;
        draft.file.write_all(&[blake3::hash(&bytes).as_bytes(), &bytes[..]].concat())?;
        draft.file.lock_shared()?;
        Store::making(&path, || draft.place(&path))?;
        draft.file.try_clone()
    }

    /// The nearest directory at or above the real `dir` that has a checkpoint.
    pub fn workspace_around<'a>(&self, dir: &'a Path) -> io::Result<Option<&'a Path>> {
        let all = self.filed()?;
        Ok(dir
            .ancestors()
            .map(|dir| (dir, tag(dir)))
            .find(|(_, tag)| all.iter().any(|it| it.tag == *tag))
            .map(|(dir, _)| dir))
    }

    /// The checkpoints of `workspace`, the latest first.
    pub fn list(&self, workspace: &Path) -> io::Result<Vec<Checkpoint>> {
        let _held = self.hold()?;
        let describe = |filed: &Filed| {
            let (command, changes) = match self.read(filed) {
                Ok(record) => (record.command, record.after.map(|(_, count)| count)),
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    (format!("({error})"), None)
                }
                // Its command did not start.
                Err(error) if error.kind() == ErrorKind::NotFound => return None,
                Err(error) => return Some(Err(error)),
            };
            let time = UNIX_EPOCH + Duration::from_micros(filed.number);
            Some(Ok(Checkpoint { id: id(filed.number), time, command, changes }))
        };
        self.filed_for(workspace)?.iter().filter_map(describe).collect()
    }

    /// The checkpoint with this id, of any workspace, or else the latest of `workspace`.
    pub fn find(&self, workspace: &Path, wanted: Option<&str>) -> io::Result<Record> {
        let found = match wanted {
            Some(wanted) => self.filed()?.into_iter().find(|it| id(it.number) == wanted),
            None => self.filed_for(workspace)?.into_iter().next(),
        };
        self.read(&found.ok_or_else(|| {
            invalid(match wanted {
                Some(id) => {
                    format!("there is no checkpoint {id:?}; `provebox checkpoints` lists them")
                }
                None => format!(
                    "{workspace:?} has no checkpoint; run a command there with --checkpoint"
                ),
            })
        })?)
    }
}
