//! The store's directory, and the objects in it: files and listings, each named by its hash.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::tree::{Body, Entries, Id, Node};

const FORMAT: &str = "provebox checkpoints 1\n";
/// A larger file is cloned, where the file system can do that.
pub(crate) const SMALL: u64 = 64 << 10;
/// How long we wait while another process prunes or undoes.
pub(crate) const PATIENCE: Duration = Duration::from_secs(300);
/// This file tells when damage was last found.
const DAMAGED: &str = "damaged";

/// What bounds a checkpoint, and the store.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The bytes of one file.
    pub file: u64,
    /// The bytes of one workspace, and also of what one command adds.
    pub bytes: u64,
    /// The entries of the same.
    pub entries: u64,
    /// How deeply directories are nested.
    pub depth: usize,
    /// The bytes of the store.
    pub store: u64,
    /// The checkpoints in it.
    pub count: usize,
    /// How old one may be.
    pub age: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Limits {
            file: 1 << 30,
            bytes: 8 << 30,
            entries: 1_000_000,
            depth: 128,
            store: 20 << 30,
            count: 10_000,
            age: Duration::from_secs(20 * 24 * 3600),
        }
    }
}

/// One user's checkpoints, of all workspaces.
#[derive(Clone, Debug)]
pub struct Store {
    pub(crate) dir: PathBuf,
    pub(crate) limits: Limits,
    /// Some backends let a command list the names. Without this it could check guesses against them.
    key: [u8; 32],
}

/// A file on its way into the store. It is removed unless it arrives.
pub(crate) struct Draft {
    pub(crate) file: File,
    path: Option<PathBuf>,
}

/// Closing its file would not release it while a forked copy of the caller has that too.
pub(crate) struct Lock(pub(crate) File);

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Draft {
    pub(crate) fn place(&mut self, at: &Path) -> io::Result<()> {
        fs::rename(self.path.as_ref().ok_or(ErrorKind::NotFound)?, at).map(|()| self.path = None)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = self.path.take().map(fs::remove_file);
    }
}

impl Store {
    /// The one in `dir`, which is this user's alone.
    pub fn open(dir: PathBuf, limits: Limits) -> io::Result<Self> {
        let (store, format) =
            (Store { dir: dir.clone(), limits, key: [0; 32] }, dir.join("format"));
        if !format.try_exists()? {
            let (_turn, mut key) = (store.lock("numbers.lock", true, PATIENCE)?, [0; 32]);
            File::open("/dev/urandom")?.read_exact(&mut key)?;
            let mut draft = store.draft()?;
            draft.file.write_all(&[FORMAT.as_bytes(), &key].concat())?;
            draft.file.sync_all()?;
            if !format.try_exists()? {
                draft.place(&format)?;
            }
        }
        let key =
            fs::read(format)?.strip_prefix(FORMAT.as_bytes()).and_then(|it| it.try_into().ok());
        key.map(|key| Store { key, ..store }).ok_or_else(|| {
            io::Error::other(format!(
                "the checkpoints in {dir:?} are a later release's, or damaged; upgrade provebox, or \
                 move that directory's content away"
            ))
        })
    }

    /// What names an object.
    pub(crate) fn hasher(&self) -> blake3::Hasher {
        blake3::Hasher::new_keyed(&self.key)
    }

    /// Does `work` on `path`, and if need be again once its directory has been made.
    pub(crate) fn making<T>(path: &Path, mut work: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        work().or_else(|error| match (error.kind(), path.parent()) {
            (ErrorKind::NotFound, Some(dir)) => {
                DirBuilder::new().recursive(true).mode(0o700).create(dir).and_then(|()| work())
            }
            _ => Err(error),
        })
    }

    pub(crate) fn file(&self, name: &str) -> io::Result<File> {
        File::options().append(true).create(true).mode(0o600).open(self.dir.join(name))
    }

    /// Takes the lock file `name`.
    pub(crate) fn lock(&self, name: &str, alone: bool, patience: Duration) -> io::Result<Lock> {
        let (file, began) =
            (Store::making(&self.dir.join(name), || self.file(name))?, Instant::now());
        loop {
            match if alone { file.try_lock() } else { file.try_lock_shared() } {
                Ok(()) => return Ok(Lock(file)),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(_) if began.elapsed() < patience => {
                    std::thread::sleep(Duration::from_millis(5))
                }
                Err(_) => {
                    let busy =
                        "another provebox is using the checkpoints; try again when it is done";
                    return Err(io::Error::new(ErrorKind::WouldBlock, busy));
                }
            }
        }
    }

    /// Nothing is pruned while the result is held.
    pub(crate) fn hold(&self) -> io::Result<Lock> {
        self.lock("lock", false, PATIENCE)
    }

    fn draft_path(&self) -> PathBuf {
        self.dir
            .join(format!("drafts/{:032x}", fastrand::u128(..) ^ u128::from(std::process::id())))
    }

    pub(crate) fn draft(&self) -> io::Result<Draft> {
        let (path, mut options) = (self.draft_path(), File::options());
        options.read(true).write(true).create_new(true).mode(0o600);
        Ok(Draft { file: Store::making(&path, || options.open(&path))?, path: Some(path) })
    }

    fn path_of(&self, id: &Id) -> PathBuf {
        let hex = blake3::Hash::from(*id).to_hex();
        self.dir.join(format!("objects/{}/{}", &hex[..2], &hex[2..]))
    }

