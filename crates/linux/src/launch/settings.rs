//! Our half of the broker's `settings`: what a command proposes for a held git config.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use provebox_core::text::show;
use provebox_core::{Denial, DenialKind, DenialSource};
use provebox_git::{Edit, LARGEST_PROPOSAL};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

/// Makes `config` say what `proposed` does, if only harmless settings differ.
pub(super) fn apply(config: &Path, proposed: &[u8]) -> Result<(), Denial> {
    edit(config, proposed).map_err(|why| {
        let hint =
            format!("{}; only the user can do that, outside the sandbox", show(why.to_string()));
        Denial::new(DenialKind::Write, config, DenialSource::Broker, hint)
    })
}

fn edit(config: &Path, proposed: &[u8]) -> io::Result<()> {
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(openat2(CWD, config, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?);
    edit_file(&file, proposed)
}

fn edit_file(file: &File, proposed: &[u8]) -> io::Result<()> {
    // Against another run. A command can hold this lock too, so we never wait for it.
    file.try_lock()?;
    let edited = edit_locked(file, proposed);
    // Closing it would not be enough while a forked copy of the caller has it too.
    let _ = file.unlock();
    edited
}

fn edit_locked(file: &File, proposed: &[u8]) -> io::Result<()> {
    let mut present = Vec::new();
    file.take(LARGEST_PROPOSAL as u64 + 1).read_to_end(&mut present)?;
    let Edit { addition, removals } =
        Edit::between(&present, proposed).map_err(io::Error::other)?;
    let end = present.len() as u64;
    file.write_all_at(&addition, end).inspect_err(|_| drop(file.set_len(end)))?;
    for place in removals {
        let start = place.start as u64;
        file.write_all_at(b"#", start)?;
        file.write_all_at(&vec![b' '; place.len() - 1], start + 1)?;
        file.write_all_at(b" ", start)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_descriptor_that_a_fork_has_kept_blocks_no_later_edit() {
        let config = tempfile::NamedTempFile::new().unwrap();
        edit_file(config.as_file(), b"[user]\n\tname = a\n").unwrap();
        edit_file(&config.reopen().unwrap(), b"[user]\n\tname = b\n").unwrap();
        assert!(std::fs::read_to_string(&config).unwrap().contains('b'));
    }
}
