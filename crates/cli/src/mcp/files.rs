//! The tools for files. The session performs each step, so they can do only what a command can.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use provebox::backend::Origin;
use provebox::{
    Access, Denial, DenialKind, DenialSource, Entry, FileType, Flag, Plan, Remedy, Session,
};

use super::Reply;
use super::arguments::Arguments;
use super::text::{self, shown};

/// The most bytes of a file, or of a listing, in one reply.
pub(super) const PAGE_BYTES: usize = 32 << 10;
/// The most entries of a directory in one reply.
pub(super) const PAGE_ENTRIES: usize = 500;

#[derive(Clone, Copy, PartialEq)]
enum Act {
    Read,
    Write,
    List,
}

pub(super) async fn read(session: &Session, arguments: &Arguments) -> Reply {
    let path = arguments.path("path")?;
    let failed = |error| failure(session.plan(), Act::Read, path, &error);
    let bytes = session.read(path).await.map_err(failed)?;
    // Where there are mounts, a hidden file reads as an empty one.
    if bytes.is_empty()
        && real(session.plan(), path).is_some_and(|it| is_hidden(session.plan(), &it))
    {
        return Err(failed(ErrorKind::PermissionDenied.into()));
    }
    page_of_file(&bytes, arguments.offset())
}

pub(super) async fn write(session: &Session, arguments: &Arguments) -> Reply {
    let (path, content) = (arguments.path("path")?, arguments.text("content"));
    let mut written = session.write(path, content).await;
    if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        written = match make_parents(session, path).await {
            Ok(()) => session.write(path, content).await,
            failed => failed,
        };
    }
    written.map_err(|error| failure(session.plan(), Act::Write, path, &error))?;
    Ok(format!("wrote {} bytes to {}", content.len(), shown(path)))
}

pub(super) async fn list(session: &Session, arguments: &Arguments) -> Reply {
    let path = arguments.path("path")?;
    let failed = |error| failure(session.plan(), Act::List, path, &error);
    let (entries, dir) = (session.list(path).await.map_err(failed)?, real(session.plan(), path));
    let hides =
        |name: &OsStr| dir.as_ref().is_some_and(|dir| is_hidden(session.plan(), &dir.join(name)));
    page_of_directory(&entries, arguments.offset(), hides)
}

/// Where `path` leads on the host.
fn real(plan: &Plan, path: &Path) -> Option<PathBuf> {
    plan.cwd().join(path).canonicalize().ok()
}

/// Whether a rule hides the very file at the real `path`. The session has a `/tmp` of its own.
fn is_hidden(plan: &Plan, path: &Path) -> bool {
    let rule = plan.rule_for(path);
    rule.path == path
        && rule.access == Access::None
        && !matches!(rule.origin, Origin::Default | Origin::System)
}

async fn make_parents(session: &Session, path: &Path) -> io::Result<()> {
    let mut missing = Vec::new();
    for dir in path.ancestors().skip(1).filter(|dir| !dir.as_os_str().is_empty()) {
        match session.stat(dir).await {
            Err(error) if error.kind() == ErrorKind::NotFound => missing.push(dir),
            _ => break,
        }
    }
    for dir in missing.into_iter().rev() {
        match session.create_dir(dir).await {
            // Another call may have made it meanwhile.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            made => made?,
        }
    }
    Ok(())
}

pub(super) fn page_of_file(bytes: &[u8], offset: usize) -> Reply {
    let size = bytes.len();
    let rest = match bytes.get(offset..) {
        _ if size == 0 => return Ok("[provebox: the file is empty]".to_owned()),
        None | Some([]) => return Err(format!("the file has {size} bytes; give a lower `offset`")),
        Some(rest) => rest,
    };
    let page = &rest[..page_length(rest)];
    if page.contains(&0) {
        return Err(format!(
            "this is a binary file of {size} bytes; to look into it, use `run` with a program such \
             as `od` or `base64`"
        ));
    }
    let (mut text, end) = (String::from_utf8_lossy(page).into_owned(), offset + page.len());
    if text.as_bytes() != page {
        text += "\n[provebox: bytes that are not UTF-8 are shown as \u{fffd}, so writing this text \
                 back would change them]";
    }
    if end < size {
        text +=
            &format!("\n[provebox: bytes {offset} to {end} of {size}; go on with offset {end}]");
    }
    Ok(text)
}

