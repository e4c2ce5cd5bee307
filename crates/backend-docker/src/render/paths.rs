//! Paths as the Engine API and a Linux container take them.

use std::path::{Path, PathBuf};

use provebox_core::SpawnError;
use provebox_core::text::word;

use super::unsupported;

/// `path` as text, which is all that JSON carries.
pub(crate) fn text(path: &Path) -> Result<&str, SpawnError> {
    path.to_str().ok_or_else(|| {
        unsupported(&format!("mount {}, which is not UTF-8; name a directory above it", word(path)))
    })
}

/// Where a Windows path appears in a container: `C:\a\b` is `/c/a/b`.
pub(crate) fn inside(path: &Path) -> Result<PathBuf, SpawnError> {
    let plain = text(path)?;
    let slashed = plain.strip_prefix(r"\\?\").unwrap_or(plain).replace('\\', "/");
    if plain.starts_with(r"\\") && slashed.as_bytes().get(1) != Some(&b':') {
        return Err(unsupported(&format!("mount the share {}; copy it to a drive", word(path))));
    }
    Ok(match slashed.as_bytes() {
        [drive, b':', ..] if drive.is_ascii_alphabetic() => {
            let drive = char::from(drive.to_ascii_lowercase());
            format!("/{drive}{}", slashed[2..].trim_end_matches('/')).into()
        }
        _ => slashed.into(),
    })
}

/// The Windows path that [`inside`] put at `path`.
pub(super) fn outside(path: &str) -> String {
    match path.as_bytes() {
        [b'/', drive] | [b'/', drive, b'/', ..] if drive.is_ascii_lowercase() => {
            let rest = path.get(3..).unwrap_or_default().replace('/', r"\");
            format!(r"{}:\{rest}", char::from(drive.to_ascii_uppercase()))
        }
        _ => path.to_owned(),
    }
}
