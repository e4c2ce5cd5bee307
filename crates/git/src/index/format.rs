//! The format of git's index, versions 2 to 4, read in one pass and in little memory.
//!
//! Git checks almost nothing when it reads an index, and then trusts it: an entry named
//! `.git/hooks/post-checkout` is checked out there. So all that git never writes is an error here.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use super::Leads;
use crate::sys::{self, path_of};

const MAX_ENTRIES: u32 = 8 << 20;
const MAX_LEADS: usize = 8192;
const MAX_PATH: u64 = 8192;
/// Of an extension that we must look into.
const MAX_EXTENSION: u32 = 16 << 20;

const HEADER: u64 = 12;
/// Times, device, inode, mode, owner and size, at the start of each entry.
const STAT_FIELDS: usize = 40;
const MODE_AT: usize = 24;
const TYPE_MASK: u32 = 0o170_000;
const GITLINK: u32 = 0o160_000;
const DIRECTORY: u32 = 0o040_000;
const EXTENDED_FLAGS: u16 = 0x4000;
/// The flags' field for the length of the name. All ones means "this or more".
const NAME_LENGTH: u16 = 0xfff;

/// The leads of the index `file`, which is at `path`, and whether another file holds part of it.
pub(super) fn parse(file: File, path: &Path, id_length: usize) -> io::Result<(Leads, bool)> {
    let mut leads = Leads::default();
    // In a split index, an entry with no name replaces one of the shared file's, and takes its name.
    let mut replacements = Vec::new();
    let link = scan(file, id_length, |mode, name| match name {
        [] => {
            replacements.push(mode);
            Ok(())
        }
        _ => leads.note(mode, name),
    })?;
    let link = link.unwrap_or_default();
    let Some((id, bitmaps)) = link.split_at_checked(id_length).filter(|(id, _)| !is_zero(id))
    else {
        return if replacements.is_empty() { Ok((leads, false)) } else { Err(damaged()) };
    };
    let id: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (shared, _) = sys::open_file(&path.with_file_name(format!("sharedindex.{id}")))
        .map_err(|error| io::Error::other(format!("its shared part cannot be read: {error}")))?;
    let replaced = replaced(bitmaps, replacements.len()).ok_or_else(damaged)?;
    let (mut position, mut replacements) = (0, replacements.into_iter());
    scan(shared, id_length, |mode, name| {
        let replacement = if replaced.contains(&position) { replacements.next() } else { None };
        position += 1;
        leads.note(replacement.unwrap_or(mode), name)
    })?;
    Ok((leads, true))
}

impl Leads {
    fn note(&mut self, mode: u32, name: &[u8]) -> io::Result<()> {
        let is_tree = mode & TYPE_MASK == DIRECTORY;
        let name = name.strip_suffix(b"/").filter(|_| is_tree).unwrap_or(name);
        if name.split(|&byte| byte == b'/').any(is_forbidden) {
            return Err(io::Error::other("it lists a path in .git or outside the checkout"));
        }
        match mode & TYPE_MASK {
            GITLINK => self.gitlinks.push(path_of(name)),
            DIRECTORY => self.trees.push(path_of(name)),
            _ => return Ok(()),
        }
        match self.gitlinks.len() + self.trees.len() {
            ..=MAX_LEADS => Ok(()),
            _ => Err(io::Error::other(format!("it lists more than {MAX_LEADS} submodules"))),
        }
    }
}

fn is_forbidden(name: &[u8]) -> bool {
    // HFS+ ignores some characters, none of which is ASCII.
    let ascii = name.iter().filter(|byte| byte.is_ascii()).map(u8::to_ascii_lowercase);
    matches!(name, b"" | b"." | b"..")
        || name.eq_ignore_ascii_case(b".git")
        || cfg!(target_os = "macos") && ascii.eq(*b".git")
}

/// Gives `entry` each mode and name, and returns the content of the `link` extension.
fn scan(
    file: File,
    id_length: usize,
    mut entry: impl FnMut(u32, &[u8]) -> io::Result<()>,
) -> io::Result<Option<Vec<u8>>> {
    // The file ends with a checksum. Git refuses one that is too short, or is no index at all.
    let end = file.metadata()?.len().saturating_sub(id_length as u64);
    let mut input = BufReader::with_capacity(end.clamp(64, 32 << 10) as usize, file);
    if end < HEADER || take(&mut input)? != *b"DIRC" {
        return Ok(None);
    }
    let (version, count) = (number(&mut input)?, number(&mut input)?);
    if !(2..=4).contains(&version) || count > MAX_ENTRIES {
        return Err(io::Error::other(format!("it has version {version} and {count} entries")));
    }

    // Where each entry is, or 0 for one that cannot be read without the one before.
    let (mut starts, mut at) = (Vec::new(), HEADER);
    let (mut fixed, mut name) = (vec![0; STAT_FIELDS + id_length], Vec::new());
    for _ in 0..count {
        input.read_exact(&mut fixed)?;
        let flags = u16::from_be_bytes(take(&mut input)?);
        let extended = if flags & EXTENDED_FLAGS != 0 { take::<2>(&mut input)?.len() } else { 0 };
        let (dropped, width) = if version == 4 { varint(&mut input)? } else { (name.len(), 0) };
        name.truncate(name.len().checked_sub(dropped).ok_or_else(damaged)?);
        starts.push(if name.is_empty() { at as u32 } else { 0 });
        let read = input.by_ref().take(MAX_PATH).read_until(0, &mut name)?;
        let length = (name.len() - usize::from(read > 0)).min(NAME_LENGTH.into());
        if read == 0 || name.pop() != Some(0) || length != usize::from(flags & NAME_LENGTH) {
            return Err(damaged());
        }
        let size = fixed.len() + 2 + extended + width + read;
        let padding = if version == 4 { 0 } else { size.next_multiple_of(8) - size };
        input.read_exact(&mut [0; 8][..padding])?;
        at += (size + padding) as u64;
        (name.len() as u64 <= MAX_PATH).then_some(()).ok_or_else(damaged)?;
        entry(number(&mut &fixed[MODE_AT..])?, &name)?;
    }
    extensions(input, at..end, id_length, &starts)
}

