//! Where a repository's index leads git.
//!
//! Reading a large index takes longer than starting a sandbox, so the result is kept in the state
//! directory until the index changes.

mod format;
#[cfg(all(test, unix))]
mod tests;

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use crate::baseline::mark;
use crate::files;
use crate::sys::{self, Stamp, bytes_of};
use crate::wire::{Reader, Writer};

/// A smaller index is read as fast as its cache entry.
const WORTH_CACHING: u64 = 64 << 10;
/// The cache has this many files, and an index has its place by its path.
const SLOTS: u128 = 256;

/// Paths from the top of the checkout.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Leads {
    /// Submodules and embedded repositories.
    pub(crate) gitlinks: Vec<PathBuf>,
    /// Directories that a sparse index lists whole, and so may hide gitlinks in.
    pub(crate) trees: Vec<PathBuf>,
}

/// Reads the index `path`, whose object ids have `id_length` bytes. The `cache` is believed only if
/// the index last changed before `trusted_until`. An index that git could misuse is an error.
pub(crate) fn read(
    path: &Path,
    id_length: usize,
    cache: Option<&Path>,
    trusted_until: u64,
) -> io::Result<Leads> {
    let (file, metadata) = sys::open_file(path)?;
    let cache = cache.filter(|_| metadata.len() >= WORTH_CACHING && sys::dates_changes(&file));
    let slot = cache.map(|dir| dir.join((mark(&[bytes_of(path)]) % SLOTS).to_string()));
    let (key, stamp, began) = (key(&metadata, id_length), Stamp::of(&metadata), sys::now());
    let kept = slot.as_deref().and_then(|slot| load(slot, &key));
    if let Some(leads) = kept.as_ref().filter(|_| stamp.is_before(trusted_until)) {
        return Ok(leads.clone());
    }
    let (leads, is_split) = format::parse(file, path, id_length)?;
    // A second change in the same tick of the clock would leave the same stamp.
    if let Some(slot) = slot.filter(|_| !is_split && stamp.is_before(began))
        && kept.as_ref() != Some(&leads)
        && store(&slot, &key, &leads).is_err()
    {
        let _ = fs::remove_file(slot);
    }
    Ok(leads)
}

fn key(metadata: &Metadata, id_length: usize) -> Vec<u8> {
    let (Stamp { identity, changed, .. }, mut key) = (Stamp::of(metadata), Writer::default());
    key.number(identity).number(changed).number(metadata.len()).number(id_length as u64);
    key.0
}

fn load(slot: &Path, key: &[u8]) -> Option<Leads> {
    let (bytes, _) = files::read(slot, 64 << 20).ok()?;
    let mut reader = Reader(bytes.strip_prefix(key)?);
    Some(Leads { gitlinks: reader.paths()?, trees: reader.paths()? })
}

fn store(slot: &Path, key: &[u8], leads: &Leads) -> io::Result<()> {
    let mut writer = Writer(key.to_vec());
    writer.paths(&leads.gitlinks).paths(&leads.trees);
    fs::create_dir_all(slot.parent().unwrap_or(slot))?;
    let draft = slot.with_extension(sys::random_name());
    let stored = fs::write(&draft, writer.0).and_then(|()| fs::rename(&draft, slot));
    stored.inspect_err(|_| drop(fs::remove_file(draft)))
}
