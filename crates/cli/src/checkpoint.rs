//! `provebox diff`, `undo` and `checkpoints`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use provebox::checkpoint::{Checkpoint, Checkpoints, Remark};
use provebox::{Error, Policy, Sandbox, show};

use crate::print;

/// The most paths that are named for one cause.
const SHOWN: usize = 20;

const DIFF_HELP: &str = "\
Binary and huge files, and changes in .git, are summarised on lines that start with #.

Examples:
  provebox run --checkpoint -- make upgrade
  provebox diff
  provebox diff src > upgrade.patch";

const UNDO_HELP: &str = "\
An undo first records the present, so a second one undoes the first.

Exit status: 0 if the changes were taken back; 1 if a path has changed again since, in which case
nothing was done, or if one could not be restored; 125 if provebox failed.

Examples:
  provebox undo
  provebox undo src/main.rs";

#[derive(clap::Args)]
struct Choice {
    /// One from `provebox checkpoints` [default: the latest of this directory's workspace]
    #[arg(long, value_name = "ID")]
    checkpoint: Option<String>,
    /// Only what is at or beneath these
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

#[derive(clap::Args)]
#[command(after_help = DIFF_HELP)]
pub(crate) struct Diff {
    #[command(flatten)]
    choice: Choice,
    /// Print the list of changed paths as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
#[command(after_help = UNDO_HELP)]
pub(crate) struct Undo {
    #[command(flatten)]
    choice: Choice,
    /// Also where a path has changed again since, or the command's end was never recorded
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
pub(crate) struct List {
    /// Print them as JSON
    #[arg(long)]
    json: bool,
    /// First remove the oldest, of all workspaces, until the store is well within its limits
    #[arg(long)]
    prune: bool,
}

/// Stdout for a patch. On a terminal it colours each line, and escapes what the command chose.
struct Screen {
    out: BufWriter<io::Stdout>,
    /// The unfinished line, if this is a terminal.
    line: Option<Vec<u8>>,
    has_colour: bool,
    is_closed: bool,
}

pub(crate) fn diff(Diff { choice, json }: Diff) -> u8 {
    with(&choice.paths, |checkpoints, paths| {
        let id = choice.checkpoint.as_deref();
        if json {
            let line = serde_json::to_string(&checkpoints.changes(id, paths)?)
                .expect("it has no odd keys");
            // JSON itself escapes only the first 32 control characters.
            let escape = |it: char| {
                if it.is_control() { format!("\\u{:04x}", u32::from(it)) } else { it.into() }
            };
            return Ok(print::status_after(
                print::text(&(String::from_iter(line.chars().map(escape)) + "\n")),
                0,
            ));
        }
        let mut screen = Screen {
            out: BufWriter::new(io::stdout()),
            line: io::stdout().is_terminal().then(Vec::new),
            has_colour: std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty()),
            is_closed: false,
        };
        let shown = checkpoints.diff(id, paths, &mut screen);
        shown.or_else(|error| if screen.is_closed { Ok(()) } else { Err(error) })?;
        Ok(print::status_after(screen.flush(), 0))
    })
}

pub(crate) fn undo(Undo { choice, force }: Undo) -> u8 {
    with(&choice.paths, |checkpoints, paths| {
        let undo = checkpoints.undo(choice.checkpoint.as_deref(), paths, force)?;
        [&undo.remarks, &undo.conflicts, &undo.failures].into_iter().for_each(|it| name(it));
        let (count, plural) = (undo.restored, if undo.restored == 1 { "" } else { "s" });
        print::complain(match &undo.checkpoint {
            _ if !undo.conflicts.is_empty() => {
                "nothing was done; name other paths, or add --force, \
                                                which keeps what it replaces in a new checkpoint"
                    .to_owned()
            }
            _ if !undo.success() => format!(
                "took back {count} change{plural}, and not the above; if you can mend that, run it again to go on"
            ),
            Some(id) => format!(
                "took back {count} change{plural}; `provebox undo --checkpoint {id}` reverses that"
            ),
            None => "there is nothing to take back".to_owned(),
        });
        Ok(u8::from(!undo.success()))
    })
}

pub(crate) fn list(List { json, prune }: List) -> u8 {
    with(&[], |checkpoints, _| {
        if prune {
            print::complain(format_args!("checkpoints pruned: {}", checkpoints.prune()?));
        }
        let all = checkpoints.list()?;
        if all.is_empty() && !json {
            print::complain(
                "this workspace has no checkpoint; run a command here with --checkpoint",
            );
        }
        let line = |it: &Checkpoint| {
            let time = serde_json::to_value(it).expect("it has no odd keys")["time"].take();
            let changes =
                it.changes.map_or("no end".to_owned(), |count| format!("{count} changed"));
            format!(
                "{}  {}  {changes:>13}  {}\n",
                it.id,
                time.as_str().unwrap_or_default(),
                it.command
            )
        };
        let printed = if json {
            print::json(&all)
        } else {
            print::text(&String::from_iter(all.iter().map(line)))
        };
        Ok(print::status_after(printed, 0))
    })
}

/// Does `work` with the checkpoints of the workspace that we are in, and with `paths` made absolute.
fn with(paths: &[PathBuf], work: impl FnOnce(Checkpoints, &[PathBuf]) -> Result<u8, Error>) -> u8 {
    let done = Sandbox::new(Policy::workspace(".")).checkpoints().and_then(|here| {
        let absolute = paths.iter().map(std::path::absolute).collect::<io::Result<Vec<_>>>();
        work(here.or_above()?, &absolute.map_err(|error| Error::invalid(format!("PATH: {error}")))?)
    });
    done.unwrap_or_else(|error| {
        print::complain(error);
        print::FAILED
    })
}

fn name(remarks: &[Remark]) {
    remarks.iter().take(SHOWN).for_each(print::complain);
    if remarks.len() > SHOWN {
        print::complain("and more like those");
    }
}

impl Screen {
    fn show(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(line) = &mut self.line else { return self.out.write_all(bytes) };
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            line.extend(piece);
            let Some(whole) = line.strip_suffix(b"\n") else { continue };
            let cells =
                whole.split(|&byte| byte == b'\t').map(|it| show(std::ffi::OsStr::from_bytes(it)));
            let text = Vec::from_iter(cells).join("\t");
            let colour = match whole.first() {
                Some(b'+') => 32,
                Some(b'-') => 31,
                Some(b'@' | b'#') => 36,
                Some(b' ' | b'\\') => 0,
                _ => 1,
            };
            match self.has_colour {
                true => writeln!(self.out, "\x1b[{colour}m{text}\x1b[m")?,
                false => writeln!(self.out, "{text}")?,
            }
            line.clear();
        }
        Ok(())
    }
}

impl Write for Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let shown = self.show(bytes);
        self.is_closed = shown.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::BrokenPipe);
        shown.map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