/// Reads what lies in `range`, after the entries, which begin at `starts`. Two extensions let git's
/// threads begin in the middle of the file, so they must point to just what we have read.
fn extensions(
    mut input: BufReader<File>,
    range: std::ops::Range<u64>,
    id_length: usize,
    starts: &[u32],
) -> io::Result<Option<Vec<u8>>> {
    let (mut at, mut link) = (range.start, None);
    for _ in 0..64 {
        if at + 8 > range.end {
            break;
        }
        let (signature, size) = (take::<4>(&mut input)?, number(&mut input)?);
        at += 8 + u64::from(size);
        if !matches!(&signature, b"link" | b"IEOT") {
            input.seek_relative(size.into())?;
            continue;
        }
        let mut content = vec![0; size.min(MAX_EXTENSION) as usize];
        input.read_exact(&mut content)?;
        let is_sound = match &signature {
            b"link" => link.replace(content).is_none(),
            _ => blocks_match(content.get(4..).unwrap_or_default(), starts),
        };
        (is_sound && size <= MAX_EXTENSION).then_some(()).ok_or_else(damaged)?;
    }
    // Git looks for "end of index entries" at a fixed distance from the end.
    if let Some(marker) = range.end.checked_sub(12 + id_length as u64) {
        input.seek(SeekFrom::Start(marker))?;
        let (signature, _, offset) = (take(&mut input)?, number(&mut input)?, number(&mut input)?);
        if signature == *b"EOIE" && u64::from(offset) != range.start {
            return Err(damaged());
        }
    }
    if at == range.end && at <= u32::MAX.into() { Ok(link) } else { Err(damaged()) }
}

/// Whether `table`, a list of offsets and counts, divides the entries at `starts` into blocks.
fn blocks_match(mut table: &[u8], starts: &[u32]) -> bool {
    let mut next = 0;
    while let (Ok(offset), Ok(count)) = (number(&mut table), number(&mut table)) {
        if offset == 0 || starts.get(next) != Some(&offset) {
            return false;
        }
        next += count as usize;
    }
    next == starts.len()
}

/// The positions of the `count` replaced entries. `bitmaps` holds the deleted ones and then those,
/// each as an EWAH bitmap: 64-bit words, in runs that begin with a word that describes the run.
fn replaced(mut bitmaps: &[u8], count: usize) -> Option<BTreeSet<u64>> {
    let mut next_bitmap = || {
        let (_bits, words) = (number(&mut bitmaps).ok()?, number(&mut bitmaps).ok()?);
        let words = bitmaps.split_off(..words as usize * 8)?;
        number(&mut bitmaps).ok().map(|_| words)
    };
    let words = next_bitmap().and_then(|_| next_bitmap()).unwrap_or_default();
    let mut words = words.as_chunks().0.iter().map(|&word| u64::from_be_bytes(word));
    let (mut found, mut at) = (BTreeSet::new(), 0u64);
    while let Some(marker) = words.next().filter(|_| found.len() <= count) {
        let (is_set, run, literals) =
            (marker & 1 == 1, (marker >> 1 & 0xffff_ffff) * 64, marker >> 33);
        found.extend((at..at + run).take(if is_set { count + 1 } else { 0 }));
        at += run;
        for word in words.by_ref().take(literals as usize) {
            found.extend((0..64).filter(|bit| word >> bit & 1 == 1).map(|bit| at + bit));
            at += 64;
        }
    }
    (found.len() == count).then_some(found)
}

fn take<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn number(input: &mut impl Read) -> io::Result<u32> {
    take(input).map(u32::from_be_bytes)
}

/// A number in git's variable-length form, and how many bytes it took.
fn varint(input: &mut impl Read) -> io::Result<(usize, usize)> {
    let mut value = 0;
    for width in 1..=3 {
        let [byte] = take(input)?;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Ok((value, width));
        }
        value = (value + 1) << 7;
    }
    Err(damaged())
}

fn is_zero(id: &[u8]) -> bool {
    id.iter().all(|&byte| byte == 0)
}

fn damaged() -> io::Error {
    io::Error::other("it is not as git writes an index")
}