    /// Whether a scan may take the word of the record `number` that a file is stored.
    pub(crate) fn trusts(&self, number: u64) -> bool {
        match fs::read(self.dir.join(DAMAGED)) {
            Ok(time) => time.try_into().is_ok_and(|time| u64::from_le_bytes(time) < number),
            Err(error) => error.kind() == ErrorKind::NotFound,
        }
    }

    /// Takes a damaged object out, so that the next checkpoint stores it anew, and gives the error.
    fn damage(&self, path: &Path) -> io::Error {
        let _ = fs::write(self.dir.join(DAMAGED), crate::record::now().to_le_bytes());
        let _ = fs::remove_file(path);
        damaged(path)
    }

    /// Stores `bytes`, unless they are there. It tells whether it did.
    fn put(&self, bytes: &[u8]) -> io::Result<(Id, bool)> {
        let id = self.hasher().update(bytes).finalize().into();
        let path = self.path_of(&id);
        // Writing it in place saves a rename. What a crash or a full disk leaves of it has other
        // bytes, so it is never taken for the object.
        let create = || File::options().write(true).create_new(true).mode(0o600).open(&path);
        match Store::making(&path, create) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            file => return file?.write_all(bytes).map(|()| (id, true)),
        }
        if fs::read(&path).is_ok_and(|stored| stored == bytes) {
            return Ok((id, false));
        }
        let mut draft = self.draft()?;
        draft.file.write_all(bytes)?;
        Store::making(&path, || draft.place(&path)).map(|()| (id, true))
    }

    /// Stores `file`, which has `size` bytes. The hash is that of the copy, so the two agree even if
    /// the file is being written. The inner error is the file's, and the outer the store's.
    pub(crate) fn put_file(&self, file: &File, size: u64) -> io::Result<io::Result<Id>> {
        if size <= SMALL {
            let mut bytes = Vec::with_capacity(size as usize);
            return match file.take(size).read_to_end(&mut bytes) {
                Ok(_) => Ok(Ok(self.put(&bytes)?.0)),
                Err(error) => Ok(Err(error)),
            };
        }
        let mut draft = self.clone_of(file, size)?;
        draft.file.rewind()?;
        let id = self.hasher().update_reader((&draft.file).take(size))?.finalize().into();
        let path = self.path_of(&id);
        Store::making(&path, || draft.place(&path)).map(|()| Ok(id))
    }

    fn clone_of(&self, file: &File, size: u64) -> io::Result<Draft> {
        #[cfg(target_os = "macos")]
        {
            use rustix::fs::{CWD, CloneFlags, fclonefileat};
            let path = self.draft_path();
            if fclonefileat(file, CWD, &path, CloneFlags::empty()).is_ok() {
                fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
                let file = File::options().read(true).write(true).open(&path)?;
                let draft = Draft { file, path: Some(path) };
                return draft.file.set_len(size).map(|()| draft);
            }
        }
        // On Linux this is `copy_file_range`, which clones.
        let mut draft = self.draft()?;
        io::copy(&mut file.take(size), &mut draft.file).map(|_| draft)
    }

    /// Writes the object `id` to `to`. If it is damaged, some of it may have been written.
    pub(crate) fn copy(&self, id: &Id, to: &mut dyn Write) -> io::Result<()> {
        let path = self.path_of(id);
        let mut file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(self.damage(&path)),
            opened => opened?,
        };
        let (mut hasher, mut buffer) = (self.hasher(), [0; 16 << 10]);
        while let count @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
            to.write_all(&buffer[..count])?;
        }
        if hasher.finalize() == *id { Ok(()) } else { Err(self.damage(&path)) }
    }

    pub(crate) fn get(&self, id: &Id) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy(id, &mut bytes).map(|()| bytes)
    }

    /// The entries in one part of a listing.
    pub(crate) fn part(&self, id: &Id) -> io::Result<Entries> {
        postcard::from_bytes(&self.get(id)?).map_err(|_| damaged(&self.path_of(id)))
    }

    /// Stores the listings at and beneath `node`, and returns how many bytes that added.
    pub(crate) fn save(&self, node: &mut Node) -> io::Result<u64> {
        let (Body::Dir(listing), mut added) = (&mut node.body, 0) else { return Ok(0) };
        for (_, child) in &mut listing.entries {
            added += self.save(child)?;
        }
        // A part ends at one name in 256, so a change in a huge directory rewrites little.
        let hash = |sum: u32, &byte: &u8| (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let parts = listing.entries.split_inclusive(|(name, _)| {
            name.as_encoded_bytes().iter().fold(0x811c_9dc5, hash).wrapping_mul(0x9e37_79b9) >> 24
                == 0
        });
        for part in parts {
            let bytes = postcard::to_stdvec(part).map_err(io::Error::other)?;
            let (id, is_new) = self.put(&bytes)?;
            added += if is_new { on_disk(bytes.len() as u64) } else { 0 };
            listing.parts.push(id);
        }
        Ok(added)
    }

    /// `top`, as it is in a record, with all that is beneath it.
    pub(crate) fn load(&self, top: &Node) -> io::Result<Node> {
        let mut top = top.clone();
        self.fill(&mut top).map(|()| top)
    }

    fn fill(&self, node: &mut Node) -> io::Result<()> {
        let Body::Dir(listing) = &mut node.body else { return Ok(()) };
        for id in &listing.parts {
            listing.entries.extend(self.part(id)?);
        }
        listing.entries.iter_mut().try_for_each(|(_, child)| self.fill(child))
    }
}

pub(crate) fn damaged(path: &Path) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("the stored copy {path:?} is damaged or gone"))
}

/// About how much of a disk a file of `size` bytes takes.
pub(crate) fn on_disk(size: u64) -> u64 {
    size.next_multiple_of(4096)
}
