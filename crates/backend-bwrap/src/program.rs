//! Finding bubblewrap, and learning what its version can do.

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use provebox_core::Unavailable;
use provebox_core::text::word;

/// Never `PATH`, which often leads into a workspace.
const PLACES: &[&str] =
    &["/usr/bin/bwrap", "/bin/bwrap", "/usr/local/bin/bwrap", "/run/current-system/sw/bin/bwrap"];

/// An installed bubblewrap.
pub(crate) struct Program {
    pub(crate) path: PathBuf,
    /// It changes when the file does.
    pub(crate) identity: String,
    pub(crate) is_setuid: bool,
}

impl Program {
    pub(crate) fn find() -> Result<Self, Unavailable> {
        let Some(named) = std::env::var_os("PROVEBOX_BWRAP").filter(|path| !path.is_empty()) else {
            return PLACES.iter().find_map(|place| Program::at(Path::new(place))).ok_or_else(
                || {
                    Unavailable::new(
                        "bubblewrap is not installed",
                        "install the package `bubblewrap`, or name the program in PROVEBOX_BWRAP",
                    )
                },
            );
        };
        Program::at(Path::new(&named)).ok_or_else(|| {
            Unavailable::new(
                format!(
                    "PROVEBOX_BWRAP is {}, which is not the absolute path of a program",
                    word(&named)
                ),
                "correct it or unset it",
            )
        })
    }

    fn at(path: &Path) -> Option<Self> {
        let file =
            path.metadata().ok().filter(|file| file.is_file() && file.mode() & 0o111 != 0)?;
        let changed = (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        let (identity, is_setuid) = (format!("{path:?} {changed:?}"), file.mode() & 0o4000 != 0);
        path.is_absolute().then(|| Program { path: path.into(), identity, is_setuid })
    }

    /// Whether it knows each of `options`. Distributions backport them, so a version number does
    /// not tell, and running `--help` would cost as much as the sandbox; its text is in the file.
    /// A wrapper script gets only the options of 0.4.
    pub(crate) fn knows<const N: usize>(&self, options: [&str; N]) -> [bool; N] {
        let mut bytes = Vec::with_capacity(128 << 10);
        let _ =
            fs::File::open(&self.path).and_then(|file| file.take(8 << 20).read_to_end(&mut bytes));
        let has = |option: &str| {
            memchr::memmem::find(&bytes, format!("  {option} ").as_bytes()).is_some()
        };
        options.map(|option| bytes.starts_with(b"\x7fELF") && has(option))
    }
}
