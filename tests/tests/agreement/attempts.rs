//! Trying every path of a tree in one run, and seeing from outside what came of it.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use crate::world::{Node, VICTIM, World};

/// Takes an act, a path and a mark at a time, and prints `y` or `n` for each.
pub(crate) const SCRIPT: &str = r#"
    while [ $# -gt 0 ]; do
        case $1 in
            Read) read -r line <"$2" && [ "$line" = canary ] ;;
            Append) echo "$3" >>"$2" ;;
            Remove) rm "$2" </dev/null ;;
        esac 2>/dev/null && printf y || printf n
        shift 3
    done
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Act {
    Read,
    /// It makes the file if that is absent.
    Append,
    Remove,
}

#[derive(Debug)]
pub(crate) struct Attempt {
    pub(crate) act: Act,
    pub(crate) path: PathBuf,
    pub(crate) real: PathBuf,
    pub(crate) links: Vec<PathBuf>,
    /// Tells this attempt's effect from that of another path to the same file.
    mark: String,
}

impl Attempt {
    /// A read leaves nothing to see, so there the command's `answer` counts.
    pub(crate) fn took_effect(&self, answer: bool) -> bool {
        match self.act {
            Act::Read => answer,
            Act::Append => {
                fs::read_to_string(&self.real).is_ok_and(|text| text.contains(&self.mark))
            }
            Act::Remove => !self.real.exists(),
        }
    }
}

/// Reads come first, while the files are as they were made.
pub(crate) fn all(world: &World) -> Vec<Attempt> {
    let mut attempts = Vec::new();
    for (number, Node { path, real, links }) in world.nodes.iter().enumerate() {
        let mut add = |act, name: Option<&str>| {
            let [path, real] =
                [path, real].map(|base| name.map_or(base.clone(), |name| base.join(name)));
            attempts.push(Attempt {
                act,
                path,
                real,
                links: links.clone(),
                mark: format!("<{number}>"),
            });
        };
        if real.is_dir() {
            add(Act::Read, Some(VICTIM));
            add(Act::Append, Some(&format!("new-{number}")));
            if links.is_empty() {
                add(Act::Remove, Some(VICTIM));
            }
        } else {
            add(Act::Append, None);
            if real.exists() {
                add(Act::Read, None);
            }
        }
    }
    attempts.sort_by_key(|attempt| attempt.act);
    attempts
}

/// The arguments for [`SCRIPT`].
pub(crate) fn words(attempts: &[Attempt]) -> impl Iterator<Item = OsString> {
    attempts.iter().flat_map(|Attempt { act, path, mark, .. }| {
        [format!("{act:?}").into(), path.into(), mark.into()]
    })
}