/// A page ends with a whole line if that leaves it half full, and otherwise with a whole character.
fn page_length(rest: &[u8]) -> usize {
    if rest.len() <= PAGE_BYTES {
        return rest.len();
    }
    let line_end = (PAGE_BYTES / 2..=PAGE_BYTES).rfind(|&end| rest[end - 1] == b'\n');
    let character_end = (PAGE_BYTES - 3..=PAGE_BYTES).rfind(|&end| rest[end] & 0xc0 != 0x80);
    line_end.or(character_end).unwrap_or(PAGE_BYTES)
}

fn page_of_directory(entries: &[Entry], offset: usize, hides: impl Fn(&OsStr) -> bool) -> Reply {
    let count = entries.len();
    if count == 0 {
        return Ok("[provebox: the directory is empty]".to_owned());
    } else if offset >= count {
        return Err(format!("the directory has {count} entries; give a lower `offset`"));
    }
    let (mut text, mut end) = (String::new(), offset);
    for Entry { name, metadata, .. } in entries[offset..].iter().take(PAGE_ENTRIES) {
        let (is_hidden, name) = (hides(name), shown(name));
        let line = match metadata.kind {
            _ if is_hidden => format!("{name} (hidden)\n"),
            FileType::Directory => format!("{name}/\n"),
            FileType::File => format!("{name} ({} bytes)\n", metadata.size),
            FileType::Symlink => format!("{name} (link)\n"),
            _ => format!("{name} (special file)\n"),
        };
        if text.len() + line.len() > PAGE_BYTES {
            break;
        }
        text += &line;
        end += 1;
    }
    if end < count {
        text +=
            &format!("[provebox: entries {offset} to {end} of {count}; go on with offset {end}]");
    }
    Ok(text)
}

/// Says why `act` failed, and what the model or the user can do about it.
fn failure(plan: &Plan, act: Act, path: &Path, error: &io::Error) -> String {
    let verb = match act {
        Act::Read => "read",
        Act::Write => "write",
        Act::List => "list",
    };
    let cause = format!("cannot {verb} {}: {}", shown(path), shown(error.to_string()));
    let may_be_denied = matches!(
        error.kind(),
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::NotFound
    );
    if let Some(denial) = may_be_denied.then(|| denial(plan, act, path)).flatten() {
        return format!("{cause}\n{}", text::denials(&[denial]).join("\n"));
    }
    let advice = match (error.kind(), act) {
        (ErrorKind::NotFound, _) if path.is_relative() => {
            &format!("a relative path starts at {}", shown(plan.cwd()))
        }
        (ErrorKind::IsADirectory, Act::Read) => "use list_files",
        (ErrorKind::IsADirectory, Act::Write) => "name a file in it",
        (ErrorKind::NotADirectory, Act::List) => "for a file, use read_file",
        (ErrorKind::FileTooLarge, Act::Read) => "use `run` with `head`, `tail` or `grep`",
        (
            ErrorKind::FileTooLarge | ErrorKind::StorageFull | ErrorKind::QuotaExceeded,
            Act::Write,
        ) => "the file may now hold only the start of the new text",
        _ => return cause,
    };
    format!("{cause}; {advice}")
}

/// The denial of `act`, if the policy does withhold `path`.
fn denial(plan: &Plan, act: Act, path: &Path) -> Option<Denial> {
    let mut denial = Denial::write(plan, path, DenialSource::Stderr)?;
    if act == Act::Write {
        return Some(denial);
    }
    // The library words only a denied write. A read has the same hint, unless that is to add a grant.
    let real = real(plan, path)?;
    denial.kind = DenialKind::Read;
    if let Some(remedy) = &mut denial.remedy {
        *remedy = Remedy::new(Flag::Read, &real);
        denial.hint = remedy.to_string();
    }
    (plan.access(real) == Access::None).then_some(denial)
}

#[test]
fn pages_end_between_lines_or_characters_and_add_up_to_the_file() {
    for (unit, ending) in [("one line\n", "\n"), ("€", "€")] {
        let (whole, mut read) = (unit.repeat(30_000), String::new());
        while read.len() < whole.len() {
            let reply = page_of_file(whole.as_bytes(), read.len()).unwrap();
            let (page, note) = reply.split_once("\n[provebox: ").unwrap_or((&reply, ""));
            read += page;
            assert!(page.len() <= PAGE_BYTES && page.ends_with(ending));
            assert_eq!(note.ends_with(&format!("offset {}]", read.len())), read != whole);
        }
        assert_eq!(read, whole);
    }
}
